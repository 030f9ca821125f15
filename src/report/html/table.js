// A table that sorts by any column, and shows its rows a page at a time.

const ROWS_AT_A_TIME = 50;

// A column has a title and a `value` to sort by, and may have `show`, `text` and `whole` (a function, for a meter).
// `rows` is called again when one of `keys` changes. `order` is a column's number from 1, negative for largest first.
function sortableTable({ id, columns, rows, keys = [], order = -1, isChosen }) {
  const [key, body] = [`sort-${id}`, h("tbody")];
  const more = h("button", { onclick: () => draw(body.children.length + 5 * ROWS_AT_A_TIME) });
  const chosen = () => (columns[Math.abs(state[key]) - 1] ? Number(state[key]) : order);
  const sortBy = (number) => update({ [key]: Math.abs(chosen()) === number ? -chosen() : columns[number - 1].text ? number : -number });
  const head = columns.map((column, index) => h("th", { class: column.text ? "text" : undefined }, link(column.title, () => sortBy(index + 1))));
  const element = h("div", { id, class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, head)), body), h("p", {}, more));

  function cell(column, row) {
    const value = column.value(row);
    const style = column.whole ? `--part:${percent(value, column.whole())}` : undefined;
    return h("td", { class: column.text ? "text" : column.whole ? "meter" : undefined, style, "data-title": column.title }, column.show ? column.show(value, row) : value);
  }

  function draw(shown) {
    const [sortedBy, direction] = [Math.abs(chosen()) - 1, Math.sign(chosen())];
    const sorted = rows().map((row) => [columns[sortedBy].value(row), row]).sort(([a], [b]) => direction * (a < b ? -1 : Number(a > b))).slice(0, data.limit ?? Infinity);
    head.forEach((heading, index) => heading.setAttribute("aria-sort", index !== sortedBy ? "none" : direction < 0 ? "descending" : "ascending"));
    replace(body, sorted.slice(0, shown).map(([, row]) => h("tr", { class: isChosen?.(row) ? "chosen" : undefined }, columns.map((column) => cell(column, row)))));
    more.hidden = sorted.length <= shown;
    more.textContent = `Show more of ${count(sorted.length)}`;
  }

  watch([key, ...keys], () => {
    draw(ROWS_AT_A_TIME);
    element.scrollTop = 0;
  });
  return element;
}

const figureColumn = (title, key, show) => ({ title, value: (row) => row[key] ?? -Infinity, show: (value, row) => (value === -Infinity ? "" : show(value, row)) });

// A row has a class, a line and a count, and in a memory recording bytes.
function objectsCard(title, rows, keys) {
  const sum = (figure) => derived(keys, () => rows().reduce((total, row) => total + row[figure], 0));
  const line = (text, row) => [row.class, " at ", text || "(no Ruby line)", " ", h("code", { class: "soft" }, shortened(row.source ?? "", 540))];
  return card(title, note("Estimated from a sample of the objects"), sortableTable({ id: "objects", rows, keys, columns: [
    ...(data.kind === "memory" ? [{ title: "Size", value: (row) => row.bytes, show: bytes, whole: sum("bytes") }] : []),
    { title: "Objects", value: (row) => row.count, show: count, whole: sum("count") },
    { title: "Class and line", value: (row) => place(row.file, row.line), show: line, text: true },
  ] }));
}

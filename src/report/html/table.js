// A table that sorts by any column, and shows its rows a page at a time.

const ROWS_AT_A_TIME = 100;

// A column has a title, a `value` to sort by, and may have `show`, `text` and `whole` (for a meter).
function sortableTable(columns, rows, sortedBy = 0, direction = -1) {
  const [head, body] = [h("tr"), h("tbody")];
  const more = h("button", { onclick: () => ((shown += 5 * ROWS_AT_A_TIME), draw()) });
  let [shown, visible] = [ROWS_AT_A_TIME, rows];

  function cell(column, row) {
    const value = column.value(row);
    const style = column.whole ? `--part:${percent(value, column.whole)}` : undefined;
    return h("td", { class: column.text ? "text" : column.whole ? "meter" : undefined, style }, column.show ? column.show(value, row) : value);
  }

  function draw() {
    const { value } = columns[sortedBy];
    const sorted = visible.map((row) => [value(row), row]).sort(([a], [b]) => direction * (a < b ? -1 : Number(a > b)));
    [...head.children].forEach((heading, index) => {
      if (index === sortedBy) heading.setAttribute("aria-sort", direction < 0 ? "descending" : "ascending");
      else heading.removeAttribute("aria-sort");
    });
    replace(body, sorted.slice(0, shown).map(([, row]) => h("tr", {}, columns.map((column) => cell(column, row)))));
    more.hidden = sorted.length <= shown;
    more.textContent = `Show more of ${count(sorted.length)}`;
  }

  function sortBy(index) {
    direction = index === sortedBy ? -direction : columns[index].text ? 1 : -1;
    sortedBy = index;
    draw();
  }

  const heading = (column, index) => h("th", { class: column.text ? "text" : undefined }, h("button", { class: "link", onclick: () => sortBy(index) }, column.title));
  replace(head, columns.map(heading));
  draw();
  const element = h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), body), h("p", {}, more));
  return Object.assign(element, { filter: (keep) => ((visible = rows.filter(keep)), draw()) });
}

function allocationsCard(rows) {
  const whole = rows.reduce((sum, row) => sum + row.count, 0);
  const line = (text, row) => [text || "(no Ruby line)", " ", h("code", { class: "soft" }, row.source?.slice(0, 80))];
  return rows.length > 0 && card("Lines that allocate", note("Estimated from a sample of the objects"), sortableTable([
    { title: "Objects", value: (row) => row.count, show: count, whole },
    { title: "Class", value: (row) => row.class },
    { title: "Line", value: (row) => place(row.file, row.line), show: line, text: true },
  ], rows));
}

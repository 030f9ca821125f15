// The page of a diff.

function diffPage() {
  const { name, before_ns: before, after_ns: after } = data.whole;
  const difference = (row) => row.after_ns - row.before_ns;
  const coloured = (value, text) => h("span", { class: value > 0 ? "bad" : "good" }, signed(value, text));
  const table = sortableTable([
    { title: "Change", value: (row) => Math.abs(difference(row)), show: (_, row) => coloured(difference(row), amount) },
    { title: "Before", value: (row) => row.before_ns, show: amount },
    { title: "After", value: (row) => row.after_ns, show: amount },
    { title: "Name", value: (row) => row.name, text: true },
  ], data.changes);
  const hasPaths = data.flame.parents.length > 0;
  return [
    h("div", { class: "answer" },
      h("h1", {}, `${name} went from ${amount(before)} to ${amount(after)}: `, coloured(after - before, (change) => percent(change, before)), "."),
      hasPaths && note("Red grew and blue shrank. A box is as wide as both runs together.")),
    hasPaths && flameCard({ onSearch: (_, text) => table.filter((row) => row.name.toLowerCase().includes(text)) }),
    card(hasPaths ? "Self time, by method" : "Changes", null, table),
  ];
}

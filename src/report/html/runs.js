// What a program that ends has beside its targets: its tests, its boot and its critical path.

const SAVES = "Saves is how much shorter the run would be without it, by a replay of the recording.";

function savingsCard(id, title, rows, key) {
  const most = largest(rows.map((row) => row[key]));
  return rows.length > 0 && card(title, null, sortableTable({ id, rows: () => rows, columns: [
    { ...figureColumn("Time", key, duration), whole: () => most }, ...(rows.some((row) => row.saves_ns !== null) ? [figureColumn("Saves", "saves_ns", duration)] : []),
    { title: "Name", value: (row) => row.name, show: (name, row) => [name, " ", row.file !== name && faint(place(row.file, row.line))], text: true },
  ] }));
}

function suitePage() {
  const [{ suite }, { length }] = [data, data.points.at(-1)];
  const kinds = { tests: "Slowest tests", files: "Files", hooks: "Hooks", lets: "Lets", factories: "Factories" };
  return [
    answer(`${counted(suite.count, "test")} ran in ${duration(length)}, of which ${duration(suite.load_ns)} (${percent(suite.load_ns, length)}) was loading.`, suite.tests.some((row) => row.saves_ns !== null) && note(SAVES)),
    h("div", { class: "split even" }, Object.entries(kinds).map(([key, title]) => savingsCard(key, title, suite[key], "time_ns"))),
  ];
}

function bootPage() {
  const { boot } = data;
  const phases = [["Searching", "searching_ns"], ["Compiling", "compiling_ns"], ["Running", "running_ns"]];
  const total = (row) => phases.reduce((sum, [, key]) => sum + row[key], 0);
  const files = boot.files.map((row, index) => ({ ...row, order: index + 1, total_ns: total(row) }));
  const cache = boot.cache_saves_ns !== null && note(`A cache of paths and compiled code, such as Bootsnap, saves at most ${duration(boot.cache_saves_ns)}. ${SAVES}`);
  return [
    answer(`Loading code took ${duration(total(boot))}.`, facts(phases.map(([title, key]) => [title, duration(boot[key])])), cache),
    h("div", { class: "split even" }, savingsCard("gems", "Gems, with what they load", boot.gems, "total_ns"), savingsCard("initializers", "Initializers", boot.initializers, "total_ns")),
    files.length > 0 && card("Files, with what they load", null, sortableTable({ id: "loaded", rows: () => files, order: 1, columns: [
      figureColumn("Order", "order", count), { ...figureColumn("Time", "total_ns", duration), whole: () => total(boot) }, ...phases.map(([title, key]) => figureColumn(title, key, duration)),
      { title: "File", value: (row) => row.file, show: (file, { depth }) => h("div", { style: `padding-left:${12 * Math.min(depth, 12)}px` }, file), text: true },
    ] })),
  ];
}

function criticalPathCard({ steps, serial_ns: serial, length_ns: length }) {
  const row = ({ name, by, time_ns: time }) => h("tr", {}, h("td", { class: "text" }, name, " ", faint(by)), h("td", {}, duration(time), " ", faint(percent(time, length))));
  return card("Critical path", null, note(`What the end of the run waited for, in order. In ${percent(serial, length)} of the run, only one thing happens at a time.`), h("table", { id: "path" }, h("tbody", {}, steps.map(row))));
}

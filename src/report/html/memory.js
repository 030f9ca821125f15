// What a memory page has above its flame graph: the findings, and growth over time.

const SERIES_COLOURS = ["bad", "running", "wait", "gc", "lock", "accent", "notice", "soft"];

// Each series is a name, and pairs of a time and bytes.
function growthCard(title, series) {
  const across = { ticks: ticks(0, data.duration_ns, 4), label: (time) => (time ? duration(time) : "0") };
  const up = { ticks: ticks(0, largest(series.flatMap(([, pairs]) => pairs.map(([, size]) => size / 2 ** 20))), 4), label: (size) => `${Number(size.toFixed(2))} MB` };
  const line = (x, y) => series.map(([name, pairs], index) => s("polyline", { class: "line", style: `color:var(--${SERIES_COLOURS[index]})`,
    points: points(pairs.map(([at, size]) => [x(at), y(size / 2 ** 20)])) }, s("title", {}, name)));
  return card(title, null, chart(title, 520, 220, across, up, line),
    h("p", { class: "legend soft small" }, series.map(([name], index) => h("span", { style: `--swatch:var(--${SERIES_COLOURS[index]})` }, name))));
}

function memoryCards() {
  const { findings, charted, processes } = data.memory;
  const [process] = processes.toSorted((a, b) => b.censuses.at(-1).resident_bytes - a.censuses.at(-1).resident_bytes);
  const figures = { Resident: "resident_bytes", "Ruby heap": "heap_bytes", "malloc in use": "malloc_used", "malloc free": "malloc_free" };
  const finding = ({ claim, is_leak: isLeak, notes }) => [h("h3", { class: isLeak ? "bad" : undefined }, claim), notes.map((text) => note(text))];
  return [
    findings[0].notes.length > 0 && card("Findings", null, findings.map(finding)),
    process && h("div", { class: "split even" },
      charted.length > 0 && growthCard("Alive, by class and line", charted.map((row) => [`${row.class} at ${place(row.file, row.line)}`, row.history])),
      growthCard(`Process ${process.pid}${processes.length > 1 ? ", the largest" : ""}`, Object.entries(figures).map(([name, key]) => [name, process.censuses.map((census) => [census.at, census[key]])]))),
  ];
}

// What a memory page has above its flame graph: the findings, and growth over time.

const SERIES_COLOURS = ["bad", "running", "wait", "gc", "lock", "accent", "notice", "soft"];

// Each series is a name, and pairs of a time and bytes.
function growthCard(title, series) {
  const across = { ticks: ticks(0, data.duration_ns, 4), label: (time) => (time ? duration(time) : "0") };
  const up = { ticks: ticks(0, largest(series.flatMap(([, pairs]) => pairs.map(([, size]) => size / 2 ** 20))), 4), label: (size) => `${Number(size.toFixed(2))} MB` };
  const line = (x, y) => series.map(([name, pairs], index) => s("polyline", { class: "line", style: `color:var(--${SERIES_COLOURS[index]})`,
    points: points(pairs.map(([at, size]) => [x(at), y(size / 2 ** 20)])) }, s("title", {}, name)));
  return card(title, null, chart(title, 220, across, up, line),
    h("p", {}, legend(series.map(([name], index) => [SERIES_COLOURS[index], name]))));
}

function memoryCards() {
  const { findings, charted, processes } = data.memory;
  const [process] = processes.toSorted((a, b) => b.censuses.at(-1).resident_bytes - a.censuses.at(-1).resident_bytes);
  const figures = { Resident: "resident_bytes", "Ruby heap": "heap_bytes", "malloc in use": "malloc_used", "malloc free": "malloc_free" };
  const finding = ({ claim, is_leak: isLeak, notes }) => [h("h3", { class: isLeak ? "bad" : undefined }, claim), notes.map((text) => note(text))];
  const whole = card("Findings", note("Of the whole recording"), findings.map(finding));
  watch(FILTERS, () => (whole.hidden = findings[0].notes.length === 0 && !isFiltered()));
  return [
    whole,
    process && h("div", { class: "split even" },
      charted.length > 0 && growthCard("Alive, by class and line", charted.map((row) => [`${row.class} at ${place(row.file, row.line)}`, row.history])),
      growthCard(`Process ${process.pid}${processes.length > 1 ? ", the largest" : ""}`, Object.entries(figures).map(([name, key]) => [name, process.censuses.map((census) => [census.at, census[key]])]))),
  ];
}

function memoryHeadline() {
  if (!isFiltered()) return data.memory.findings[0].claim;
  const { sites } = ownSums();
  const [most, all] = [sites.toSorted((a, b) => b.bytes - a.bytes)[0], sites.reduce((sum, site) => sum + site.bytes, 0)];
  if (!most) return "Nothing matches these filters.";
  return [`${bytes(all)} is still alive under these filters. The largest part is ${most.class} from `, h("code", {}, place(most.file, most.line) || "(no Ruby line)"), `: ${percent(most.bytes, all)}.`];
}

function tagsCard() {
  function rows() {
    const sums = new Map();
    ownSums().byTags.forEach((weight, set) => weight > 0 && data.tags[set].forEach((tag) => sums.set(tag, (sums.get(tag) ?? 0) + weight)));
    return [...sums];
  }
  return card("By route, job or tag", null, sortableTable({ id: "tags", rows, keys: SHAPING, columns: [
    { title: "Still alive", value: ([, weight]) => weight, show: amountAndShare, whole: () => shaped().whole },
    { title: "Made in", value: ([tag]) => tag, show: (tag) => link(tag, () => update({ tag })), text: true },
  ] }));
}

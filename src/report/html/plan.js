// The page of a plan: throughput and p99 against threads, with one curve for each number of workers.

const WORKER_COLOURS = ["running", "wait", "gc", "lock", "gvl", "native", "notice", "soft"];
// A line further above the curves than this would flatten them.
const FARTHEST_LEVEL = 3;

const settingOf = (row) => `${counted(row.workers, "worker")} of ${counted(row.threads, "thread")}`;

// `level` is a value to draw a line across at, with its words.
function planChart(title, figure, label, level) {
  const { settings, rate } = data.plan;
  const [rows, counts] = [settings.filter((row) => figure(row) !== null), [...new Set(settings.map((row) => row.workers))]];
  if (rows.length === 0) return card(title, null, h("p", {}, `No setting can serve ${rate} a second, so the queue and the latency would grow without end.`));
  const across = { ticks: ticks(0, largest(settings.map((row) => row.threads), 2), 8, true), label: count, title: "threads in each worker" };
  if (level?.[0] > FARTHEST_LEVEL * largest(rows.map(figure))) level = null;
  const up = { ticks: ticks(0, 1.05 * largest(rows.map(figure), level?.[0] ?? 1), 4), label };
  const colour = (workers) => WORKER_COLOURS[counts.indexOf(workers) % WORKER_COLOURS.length];
  const curves = (x, y) => counts.map((workers) => {
    const own = rows.filter((row) => row.workers === workers);
    const dot = (row) => s("circle", { class: "dot", r: 4, cx: x(row.threads), cy: y(figure(row)) }, s("title", {}, `${settingOf(row)}: ${label(figure(row))}`));
    return s("g", { style: `color:var(--${colour(workers)})` }, s("polyline", { class: "line", points: points(own.map((row) => [x(row.threads), y(figure(row))])) }), own.map(dot));
  });
  const line = (x, y) => level && [
    s("line", { class: "line", "stroke-dasharray": "4 4", x1: x(0), x2: x(Infinity), y1: y(level[0]), y2: y(level[0]) }), s("text", { x: x(0) + 4, y: y(level[0]) - 6 }, level[1]),
  ];
  return card(title, legend(counts.map((workers) => [colour(workers), counted(workers, "worker")])), chart(title, 280, across, up, (x, y) => [line(x, y), curves(x, y)]),
    rows.length < settings.length && note("Settings that can't serve that rate are left out."));
}

const isAdvised = (row) => row === data.plan.settings[data.plan.recommended ?? data.plan.worth_trying];
const adviceOn = (row) => isAdvised(row) && (data.plan.recommended === null ? h("b", {}, "worth trying ") : h("b", { class: "good" }, "recommended "));

// A suite's plan is of its whole run, in more processes.
function processesPanels() {
  const { settings } = data.plan;
  const lengthAt = (row, rate) => (row.duration_ns * row.per_second) / rate;
  const across = { ticks: ticks(0, largest(settings.map((row) => row.workers), 2), 8, true), label: count, title: "processes" };
  const up = { ticks: ticks(0, largest(settings.map((row) => row.duration_ns)), 4), label: (time) => (time ? duration(time) : "0") };
  const curve = (x, y) => s("g", { style: "color:var(--running)" }, s("polyline", { class: "line", points: points(settings.map((row) => [x(row.workers), y(row.duration_ns)])) }),
    settings.map((row) => s("circle", { class: "dot", r: 4, cx: x(row.workers), cy: y(row.duration_ns) })));
  return h("div", { class: "split even" }, card("The whole run", null, chart("The whole run", 280, across, up, curve)),
    card("Every setting", note("Replayed, with 95% intervals"), sortableTable({ id: "settings", rows: () => settings, order: 1, isChosen: isAdvised, columns: [
      { title: "Setting", value: (row) => row.workers, show: (workers, row) => [counted(workers, "process", "processes"), " ", adviceOn(row)], text: true },
      figureColumn("Whole run", "duration_ns", (time, row) => [duration(time), " ", faint(`(${duration(lengthAt(row, row.high))} to ${duration(lengthAt(row, row.low))})`)]), figureColumn("Memory", "memory_bytes", bytes),
    ] })));
}

function settingsPanels() {
  const { settings, rate } = data.plan;
  const verdict = (row) => rate !== null && (row.can_serve ? faint(`room for ${row.capacity_per_second.toFixed(1)} a second`) : h("span", { class: "bad small" }, "can't serve that rate"));
  return [
    h("div", { class: "split even" },
      planChart("Throughput: the most a second", (row) => row.capacity_per_second, (value) => String(Number(value.toFixed(1))), rate && [rate, "the rate asked for"]),
      planChart("Latency, p99", (row) => row.p99_ns, (time) => (time ? duration(time) : "0"))),
    card("Every setting", note("Replayed, with 95% intervals"), sortableTable({ id: "settings", rows: () => settings, order: 1, isChosen: isAdvised, columns: [
      { title: "Setting", value: (row) => 1e6 * row.workers + row.threads, show: (_, row) => [settingOf(row), " ", adviceOn(row), verdict(row)], text: true },
      figureColumn("A second", "per_second", (each, row) => [each.toFixed(1), " ", faint(`(${row.low.toFixed(1)} to ${row.high.toFixed(1)})`)]),
      ...["p50", "p99"].map((name) => ({ title: name, value: (row) => row[`${name}_ns`] ?? Infinity, show: (time) => (time < Infinity ? duration(time) : "overloaded") })),
      figureColumn("GVL busy", "gvl_busy", (share) => `${count(100 * share)}%`), figureColumn("Memory", "memory_bytes", bytes),
    ] })),
  ];
}

function planPage() {
  const { recorded, cores, assumptions } = data.plan;
  const from = recorded.duration_ns ? `${counted(recorded.workers, "process", "processes")} in ${duration(recorded.duration_ns)}` : `${settingOf(recorded)} at ${recorded.per_second.toFixed(1)} a second`;
  return [
    answer(data.recommendation, note(`Replayed for ${counted(cores, "core")}, from ${from}: the recorded work was simulated again with each setting.`), codeLines(data.configuration)),
    recorded.duration_ns ? processesPanels() : settingsPanels(), card("It assumes", null, assumptions.map((text) => note(text))),
  ];
}

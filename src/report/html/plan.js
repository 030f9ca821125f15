// The page of a plan: throughput and p99 against threads, with one curve for each number of workers.

const WORKER_COLOURS = ["good", "notice", "bad", "soft"];

function planChart(title, figure, label) {
  const rows = data.plan.settings.filter((row) => figure(row) !== null);
  const counts = [...new Set(rows.map((row) => row.workers))];
  const across = { ticks: ticks(0, largest(rows.map((row) => row.threads), 2), 4), label: count, title: "threads" };
  const up = { ticks: ticks(0, 1.05 * largest(rows.map(figure), 1), 4), label };
  const colour = (index) => `color:var(--${WORKER_COLOURS[index % WORKER_COLOURS.length]})`;
  const plot = chart(title, 420, 280, across, up, (x, y) => counts.map((workers, index) => {
    const own = rows.filter((row) => row.workers === workers);
    const dot = (row) => s("circle", { class: "dot", r: 4, cx: x(row.threads), cy: y(figure(row)) },
      s("title", {}, `${counted(workers, "worker")} of ${counted(row.threads, "thread")}: ${label(figure(row))}`));
    return s("g", { style: colour(index) }, s("polyline", { class: "line", points: points(own.map((row) => [x(row.threads), y(figure(row))])) }), own.map(dot));
  }));
  return card(title, h("span", {}, counts.map((workers, index) => h("span", { style: colour(index) }, `● ${counted(workers, "worker")} `))), plot);
}

function planPage() {
  return [
    h("div", { class: "answer" }, h("h1", {}, data.recommendation), h("div", { class: "source code" }, data.configuration.map((line) => h("div", {}, line)))),
    h("div", { class: "split even" },
      planChart("Throughput, a second", (row) => row.capacity_per_second, (value) => value.toFixed(value < 100 ? 1 : 0)),
      planChart("Latency, p99", (row) => row.p99_ns, duration)),
    card("Every setting", note("Replayed, with 95% intervals"), sortableTable({ id: "settings", rows: () => data.plan.settings, columns: [
      { title: "A second", value: (row) => row.per_second, show: (rate, row) => `${rate.toFixed(1)} (${row.low.toFixed(1)} to ${row.high.toFixed(1)})` },
      ...["p50", "p99"].map((name) => ({ title: name, value: (row) => row[`${name}_ns`] ?? Infinity, show: (time) => (time < Infinity ? duration(time) : "overloaded") })),
      { title: "Setting", value: (row) => 1e6 * row.workers + row.threads, show: (_, row) => `${counted(row.workers, "worker")} of ${counted(row.threads, "thread")}`, text: true },
    ] })),
    card("It assumes", null, data.plan.assumptions.map((text) => note(text))),
  ];
}

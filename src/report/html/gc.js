// The page of a GC recording.

const MOST_MARKS = 2000;

// The largest of each run of neighbours, so that no spike is lost.
function thinned(rows, size) {
  const each = Math.ceil(rows.length / MOST_MARKS);
  const runs = Array.from({ length: Math.ceil(rows.length / each) }, (_, index) => rows.slice(index * each, (index + 1) * each));
  return runs.map((run) => run.reduce((most, row) => (size(row) > size(most) ? row : most)));
}

function gcCharts(collections) {
  const across = { ticks: ticks(0, data.duration_ns, 6), label: (time) => (time ? duration(time) : "0") };
  const pauses = { ticks: ticks(0, largest(collections.map((row) => row.pause_ns)), 4), label: across.label };
  const heap = { ticks: ticks(0, largest(collections.map((row) => row.heap_bytes / 2 ** 20)), 4), label: (size) => `${Number(size.toFixed(2))} MB` };
  const processes = [...Map.groupBy(collections, (row) => row.pid).values()];
  return h("div", { class: "split even" },
    card("Pauses", legend([["running", "Minor"], ["gc", "Major"]]), chart("The pause of each collection over time", 220, across, pauses, (x, y) => thinned(collections, (row) => row.pause_ns).map((row) =>
      s("line", { class: "line", style: `color:var(--${row.major ? "gc" : "running"})`, x1: x(row.at_ns), x2: x(row.at_ns), y1: y(0), y2: y(row.pause_ns) },
        s("title", {}, `${duration(row.pause_ns)}, by ${row.cause}`))))),
    card("Heap size", processes.length > 1 && note("One line a process"), chart("The heap's size over time", 220, across, heap, (x, y) => processes.slice(0, 50).map((rows) => {
      const line = thinned(rows, (row) => row.heap_bytes).map((row) => [x(row.at_ns), y(row.heap_bytes / 2 ** 20)]);
      return s("g", { style: "color:var(--wait)" }, s("polyline", { class: "line", points: points(line) }),
        s("polygon", { class: "band", points: points([[line[0][0], y(0)], ...line, [line.at(-1)[0], y(0)]]) }));
    }))));
}

function gcPage() {
  const { collections, allocations, total_ns: total, share, pause_ns: pause, minor, major, longest_single_pause_ns: stop, longest_single_pause_pid: pid } = data.gc;
  const time = (title, key) => ({ title, value: (row) => row[key], show: duration });
  const life = data.processes > 1 ? `that its ${count(data.processes)} processes were recorded for, added up` : "that the process was recorded for";
  const headline = minor + major === 0 ? "No collection ran." : `Garbage collection took ${duration(total)}: ${percent(share, 1)} of the ${duration(data.lives)} ${life}.`;
  return [
    answer(headline, minor + major > 0 && note("That is time by the clock, waits included. A collection stops its process several times, and its pause is the sum of those stops."),
      facts([["Minor", count(minor)], ["Major", count(major)], ...["p50", "p90", "p99", "max"].map((name) => [`Pause, ${name}`, duration(pause[name])]),
        pid !== null && [`Longest unbroken stop, in process ${pid}`, duration(stop)]])),
    collections.length > 0 && gcCharts(collections),
    allocations.length > 0 && objectsCard("Lines that allocate", () => allocations, []),
    collections.length > 0 && card("Collections", data.omitted > 0 && note(`The last ${count(data.omitted)} are left out`), sortableTable({ id: "collections", rows: () => collections, order: -2, columns: [
      time("At", "at_ns"), { ...time("Pause", "pause_ns"), whole: () => pause.max }, time("Mark", "mark_ns"), time("Sweep", "sweep_ns"),
      { title: "Stops", value: (row) => row.pauses }, { title: "Heap", value: (row) => row.heap_bytes, show: bytes },
      { title: "Live objects", value: (row) => row.live_objects ?? 0, show: (objects) => (objects ? count(objects) : "") },
      ...(data.processes > 1 ? [{ title: "Process", value: (row) => row.pid }] : []),
      { title: "Kind and cause", value: (row) => `${row.major ? `major (${row.major_by})` : "minor"}, ${row.cause}`, text: true },
    ] })),
  ];
}

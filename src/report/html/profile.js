// The page of a trace or a sample recording.

const MOST_NEIGHBOURS = 12;

function sourceView(lines) {
  const most = largest(lines.map((line) => line[2]), 1);
  return h("div", { class: "source code" }, lines.map(([number, text, own, total], index) => {
    const classes = [total > 0 && "hot", index > 0 && lines[index - 1][0] < number - 1 && "gap"].filter(Boolean).join(" ");
    const share = (weight) => h("span", { class: "share" }, weight > 0 ? percent(weight, data.total) : "");
    return h("div", { class: classes, style: `--heat:${(30 * own) / most}%` }, share(own), share(total), h("span", {}, number), text ?? "");
  }));
}

function sourceCard() {
  const weightOf = ({ lines }) => lines.reduce((sum, line) => sum + line[2], 0);
  const files = data.files.toSorted((a, b) => weightOf(b) - weightOf(a));
  const view = h("div", { class: "scroll", tabindex: 0 });
  const show = (index) => ((picker.value = index), replace(view, sourceView(files[index].lines)));
  const options = files.map((file, index) => h("option", { value: index }, `${place(file.file)} (${percent(weightOf(file), data.total)})`));
  const picker = h("select", { "aria-label": "File", onchange: () => show(picker.value) }, options);
  if (files.length === 0) return {};
  show(0);
  const meaning = data.kind === "trace" ? "A trace gives a method's time to its first line." : "Self includes the library time below a line.";
  return {
    element: card("Source", picker, note(`Self, total and line. ${meaning}`), view),
    showFile: (name) => files.some((file) => file.file === name) && show(files.findIndex((file) => file.file === name)),
  };
}

function neighboursOf(frame, link) {
  const sides = [[], []];
  for (let index = 0; index < data.edges.length; index += 4) {
    if (data.edges[index + 1] === frame) sides[0].push([data.edges[index], data.edges[index + 2], data.edges[index + 3]]);
    if (data.edges[index] === frame) sides[1].push(data.edges.slice(index + 1, index + 4));
  }
  const row = ([other, calls, weight]) => h("tr", {}, h("td", { class: "text" }, link(other)), data.kind === "trace" && h("td", { class: "soft" }, `${count(calls)}×`), h("td", {}, amount(weight)));
  return ["Called by", "Calls"].map((title, side) => sides[side].length > 0 && [
    note(title), h("table", {}, h("tbody", {}, sides[side].slice(0, MOST_NEIGHBOURS).map(row))),
    sides[side].length > MOST_NEIGHBOURS && note(`and ${count(sides[side].length - MOST_NEIGHBOURS)} more`),
  ]);
}

function profileAnswer() {
  const [frame, own] = data.methods[0] ?? [];
  const headline = frame === undefined ? "Nothing was recorded."
    : [h("code", {}, data.frames[frame][0]), ` ${data.objects ? "allocates" : "takes"} the most: ${percent(own, data.total)} by itself.`];
  const isTrace = data.kind === "trace";
  return h("div", { class: "answer" }, h("h1", {}, headline), facts([
    ["Recorded for", duration(data.duration_ns)], [data.objects ? "Objects" : `All threads, ${data.clock} clock`, amount(data.total)],
    isTrace ? ["Calls", count(data.calls)] : ["CPU", duration(data.cpu)], data.processes > 1 && ["Processes", count(data.processes)],
    data.idle > 0 && ["Idle, set aside", duration(data.idle)],
    data.callCost && [`Tracer's cost a call, ${data.net ? "taken out" : "included"}`, duration(data.callCost)],
  ]));
}

function profilePage() {
  const [details, source] = [h("div", { id: "details" }), sourceCard()];
  const link = (frame) => h("button", { class: "link", onclick: () => select(frame) }, data.frames[frame][0]);
  const placeOf = (frame) => place(...data.frames[frame].slice(1, 3));

  function select(frame) {
    replace(details, h("h3", {}, data.frames[frame][0]), note(placeOf(frame)), neighboursOf(frame, link));
    source.showFile?.(data.frames[frame][1]);
  }

  const weight = (value) => [amount(value), " ", h("span", { class: "soft small" }, percent(value, data.total))];
  const table = sortableTable([
    { title: "Self", value: (row) => row[1], show: weight, whole: data.total },
    { title: "Total", value: (row) => row[2], show: weight, whole: data.total },
    data.kind === "trace" ? { title: "Calls", value: (row) => row[4], show: count } : { title: "Self CPU", value: (row) => row[3], show: duration },
    { title: "Method", value: (row) => data.frames[row[0]][0], text: true, show: (_, [frame]) => [link(frame), " ", h("span", { class: "soft small" }, placeOf(frame))] },
  ], data.methods);
  table.id = "methods";
  if (data.methods.length > 0) select(data.methods[0][0]);
  const { methods, edges } = data.omitted;
  return [
    profileAnswer(),
    flameCard({ onSelect: select, onSearch: (matches) => table.filter(([frame]) => !matches || matches[frame]) }),
    timelineCard(),
    h("div", { class: "split" },
      card("Methods", methods > 0 && note(`The ${count(methods)} smallest are left out`), table),
      card("Callers and callees", edges > 0 && note(`The ${count(edges)} smallest are left out`), details)),
    source.element,
    allocationsCard(data.allocations),
  ];
}

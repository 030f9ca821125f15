// The page of a trace, a sample or a memory recording.

const MOST_NEIGHBOURS = 12;

const selectedFrame = () => (data.frames[state.method] ? Number(state.method) : leadingMethod()?.frame);
const leadingMethod = () => shaped().methods.find(({ frame }) => data.frames[frame][0] !== "(waiting for the GVL)");
const placeOf = (frame) => (data.frames[frame][1].endsWith(data.frames[frame][0]) ? "" : place(...data.frames[frame].slice(1, 3)));
const methodLink = (frame) => h("button", { class: "link", onclick: () => update({ method: frame }) }, shortened(data.frames[frame][0], 900));

function profileHeadline() {
  const [{ whole, methods }, leader] = [shaped(), leadingMethod()];
  if (!leader) return FILTERS.some((key) => state[key]) ? "Nothing matches these filters." : "Nothing was recorded.";
  const [name, share] = [h("code", {}, shortened(data.frames[leader.frame][0], 700)), percent(leader.own, whole)];
  if (leader !== methods[0]) return [`The queue for the GVL takes ${percent(methods[0].own, whole)}. Next is `, name, `, with ${share}.`];
  return [name, ` ${state.weight === "allocations" ? "allocates" : "takes"} the most: ${share} by itself.`];
}

function profileAnswer() {
  const [headline, figures] = [h("h1"), h("div", { id: "figures" })];
  watch(SHAPING, () => {
    const { whole, cpu, callCount, idle } = shaped();
    const measure = state.weight === "allocations" ? "Objects" : data.memory ? "Still alive" : `All threads, ${state.weight === "cpu" ? "CPU" : data.clock} clock`;
    replace(headline, data.memory ? data.memory.findings[0].claim : profileHeadline());
    replace(figures, facts([
      [measure, amount(whole)], ["Recorded for", duration(data.duration_ns)], data.kind === "trace" && ["Calls", count(callCount)],
      cpu > 0 && data.kind === "sample" && ["CPU", duration(cpu)], data.processes > 1 && ["Processes", count(data.processes)], idle > 0 && ["Idle, set aside", duration(idle)],
      data.callCost && [`Tracer's cost a call, ${data.flags.includes("--net") ? "taken out" : "included"}`, duration(data.callCost)],
    ]));
  });
  return h("div", { class: "answer" }, headline, figures);
}

function methodsCard() {
  const whole = () => shaped().whole;
  const weight = (value) => [amount(value), " ", h("span", { class: "soft small" }, percent(value, whole()))];
  const rows = () => ((matches) => shaped().methods.filter(({ frame }) => !matches || matches[frame]))(searchMatches(data.frames));
  return card("Methods", null, sortableTable({ id: "methods", rows, keys: [...SHAPING, "search"], columns: [
    { title: "Self", value: (row) => row.own, show: weight, whole },
    { title: "Total", value: (row) => row.total, show: weight, whole },
    ...({ trace: [{ title: "Calls", value: (row) => row.calls, show: count }], sample: [{ title: "Self CPU", value: (row) => row.cpu, show: duration }] }[data.kind] ?? []),
    { title: "Method", value: (row) => data.frames[row.frame][0], text: true, show: (_, { frame }) => [methodLink(frame), " ", h("span", { class: "soft small" }, placeOf(frame))] },
  ] }));
}

function neighboursCard() {
  const details = h("div", { id: "details", tabindex: -1 });
  const row = ([frame, [weight, calls]]) => h("tr", {}, h("td", { class: "text" }, methodLink(frame)), data.kind === "trace" && h("td", { class: "soft" }, `${count(calls)}×`), h("td", {}, amount(weight)));
  const side = (rows, index) => rows.length > 0 && [
    note(["Called by", "Calls"][index]), h("table", {}, h("tbody", {}, rows.slice(0, MOST_NEIGHBOURS).map(row))),
    rows.length > MOST_NEIGHBOURS && note(`and ${count(rows.length - MOST_NEIGHBOURS)} more`),
  ];
  watch([...SHAPING, "method"], () => {
    const [frame, hadFocus] = [selectedFrame(), details.contains(document.activeElement)];
    replace(details, frame !== undefined && [h("h3", {}, data.frames[frame][0]), note(placeOf(frame)), neighboursOf(frame).map(side)]);
    if (hadFocus) details.focus();
  });
  return card("Callers and callees", null, details);
}

function unitsCard() {
  const figure = (title, key, show) => ({ title, value: (row) => row[key], show });
  const tagOf = ({ name }) => data.tags.flat().find((tag) => tag === `route=${name}` || tag === `job=${name}`);
  const link = (name, row) => (tagOf(row) ? h("button", { class: "link", onclick: () => update({ tag: tagOf(row) }) }, name) : name);
  return card(`For each ${data.units[0].of.slice(0, -1)}`, note("Over the whole recording"), sortableTable({ id: "units", rows: () => data.units, columns: [
    figure("Count", "count", count), figure("Time", "time_ns", duration),
    ...(data.kind === "sample" ? [figure("GVL wait", "gvl_ns", duration), figure("CPU", "cpu_ns", duration), figure("Queries", "queries", count), figure("Objects", "objects", count)] : []),
    { title: "Route or job", value: (row) => row.name ?? `(all ${row.of})`, show: link, text: true },
  ] }));
}

function profilePage() {
  return [
    profileAnswer(), data.memory && memoryCards(), filterBar(), !data.memory && timelineCard(),
    flameCard({
      title: data.memory ? "What stays, by where it was made" : undefined, keys: SHAPING, source: () => ({ ...shaped(), frames: data.frames }),
      describe: (box) => `${amount(box.weight)} · ${percent(box.weight, shaped().whole)}`, select: (frame) => ({ method: frame }),
    }),
    h("div", { class: "split" }, h("div", { class: "column" }, methodsCard(), sourceCard()), neighboursCard()),
    data.sites.length > 0 && objectsCard(data.memory ? "Still alive at the end" : "Lines that allocate", () => ownSums().sites, SHAPING),
    data.units.length > 0 && !data.memory && unitsCard(),
  ];
}

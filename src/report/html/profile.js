// The page of a trace, a sample or a memory recording.

const FEW_NEIGHBOURS = 12;
const [GVL_FRAME, GC_FRAME] = ["(waiting for the GVL)", "(garbage collection)"];

const chosenFrame = () => (state.method ? frameKeys(data.frames).indexOf(state.method) : -1);
const selectedFrame = () => (chosenFrame() >= 0 ? chosenFrame() : (leadingMethod() ?? shaped().methods[0])?.frame);
const leadingMethod = () => shaped().methods.find(({ frame, own }) => data.frames[frame][0] !== GVL_FRAME && (own > 0 || data.kind === "trace"));
const selecting = (frame) => ({ method: frameKeys(data.frames)[frame] });
const placeOf = (frame) => (data.frames[frame][1].endsWith(data.frames[frame][0]) ? "" : place(...data.frames[frame].slice(1, 3)));
const methodLink = (frame) => link(shortened(data.frames[frame][0], 900), () => update(selecting(frame)));
const amountAndShare = (weight) => [amount(weight), " ", faint(percent(weight, shaped().whole))];

function profileHeadline() {
  const [{ whole, methods: [first] }, leader] = [shaped(), leadingMethod()];
  if (!first) return isFiltered() ? "Nothing matches these filters." : "Nothing was recorded.";
  const named = (frame) => h("code", {}, shortened(data.frames[frame][0], 700));
  // Where all of the time is the queue's or the collector's, what tells something is the code that it held up.
  const cause = first.own === whole && { [GVL_FRAME]: "Threads queued for the GVL for", [GC_FRAME]: "Garbage collection took" }[data.frames[first.frame][0]];
  if (typeof cause === "string") {
    const [[caller]] = neighboursOf(first.frame);
    return [`${cause} ${amount(whole)}.`, caller && [" The largest part was in ", named(caller[0]), `: ${percent(caller[1][0], whole)}.`]];
  }
  if (leader !== first) return [`The queue for the GVL takes ${percent(first.own, whole)}. Next is `, named(leader.frame), `, with ${percent(leader.own, whole)}.`];
  return [named(leader.frame), ` ${state.weight === "allocations" ? "allocates" : "takes"} the most: ${percent(leader.own, whole)} by itself.`];
}

function profileAnswer() {
  const [headline, figures] = [h("h1"), h("div", { id: "figures" })];
  watch(SHAPING, () => {
    const { whole, cpu, callCount, idle } = shaped();
    const measure = state.weight === "allocations" ? "Objects" : data.memory ? "Still alive" : `All threads, ${state.weight === "cpu" ? "CPU" : data.clock} clock`;
    replace(headline, data.memory ? memoryHeadline() : profileHeadline());
    replace(figures, facts([
      [measure, amount(whole)], ["Recorded for", duration(data.duration_ns)], data.kind === "trace" && ["Calls", count(callCount)],
      cpu > 0 && isSampled && ["CPU", duration(cpu)], data.processes > 1 && ["Processes", count(data.processes)], idle > 0 && ["Idle, set aside", duration(idle)],
      data.callCost && [`Tracer's cost a call, ${data.flags.includes("--net") ? "taken out" : "included"}`, duration(data.callCost)],
    ]));
  });
  return h("div", { class: "answer" }, headline, figures);
}

function methodsCard() {
  const whole = () => shaped().whole;
  const rows = () => ((matches) => shaped().methods.filter(({ frame }) => !matches || matches[frame]))(searchMatches(data.frames));
  return card("Methods", null, sortableTable({ id: "methods", rows, keys: [...SHAPING, "search"], columns: [
    { title: "Self", value: (row) => row.own, show: amountAndShare, whole },
    { title: "Total", value: (row) => row.total, show: amountAndShare, whole },
    ...(data.memory ? [] : [isSampled ? figureColumn("Self CPU", "cpu", duration) : figureColumn("Calls", "calls", count)]),
    { title: "Method", value: (row) => data.frames[row.frame][0], text: true, show: (_, { frame }) => [methodLink(frame), " ", faint(placeOf(frame))] },
  ] }));
}

function neighboursCard() {
  const details = h("div", { id: "details", tabindex: -1 });
  const row = ([frame, [weight, calls]]) => h("tr", {}, h("td", { class: "text" }, methodLink(frame)), data.kind === "trace" && h("td", { class: "soft" }, `${count(calls)}×`), h("td", {}, amount(weight)));
  function side(rows, index) {
    const body = h("tbody", {}, rows.slice(0, FEW_NEIGHBOURS).map(row));
    const more = h("button", { class: "more", onclick: () => (replace(body, rows.map(row)), more.remove()) }, `Show all ${count(rows.length)}`);
    return rows.length > 0 && [note(["Called by", "Calls"][index]), h("div", { class: "scroll" }, h("table", {}, body)), rows.length > FEW_NEIGHBOURS && h("p", {}, more)];
  }
  watch([...SHAPING, "method"], () => {
    const [frame, hadFocus] = [selectedFrame(), details.contains(document.activeElement)];
    replace(details, frame !== undefined && [h("h3", {}, data.frames[frame][0]), note(placeOf(frame)), neighboursOf(frame).map(side)]);
    if (hadFocus) details.focus();
  });
  return card("Callers and callees", null, details);
}

function methodPanels() {
  return [
    flameCard({
      title: data.memory ? "What stays, by where it was made" : undefined, keys: SHAPING, source: () => ({ ...shaped(), frames: data.frames }),
      describe: (box) => `${amount(box.weight)} · ${percent(box.weight, shaped().whole)}`, select: selecting, chosen: ["method", chosenFrame],
    }),
    h("div", { class: "split" }, h("div", { class: "column" }, methodsCard(), sourceCard()), neighboursCard()),
    data.sites.length > 0 && objectsCard(data.memory ? "Still alive at the end" : "Lines that allocate", () => ownSums().sites, SHAPING),
  ];
}

function profilePage() {
  return [profileAnswer(), data.memory && memoryCards(), filterBar(), data.memory ? data.tags.length > 1 && tagsCard() : timelineCard(), methodPanels()];
}

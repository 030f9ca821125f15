// One request, job or example by itself: its fixes, its waterfall and its samples.

const STEPS_AT_A_TIME = 200;
const STEP_COLOURS = { query: "running", cached_query: "native", schema_query: "soft", template: "lock", wait: "wait", gvl_wait: "gvl", collection: "gc", loading: "notice" };

const shownRequest = () => data.singles?.find(({ figures }) => figures.id === (data.request ?? Number(state.request)));

// A change of under a tenth is no news between two single requests.
function changeBetween(before, after, show) {
  const isNotable = Math.abs(after - before) > before / 10;
  return after !== before && h("span", { class: isNotable ? (after > before ? "bad" : "good") : "soft" }, signed(after - before, show));
}

function totalsCard({ figures, previous }) {
  const sides = [figures, previous].filter(Boolean);
  const kinds = Object.keys(STEP_COLOURS).map((kind) => sides.flatMap((side) => side.totals).find((total) => total.kind === kind)).filter(Boolean);
  function row(label, totalOf) {
    const [now, before] = sides.map((side) => totalOf(side) ?? { time_ns: 0 });
    const cell = (total, title) => h("td", { "data-title": title }, total.count && faint(`${count(total.count)}× `), total.time_ns > 0 || total.count ? duration(total.time_ns) : "none");
    return h("tr", {}, h("td", { class: "text" }, label), cell(now, previous && "Now"), before && [cell(before, "Before"), h("td", {}, changeBetween(before.time_ns, now.time_ns, duration))]);
  }
  const earlier = previous && (data.isLive ? h("a", { href: previous.id }, previous.id) : requestLink(previous.id, previous.id));
  return card("Where its time went", null, h("table", { id: "totals" },
    previous && h("thead", {}, h("tr", {}, h("th"), h("th", {}, "This one"), h("th", {}, "The one before (", earlier, ")"), h("th", {}, "Change"))),
    h("tbody", {},
      row(h("b", {}, "Its own work"), (side) => ({ time_ns: side.duration_ns - side.loading_ns })),
      kinds.map(({ kind, label }) => row(legend([[STEP_COLOURS[kind], label]]), (side) => side.totals.find((total) => total.kind === kind))),
      sides.some((side) => side.loading_ns > 0) && row(h("b", {}, "Loading code, by samples"), (side) => ({ time_ns: side.loading_ns })))),
  note("A kind's time leaves out the rows of the waterfall that lie inside it. The rest is Ruby code."));
}

function waterfallCard({ figures, waterfall, repeated, omitted }) {
  const [list, more] = [h("div", { id: "waterfall" }), h("button", { onclick: () => draw(list.children.length + 5 * STEPS_AT_A_TIME) })];
  const across = (time) => `${clamp((100 * time) / figures.duration_ns, 0, 100)}%`;
  function step(row) {
    const isRepeated = repeated.some(({ name, file, line }) => name === row.name && file === row.file && line === row.line);
    return h("details", {},
      h("summary", { class: "step" },
        h("span", { class: "what", style: `--depth:${Math.min(row.depth, 12)}` }, isRepeated && h("b", { class: "bad" }, "N+1"),
          h("span", {}, !["query", "collection"].includes(row.kind) && faint(`${row.label}: `), row.short ?? row.name), h("span", { class: "soft" }, place(row.file, row.line))),
        h("span", { class: "time" }, duration(row.duration_ns)),
        h("span", { class: "track" }, h("i", { style: `--swatch:var(--${STEP_COLOURS[row.kind]}); margin-left:${across(row.start_ns)}; width:${across(row.duration_ns)}` }))),
      h("div", {}, h("p", { class: "code" }, row.name), note(`Began at ${duration(row.start_ns)}`, row.file && `, called from ${place(row.file, row.line)}`), quote(row.file, row.line)));
  }
  function draw(shown) {
    const rows = waterfall.filter(({ kind }) => !state.step || kind === state.step);
    list.append(...rows.slice(list.children.length, shown).map(step));
    Object.assign(more, { hidden: rows.length <= shown, textContent: `Show more of ${count(rows.length)}` });
  }
  const kinds = closedPicker("step", "Kind of row", [["", "Every kind"], ...new Map(waterfall.map(({ kind, label }) => [kind, label]))]);
  watch(["step"], () => (replace(list), draw(STEPS_AT_A_TIME)));
  const axis = h("div", { class: "step soft" }, h("span", {}, "What, and its caller"), h("span", { class: "time" }, "Time"), h("span", { class: "track ends" }, h("span", {}, "0"), duration(figures.duration_ns)));
  return card(["Waterfall ", faint(counted(waterfall.length + omitted, "row"))], [note("Every query is timed, not sampled. Open a row for its source."), kinds], axis, h("div", { class: "scroll" }, list, h("p", {}, more)),
    omitted > 0 && note(`The last ${count(omitted)} are left out. The JSON report has them all.`));
}

function requestPage() {
  const request = shownRequest();
  const { headline, fixes, repeated, notes, waterfall } = request;
  const times = (query) => `${count(query.count)} times, ${duration(query.time_ns)} in all${query.file ? `, at ${place(query.file, query.line)}` : ""}`;
  const repeats = repeated.length > 0 && fill(card("Repeated queries (N+1)", null, repeated.map((query) => repeatedQuery(query, times(query)))), { id: "repeated" }, []);
  return [
    answer(headline, notes.map((text) => note(text))),
    h("div", { class: "split even" }, fixes.length > 0 ? fixesCard(fixes) : repeats, h("div", { class: "column" }, totalsCard(request), fixes.length > 0 && repeats)),
    waterfall.length > 0 && waterfallCard(request),
    h("section", { class: "card bar filters", "aria-label": "Filters" }, shapeControls(), faint("The panels below are sampled, so a short request has few figures.")), methodPanels(),
  ];
}

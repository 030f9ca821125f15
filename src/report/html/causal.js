// What would pay: the fixes, the ranked changes, and how they differ from what looks hot.

const VERDICTS = { pays: ["Would pay", "good"], cant_tell: ["Can't tell yet", "notice"], no_gain: ["No gain", "soft"] };
const [FEWEST_CARDS, MOST_CARDS, MOST_BLOCKED] = [3, 8, 8];
const EVIDENCE = "Replayed: the recorded threads were simulated again, with that change made. Tested: the change was tried in the running program, by pausing all else for as long as it would save.";

const estimateOf = ({ result, estimates }) => estimates.find((at) => at.speedup === result.speedup);
const colourOf = ({ result }) => `color:var(--${VERDICTS[result.verdict][1]})`;
const evidenceOf = (at) => (at.evidence === "replay" ? "replayed" : `tested ${count(at.experiments)} times`);
const shownPoint = () => data.points.find(({ title }) => title === state.point);
const changeIn = ({ what, result }) => (result.kind === "setting" ? what : `${what} taking ${result.speedup === 100 ? "no" : `${result.speedup}% less`} time`);
const keyOf = ({ what, result }) => (result.kind === "query" ? result.name : what);
const isChosenTarget = (target) => keyOf(target) === state.target;
const shownFixes = () => (shownPoint().isRoute ? null : data.fixes);

// Marks its box, its card and its row, and brings the first two into view.
function showTarget(target) {
  update({ target: keyOf(target), zoom: undefined });
  document.getElementById("gains").scrollIntoView();
}

function changeCard(point, target) {
  const { result, decided, run } = target;
  const figure = !decided ? h("span", { class: "soft" }, "One experiment so far, which is no estimate")
    : [h("span", { class: "figure", style: colourOf(target) }, decided[0]), `${point.unit}${run ? `, from ${run.split(", ")[0]}` : ""} `, h("div", { class: "soft" }, `95% interval ${decided[1]}, ${evidenceOf(estimateOf(target))}`)];
  const frame = data.frames.findIndex(([name]) => name === (target.frame ?? result.name));
  return h("section", { class: `card change${isChosenTarget(target) ? " chosen" : ""}` },
    h("div", {},
      h("span", { class: `pill ${result.verdict}` }, VERDICTS[result.verdict][0]), h("div", {}, figure),
      h("h3", {}, link(`${point.targets.indexOf(target) + 1}. From ${changeIn(target)}`, () => showTarget(target)), " ", !["line", "wait", "template"].includes(result.kind) && faint(place(result.file, result.line))),
      result.kind === "query" && h("p", { class: "code" }, result.name), result.kind !== "template" && quote(result.file, result.line),
      target.notes.map((text) => note(text)), result.warnings.map(warning),
      frame >= 0 && note(h("a", { href: addressOf({ view: "time", ...selecting(frame) }) }, "Its callers, callees and source"))),
    target.estimates.length > 0 && result.kind !== "setting" && curveChart(point, target));
}

function changeCards() {
  const point = shownPoint();
  const best = point.targets.filter(({ result }, index) => index < (result.verdict === "pays" ? MOST_CARDS : FEWEST_CARDS));
  return [...new Set([...point.targets.filter(isChosenTarget), ...best])].map((target) => changeCard(point, target));
}

function targetsCard() {
  const figure = (title, key) => ({ title, value: (row) => (row[key] ? row.result[key].gain : -Infinity), show: (_, row) => row[key] && [row[key][0], " ", faint(row[key][1])] });
  return card("Every change", note("With 95% intervals"), sortableTable({ id: "targets", order: 1, keys: ["point", "target"], isChosen: isChosenTarget, rows: () => shownPoint().targets.map((target, index) => ({ ...target, rank: index + 1 })), columns: [
    { title: "Rank", value: (row) => row.rank }, figure("Replayed", "replayed"), figure("Tested", "tested"),
    { title: "Verdict", value: (row) => VERDICTS[row.result.verdict][0], show: (words, row) => h("span", { style: colourOf(row) }, words) },
    { title: "Change", value: changeIn, show: (words, row) => [link(words, () => showTarget(row)), row.result.warnings.map((text) => note(text))], text: true },
  ] }));
}

function causalAnswer(point) {
  const [[best], fix] = [point.targets, shownFixes()?.each[0]];
  if (fix) return [`${fix.action}: `, h("span", { class: "good" }, fix.outcome.split(" (")[0]), "."];
  if (best?.result.verdict === "pays") return [changeIn(best), " would give ", h("span", { class: "good" }, best.run?.split(" (")[0] ?? `${best.decided[0]} ${point.unit}`), "."];
  return best && point.targets.every(({ result }) => result.verdict === "no_gain") ? "None of these changes would pay." : "Can't tell yet which change would pay.";
}

function gvlCard(point) {
  const route = point.isRoute && data.per_request.find((row) => `${row.of}: ${row.name}` === point.name);
  const own = route && h("p", {}, `A ${singular(route.of)} of ${route.name} queues for it for ${duration(route.gvl_ns)} of its ${duration(route.time_ns)}.`);
  return fill(card("The GVL", null, own, h("p", { class: own ? "soft small" : undefined }, own && "In the whole program: ", data.gvl.join(" ")), note("It is the lock that lets one thread of a process run Ruby at a time.")), { id: "gvl" }, []);
}

function sidePanels(point) {
  const wait = ({ file, line, share, waitsFor }) => h("p", {}, `${share.toFixed(1)} threads wait for ${waitsFor} at `, h("code", {}, place(file, line)));
  return [
    card("Looks hot, or would pay?", null, point.targets.some(estimateOf) ? hotAgainstPay(point) : note("There is no estimate yet.")),
    point.repeated.length > 0 && fill(card("Repeated queries (N+1)", null, point.repeated.map((query) => repeatedQuery(query, query.times))), { id: "repeated" }, []),
    data.criticalPath && point === data.points.at(-1) && criticalPathCard(data.criticalPath), data.gvl && gvlCard(point),
    data.blocked.length > 0 && card("Locks and queues", note("In the whole program"), data.blocked.slice(0, MOST_BLOCKED).map(wait)),
  ];
}

function causalPage() {
  if (data.points.length === 0) return [answer("No progress point was visited, so no gain could be measured.")];
  const pays = (point) => point.targets[0]?.result.verdict === "pays";
  const lead = data.points[data.lead];
  defaults.point = (data.fixes || pays(lead) ? lead : (data.points.find(pays) ?? lead)).title;
  const [headline, pace, conclusions, fixes, changes, side] = [h("h1"), h("span", { class: "soft" }), h("div"), h("div"), h("div", { class: "column" }), h("div", { class: "column" })];
  watch(["point"], () => {
    const point = shownPoint();
    replace(headline, causalAnswer(point));
    pace.textContent = `${point.pace} · ${data.method}`;
    replace(conclusions, point.conclusions.map((text) => note(text)));
    replace(fixes, shownFixes() && fixesCard(shownFixes().each, shownFixes().together));
    replace(side, sidePanels(point));
    [fixes.hidden, flame.hidden] = [!shownFixes(), gainTree().totals[0] === 0];
  });
  watch(["point", "target"], () => replace(changes, changeCards()));
  const flame = gainFlame();
  const points = closedPicker("point", "Progress point or route", data.points.map(({ title }) => [title, title]), { zoom: undefined, target: undefined });
  return [
    h("div", { class: "answer" }, headline, h("p", { class: "bar" }, points, pace), conclusions), fixes,
    h("div", { id: "gains", class: "column" }, flame, note(EVIDENCE), h("div", { class: "split" }, changes, side)), targetsCard(),
  ];
}

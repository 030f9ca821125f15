// The page of a causal recording: the answer, the ranked changes, and how they differ from what looks hot.

const VERDICTS = { pays: ["Would pay", "good"], cant_tell: ["Can't tell yet", "notice"], no_gain: ["No gain", "soft"] };
const [FEWEST_CARDS, MOST_PLOTTED] = [3, 15];

// A gain as users say it: more throughput, or less latency.
const benefit = (point, gain) => (point.type === "latency" ? gain : (100 * Math.min(gain, 95)) / (100 - Math.min(gain, 95)));
const benefitLabel = (point) => (value) => (value === 0 ? "0" : `${signed(point.type === "latency" ? -value : value, (size) => Number(size.toFixed(size < 10 ? 1 : 0)))}%`);
const estimateOf = ({ result, estimates }) => estimates.find((at) => at.speedup === result.speedup);
const colourOf = ({ result }) => `color:var(--${VERDICTS[result.verdict][1]})`;
const evidenceOf = (at) => (at.evidence === "replay" ? "replayed" : `tested ${count(at.experiments)} times`);
const shownPoint = () => data.points[state.point] ?? data.points[defaults.point];
const changeIn = ({ what, result }) => (result.kind === "setting" ? what : `${what} taking ${result.speedup === 100 ? "no" : `${result.speedup}% less`} time`);

// It holds every interval whole.
function benefitAxis(point, estimates, wanted) {
  const ends = estimates.flatMap((at) => [at.low, at.high]).map((gain) => benefit(point, gain));
  return { ticks: ticks(-largest(ends.map((end) => -end)), largest(ends, 5), wanted), label: benefitLabel(point) };
}

function curveChart(point, target) {
  const curve = [{ speedup: 0, gain: 0, low: 0, high: 0 }, ...target.estimates];
  const across = { ticks: [0, 25, 50, 75, 100], label: (value) => `${value}%`, title: "less time in it; shaded: 95% interval" };
  return chart(`The gain at each speedup of ${target.what}`, 250, 150, across, benefitAxis(point, target.estimates, 3), (x, y) => {
    const along = (key) => curve.map((at) => [x(at.speedup), y(benefit(point, at[key]))]);
    const words = (at) => `${benefitLabel(point)(benefit(point, at.gain))} at ${at.speedup}% less, ${evidenceOf(at)}`;
    return s("g", { style: colourOf(target) },
      s("polygon", { class: "band", points: points([...along("high"), ...along("low").reverse()]) }),
      s("polyline", { class: "line", points: points(along("gain")) }),
      target.estimates.map((at) => s("circle", { class: "dot", r: 3.5, cx: x(at.speedup), cy: y(benefit(point, at.gain)) }, s("title", {}, words(at)))));
  });
}

function changeCard(point, target, index) {
  const { result, decided } = target;
  const line = ([number, text]) => h("div", { class: number === result.line ? "hot" : undefined }, h("span", {}, number), text);
  const figure = decided ? [h("span", { class: "figure", style: colourOf(target) }, decided[0]), `${point.unit} `, h("span", { class: "soft" }, `95% interval ${decided[1]}, ${evidenceOf(estimateOf(target))}`)]
    : h("span", { class: "soft" }, "One experiment so far, which is no estimate");
  return h("section", { class: "card change" },
    h("div", {},
      h("span", { class: `pill ${result.verdict}` }, VERDICTS[result.verdict][0]), h("div", {}, figure),
      h("h3", {}, `${index + 1}. From ${changeIn(target)} `, result.kind !== "line" && result.kind !== "template" && h("span", { class: "soft small" }, place(result.file, result.line))),
      result.kind === "query" && h("p", { class: "code" }, result.name),
      result.kind !== "template" && target.source?.length > 0 && h("div", { class: "source code" }, target.source.map(line)),
      target.notes.map((text) => note(text)), result.warnings.map(warning)),
    target.estimates.length > 0 && result.kind !== "setting" && curveChart(point, target));
}

function hotAgainstPay(point) {
  const ranked = point.targets.map((target, index) => ({ ...target, rank: index + 1 })).filter(estimateOf);
  const hottest = ranked.toSorted((a, b) => b.result.share - a.result.share).slice(0, MOST_PLOTTED / 3);
  const targets = [...new Set([...ranked.slice(0, MOST_PLOTTED - hottest.length), ...hottest])];
  const across = { ticks: ticks(0, 100 * largest(targets.map(({ result }) => result.share), 0.1), 4), label: (value) => `${count(value)}%`, title: "Looks hot: time in it, where 100% is one thread" };
  const up = { ...benefitAxis(point, targets.map(estimateOf), 4), title: `Would pay: ${point.unit}, with 95% intervals` };
  return chart("How hot each target looks, against what it would pay", 360, 290, across, up, (x, y) => targets.map((target) => {
    const [cx, [cy, y1, y2]] = [x(100 * target.result.share), ["gain", "low", "high"].map((key) => y(benefit(point, estimateOf(target)[key])))];
    return s("g", { style: colourOf(target) }, s("line", { class: "line", x1: cx, x2: cx, y1, y2, opacity: 0.4 }), s("circle", { class: "dot", cx, cy, r: 9 }),
      s("text", { class: "rank", x: cx, y: cy + 4, "text-anchor": "middle" }, target.rank), s("title", {}, `${target.what}: ${target.decided[0]}`));
  }).reverse());
}

// Each change is a leaf as wide as its own gain, under the callers where it spends most time.
const gainTree = derived(["point"], () => {
  const targets = shownPoint().targets.filter((target) => estimateOf(target)?.low > 0 && target.result.kind !== "setting");
  const [builder, numbers, frames] = [treeBuilder(targets.reduce((sum, { callers }) => sum + callers.length + 1, 1)), new Map(), []];
  const caller = (name) => numbers.get(name) ?? numbers.set(name, frames.push([name]) - 1).get(name);
  const leaves = targets.map((target) => builder.child(target.callers.reduce((node, name) => builder.child(node, caller(name)), 0), frames.push([target.what, "", 0, target]) - 1));
  const tree = builder.finish();
  const own = new Float64Array(tree.parents.length);
  leaves.forEach((node, index) => (own[node] = estimateOf(targets[index]).gain));
  return { tree, frames, totals: totalsOf(tree, own) };
});

function gainFlame() {
  const targetOf = (box) => gainTree().frames[box.frame]?.[3];
  return flameCard({
    title: "What would pay, by where it is called", source: gainTree, keys: ["point"],
    colour: (box) => (targetOf(box) ? `150 ${targetOf(box).result.verdict === "pays" ? 55 : 18}%` : "220 8%"),
    describe: (box) => targetOf(box) && `${targetOf(box).decided.join(" ")} ${shownPoint().unit}, ${evidenceOf(estimateOf(targetOf(box)))}`,
    remark: "A green box is as wide as its own gain. Grey callers only group them, since gains that overlap do not add up.",
  });
}

function targetsCard() {
  const figure = (title, key) => ({ title, value: (row) => (row[key] ? row.result[key].gain : -Infinity), show: (_, row) => row[key] && [row[key][0], " ", h("span", { class: "soft small" }, row[key][1])] });
  return card("Every change", note("With 95% intervals"), sortableTable({ id: "targets", order: 1, keys: ["point"], rows: () => shownPoint().targets.map((target, index) => ({ ...target, rank: index + 1 })), columns: [
    { title: "Rank", value: (row) => row.rank }, figure("Replayed", "replayed"), figure("Tested", "tested"),
    { title: "Verdict", value: (row) => VERDICTS[row.result.verdict][0], show: (words, row) => h("span", { style: colourOf(row) }, words) },
    { title: "Change", value: changeIn, show: (words, row) => [words, row.result.warnings.map((text) => note(text))], text: true },
  ] }));
}

function causalAnswer(point) {
  const best = point.targets[0];
  if (best?.result.verdict === "pays") return [changeIn(best), " would give ", h("span", { class: "good" }, `${best.decided[0]} ${point.unit}`), "."];
  return best && point.targets.every(({ result }) => result.verdict === "no_gain") ? "None of these changes would pay." : "Can't tell yet which change would pay.";
}

function causalPage() {
  if (data.points.length === 0) return [h("div", { class: "answer" }, h("h1", {}, "No progress point was visited, so no gain could be measured."))];
  defaults.point = String(Math.max(data.points.findIndex((point) => point.targets[0]?.result.verdict === "pays"), 0));
  const [headline, pace, conclusions, changes, plot] = [h("h1"), h("span", { class: "soft" }), h("div"), h("div", { class: "column" }), h("div")];
  const flame = gainFlame();
  watchers.unshift({ keys: ["point"], draw: () => {
    const point = shownPoint();
    const cards = point.targets.filter(({ result }, index) => result.verdict === "pays" || index < FEWEST_CARDS);
    replace(headline, causalAnswer(point));
    pace.textContent = `${point.pace} · ${data.method}`;
    replace(conclusions, point.conclusions.map((text) => note(text)));
    replace(changes, cards.map((target) => changeCard(point, target, point.targets.indexOf(target))));
    replace(plot, point.targets.some(estimateOf) ? hotAgainstPay(point) : note("There is no estimate yet."));
    flame.hidden = gainTree().totals[0] === 0;
  } });
  const wait = ({ file, line, share }) => h("p", {}, `${share.toFixed(1)} threads wait at `, h("code", {}, place(file, line)));
  return [
    h("div", { class: "answer" }, headline, h("p", { class: "bar" }, picker("point", "Progress point or route", data.points.map((point, index) => [index, point.title])), pace), conclusions),
    flame,
    h("div", { class: "split" }, changes, h("div", { class: "column" },
      card("Looks hot, or would pay?", null, plot),
      data.repeated.length > 0 && card("Repeated queries (N+1)", null, data.repeated.map(([statement, times]) => [h("p", { class: "code" }, statement), note(times)])),
      data.gvl && card("The GVL", null, h("p", {}, data.gvl)),
      data.blocked.length > 0 && card("Locks and queues", note("Effects of other code"), data.blocked.slice(0, 8).map(wait)))),
    targetsCard(),
  ];
}

// The charts of a causal recording: each change's curve, hot against paying, and the flame graph of gains.

const MOST_PLOTTED = 15;
// From here on a gain in throughput has no bound, as in `words.rs`.
const BOUNDLESS_GAIN = 99;

// A gain as users say it: more throughput, or less latency.
const benefit = (point, gain) => (point.type === "latency" ? gain : gain < BOUNDLESS_GAIN ? (100 * gain) / (100 - gain) : Infinity);
const benefitLabel = (point) => (value) => {
  if (value === 0 || value === Infinity) return value ? "any" : "0";
  return `${signed(point.type === "latency" ? -value : value, (size) => Number(size.toFixed(size < 10 ? 1 : 0)))}%`;
};

// It holds every interval whole, but for an end that has no bound.
function benefitAxis(point, estimates, wanted) {
  const ends = estimates.flatMap((at) => [at.low, at.gain, at.high]).map((gain) => benefit(point, gain)).filter(Number.isFinite);
  return { ticks: ticks(-largest(ends.map((end) => -end)), largest(ends, 5), wanted), label: benefitLabel(point) };
}

function curveChart(point, target) {
  const curve = [{ speedup: 0, gain: 0, low: 0, high: 0 }, ...target.estimates];
  const across = { ticks: [0, 25, 50, 75, 100], label: (value) => `${value}%`, title: "less time in it; shaded: 95% interval" };
  return chart(`The gain at each speedup of ${target.what}`, 150, across, benefitAxis(point, target.estimates, 3), (x, y) => {
    const along = (key) => curve.map((at) => [x(at.speedup), y(benefit(point, at[key]))]);
    const words = (at) => `${benefitLabel(point)(benefit(point, at.gain))} at ${at.speedup}% less, ${evidenceOf(at)}`;
    return s("g", { style: colourOf(target) },
      s("polygon", { class: "band", points: points([...along("high"), ...along("low").reverse()]) }),
      s("polyline", { class: "line", points: points(along("gain")) }),
      target.estimates.map((at) => s("circle", { class: "dot", r: 3.5, cx: x(at.speedup), cy: y(benefit(point, at.gain)) }, s("title", {}, words(at)))));
  });
}

function hotAgainstPay(point) {
  const ranked = point.targets.map((target, index) => ({ ...target, rank: index + 1 })).filter(estimateOf);
  const hottest = ranked.toSorted((a, b) => b.result.share - a.result.share).slice(0, MOST_PLOTTED / 3);
  const targets = [...new Set([...ranked.slice(0, MOST_PLOTTED - hottest.length), ...hottest])];
  const across = { ticks: ticks(0, 100 * largest(targets.map(({ result }) => result.share), 0.1), 4), label: (value) => `${count(value)}%`, title: "Looks hot: time in it, where 100% is one thread" };
  const up = { ...benefitAxis(point, targets.map(estimateOf), 4), title: `Would pay: ${point.unit}, with 95% intervals` };
  return chart("How hot each target looks, against what it would pay", 290, across, up, (x, y) => targets.map((target) => {
    const [cx, [cy, y1, y2]] = [x(100 * target.result.share), ["gain", "low", "high"].map((key) => y(benefit(point, estimateOf(target)[key])))];
    return s("g", { class: "pick", style: colourOf(target), onclick: () => showTarget(target) }, s("line", { class: "line", x1: cx, x2: cx, y1, y2, opacity: 0.4 }), s("circle", { class: "dot", cx, cy, r: 9 }),
      s("text", { class: "rank", x: cx, y: cy + 4, "text-anchor": "middle" }, target.rank), s("title", {}, `${target.what}: ${target.decided[0]}`));
  }).reverse());
}

// Each change is as wide as its own gain, under the callers where it spends most time. A change that is among those has it as a part.
const gainTree = derived(["point"], () => {
  const targets = shownPoint().targets.filter((target) => estimateOf(target)?.low > 0 && target.result.kind !== "setting");
  const frames = targets.map((target) => [target.what, target.result.kind === "query" ? target.result.file : "", target.result.line]);
  const numbers = new Map(targets.map((target, frame) => [target.frame, frame]));
  const caller = (name) => numbers.get(name) ?? numbers.set(name, frames.push([name]) - 1).get(name);
  // Lines and queries are no callers, but one of them can hold most of a smaller change's time.
  function holderOf({ result }) {
    const holders = result.overlaps.map((rank) => shownPoint().targets[rank]).filter((each) => targets.includes(each) && each.result.share > result.share && each.result.kind !== "gc");
    return result.kind === "gc" ? -1 : targets.indexOf(holders.sort((a, b) => a.result.share - b.result.share)[0]);
  }
  function pathOf(frame, below) {
    const holder = holderOf(targets[frame]);
    if (holder >= 0 && !below.includes(holder)) return [...pathOf(holder, [...below, frame]), frame];
    const callers = targets[frame].callers.map(caller).filter((each) => each !== frame);
    const outer = callers.findLastIndex((each) => each < targets.length && !below.includes(each));
    return [...(outer < 0 ? [] : pathOf(callers[outer], [...below, frame])), ...callers.slice(outer + 1), frame];
  }
  const paths = targets.map((_, frame) => pathOf(frame, []));
  const builder = treeBuilder(paths.reduce((sum, path) => sum + path.length, 1));
  for (const path of paths) path.reduce((node, frame) => builder.child(node, frame), 0);
  const tree = builder.finish();
  return { tree, frames, targets, totals: fittedGains(tree, targets.map((target) => estimateOf(target).gain)) };
});

// The gains of parts overlap, so they are narrowed where they would not fit under their whole.
function fittedGains({ parents, frames }, gains) {
  const [sizes, inside, scales] = [0, 1, 2].map(() => new Float64Array(parents.length));
  for (let node = parents.length - 1; node > 0; node--) inside[parents[node]] += sizes[node] = gains[frames[node]] ?? inside[node];
  [sizes[0], scales[0]] = [inside[0], 1];
  for (let node = 1; node < parents.length; node++) {
    sizes[node] *= scales[parents[node]];
    scales[node] = Math.min(sizes[node] / inside[node], scales[parents[node]]);
  }
  return sizes;
}

function gainFlame() {
  const targetOf = ({ frame }) => gainTree().targets[frame];
  return flameCard({
    title: "What would pay, by where it is called", source: gainTree, keys: ["point"], zoomsLeaves: false,
    select: (frame) => ({ target: targetOf({ frame }) && keyOf(targetOf({ frame })) }), chosen: ["target", () => gainTree().targets.findIndex(isChosenTarget)],
    colour: (box) => (targetOf(box) ? `150 ${targetOf(box).result.verdict === "pays" ? 55 : 18}%` : "220 8%"),
    describe: (box) => targetOf(box) && `${targetOf(box).decided.join(" ")} ${shownPoint().unit}, ${evidenceOf(estimateOf(targetOf(box)))}`,
    remark: "A green box is a change, as wide as its gain, with its parts below it. Click one for its card. Gains that overlap do not add up, and grey callers only group them.",
  });
}

// The page of a causal recording: the answer, the ranked changes, and how they differ from what looks hot.

const VERDICTS = { pays: ["Would pay", "good"], cant_tell: ["Can't tell yet", "notice"], no_gain: ["No gain", "soft"] };

// A gain as users say it: more throughput, or less latency.
const benefit = (point, gain) => (point.type === "latency" ? gain : (100 * Math.min(gain, 95)) / (100 - Math.min(gain, 95)));
const benefitLabel = (point) => (value) => (value === 0 ? "0" : `${signed(point.type === "latency" ? -value : value, count)}%`);
const headlineOf = ({ result }) => result.curve.find((at) => at.speedup === result.speedup);
const colourOf = ({ result }) => `color:var(--${VERDICTS[result.verdict][1]})`;

// All curves of a point share one scale, so that they can be compared.
function benefitAxis(point) {
  const values = point.targets.flatMap(({ result }) => result.curve.map((at) => benefit(point, at.gain)));
  const high = largest(values, 10);
  return { ticks: ticks(Math.max(-largest(values.map((value) => -value - 2)), -high), 1.1 * high, 3), label: benefitLabel(point) };
}

function curveChart(point, target) {
  const curve = [{ speedup: 0, gain: 0, low: 0, high: 0 }, ...target.result.curve];
  const across = { ticks: [0, 25, 50, 75, 100], label: (value) => `${value}%`, title: "less time in it" };
  return chart(`The gain at each speedup of ${target.what}`, 250, 150, across, benefitAxis(point), (x, y) => {
    const along = (key) => curve.map((at) => [x(at.speedup), y(benefit(point, at[key]))]);
    const words = (at) => `${benefitLabel(point)(benefit(point, at.gain))} at ${at.speedup}% less, from ${counted(at.experiments, "experiment")}`;
    return s("g", { style: colourOf(target) },
      s("polygon", { class: "band", points: points([...along("high"), ...along("low").reverse()]) }),
      s("polyline", { class: "line", points: points(along("gain")) }),
      curve.slice(1).map((at) => s("circle", { class: "dot", r: 3.5, cx: x(at.speedup), cy: y(benefit(point, at.gain)) }, s("title", {}, words(at)))));
  });
}

function changeCard(point, target, index) {
  const { result } = target;
  const line = ([number, text]) => h("div", { class: number === result.line ? "hot" : undefined }, h("span", {}, number), text);
  return h("section", { class: "card change", id: `change-${index + 1}` },
    h("div", {},
      h("span", { class: `pill ${result.verdict}` }, VERDICTS[result.verdict][0]),
      h("div", {}, h("span", { class: "figure", style: colourOf(target) }, target.change), `${point.unit} `, h("span", { class: "soft" }, target.interval)),
      h("h3", {}, `${index + 1}. If ${target.what} took ${result.speedup}% less time `, result.kind !== "method" && /[#.]/.test(result.name) && h("span", { class: "soft small" }, result.name)),
      target.source?.length > 0 && h("div", { class: "source code" }, target.source.map(line)),
      target.notes.map((text) => note(text)), result.warnings.map(warning)),
    curveChart(point, target));
}

function hotAgainstPay(point) {
  const gains = point.targets.map((target) => benefit(point, headlineOf(target).gain));
  const across = { ticks: ticks(0, 100 * largest(point.targets.map(({ result }) => result.share), 0.1), 4), label: (value) => `${count(value)}%`, title: "Looks hot: time in it, where 100% is one thread" };
  const up = { ticks: ticks(-largest(gains.map((gain) => -gain - 2)), 1.05 * largest(gains, 10), 4), label: benefitLabel(point), title: `Would pay: ${point.unit}` };
  return chart("How hot each target looks, against what it would pay", 360, 290, across, up, (x, y) => point.targets.map((target, index) => {
    const [cx, cy, { low, high }] = [x(100 * target.result.share), y(gains[index]), headlineOf(target)];
    return s("a", { href: `#change-${index + 1}`, style: colourOf(target), "aria-label": target.what },
      s("line", { class: "line", x1: cx, x2: cx, y1: y(benefit(point, low)), y2: y(benefit(point, high)), opacity: 0.4 }),
      s("circle", { class: "dot", cx, cy, r: 9 }), s("text", { class: "rank", x: cx, y: cy + 4, "text-anchor": "middle" }, index + 1),
      s("title", {}, `${target.what}: ${target.change}`));
  }).reverse());
}

function causalAnswer(point) {
  const best = point?.targets[0];
  if (best?.result.verdict === "pays") {
    return [`Spending ${best.result.speedup}% less time in ${best.what} would give `, h("span", { class: "good" }, `${best.change} ${point.unit}`), "."];
  }
  const allTried = best && point.targets.every(({ result }) => result.verdict === "no_gain");
  return allTried ? "None of the changes tried would pay." : "The experiments can't tell yet which change would pay.";
}

function causalPage() {
  const [headline, pace, changes, plot] = [h("h1"), h("span", { class: "soft" }), h("div", { class: "column" }), h("div")];
  function show(point) {
    replace(headline, causalAnswer(point));
    pace.textContent = [point?.pace, `${counted(data.experiments, "experiment")} in ${duration(data.duration_ns)}`].filter(Boolean).join(" · ");
    replace(changes, point?.targets.map((target, index) => changeCard(point, target, index)));
    replace(plot, point?.targets.length > 0 ? hotAgainstPay(point) : note("No target was tried."));
  }
  const options = data.points.map((point, index) => h("option", { value: index }, point.title));
  const picker = h("select", { "aria-label": "Progress point or route", onchange: () => show(data.points[picker.value]) }, options);
  show(data.points[0]);
  const wait = ({ file, line, share }) => h("p", {}, `${share.toFixed(1)} threads wait at `, h("code", {}, place(file, line)));
  return [
    h("div", { class: "answer" }, headline, h("p", { class: "bar" }, options.length > 0 && picker, pace)),
    data.points.length > 0 && h("div", { class: "split" }, changes, h("div", { class: "column" },
      card("Looks hot, or would pay?", null, plot),
      data.gvl && card("The GVL", note("Derived from samples, not tested"), h("p", {}, data.gvl)),
      data.blocked.length > 0 && card("Locks and queues", note("Effects of other code"), data.blocked.slice(0, 8).map(wait)))),
  ];
}

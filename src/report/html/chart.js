// Small SVG charts.

const s = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Round values that cover the range.
function ticks(low, high, wanted, areWhole = false) {
  const rough = Math.max((high - low || 1) / wanted, Number(areWhole));
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= rough && !(areWhole && (factor * power) % 1));
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, index) => (first + index) * step);
}

// An axis has `ticks`, `label` and perhaps `title`. `marks` gets the two scales, and returns elements.
// It is drawn again at each width, so that its labels keep their size.
function chart(description, height, across, up, marks) {
  let drawnAt = 300;
  const holder = h("div", { class: "chart" }, plot(description, drawnAt, height, across, up, marks));
  new ResizeObserver(() => {
    if (holder.clientWidth > 0 && holder.clientWidth !== drawnAt) replace(holder, plot(description, (drawnAt = holder.clientWidth), height, across, up, marks));
  }).observe(holder);
  return holder;
}

function plot(description, width, height, across, up, marks) {
  const [left, right, top, bottom] = [14 + 6.5 * largest(up.ticks.map((tick) => up.label(tick).length), 4), width - 18, up.title ? 26 : 10, height - (across.title ? 38 : 22)];
  const scale = ({ ticks }, from, to) => (value) => from + (to - from) * clamp((value - ticks[0]) / (ticks.at(-1) - ticks[0]), 0, 1);
  const [x, y] = [scale(across, left, right), scale(up, bottom, top)];
  const labelEvery = Math.ceil((7.5 * largest(across.ticks.map((tick) => across.label(tick).length + 1)) * (across.ticks.length - 1)) / (right - left));
  return s("svg", { viewBox: `0 0 ${width} ${height}`, height, role: "img", "aria-label": description },
    up.ticks.map((tick) => [
      s("line", { class: "grid", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      s("text", { x: left - 7, y: y(tick) + 4, "text-anchor": "end" }, up.label(tick)),
    ]),
    across.ticks.map((tick, index) => index % labelEvery === 0 && s("text", { x: x(tick), y: bottom + 16, "text-anchor": "middle" }, across.label(tick))),
    across.title && s("text", { x: width / 2, y: height - 4, "text-anchor": "middle" }, across.title),
    up.title && s("text", { x: 0, y: 11 }, up.title),
    marks(x, y));
}

const points = (pairs) => pairs.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");
const legend = (entries) => h("span", { class: "legend soft small" }, entries.map(([colour, name]) => h("span", { style: `--swatch:var(--${colour})` }, name)));

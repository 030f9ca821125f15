// The frame of every page, and words for numbers. Text from a recording only ever becomes text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const repaints = [];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const replace = (element, ...children) => (element.replaceChildren(), fill(element, {}, children));
const card = (title, controls, ...body) => h("section", { class: "card" }, h("div", { class: "bar" }, h("h2", {}, title), controls), body);
const note = (...text) => h("p", { class: "soft small" }, text);
const faint = (...text) => h("span", { class: "soft small" }, text);
const link = (text, onclick) => h("button", { class: "link", onclick }, text);
const answer = (headline, ...rest) => h("div", { class: "answer" }, h("h1", {}, headline), rest);
const warning = (text) => h("p", { class: "warning" }, text);
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const largest = (values, least = 0) => values.reduce((most, value) => Math.max(most, value), least);

const count = (number) => String(Math.round(number)).replace(/\B(?=(\d{3})+$)/g, ",");
const counted = (number, noun, plural = `${noun}s`) => `${count(number)} ${number === 1 ? noun : plural}`;
const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
const signed = (number, text) => `${number < 0 ? "−" : "+"}${text(Math.abs(number))}`;
const place = (file, line) => (file && line ? `${file}:${line}` : file ?? "");
const shortened = (text, pixels) => (text.length > (pixels - 10) / 6.6 ? `${text.slice(0, Math.floor((pixels - 10) / 6.6) - 1)}…` : text);
const quantities = { time: duration, objects: count, bytes };

function bytes(size) {
  const [unit, name] = [[2 ** 20, "MB"], [1024, "KB"]].find(([unit]) => size >= unit) ?? [];
  return unit ? `${(size / unit).toFixed(1)} ${name}` : `${count(size)} B`;
}

function duration(ns) {
  const [unit, name] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([unit]) => Math.abs(ns) >= unit) ?? [1, "ns"];
  return `${count(ns / unit).length > 3 ? count(ns / unit) : Number((ns / unit).toPrecision(3))} ${name}`;
}

function facts(pairs) {
  return h("dl", { class: "facts" }, pairs.filter(Boolean).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

function showTip(text, x, y) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = `${clamp(x + 14, 0, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${y + 18 + tip.offsetHeight > innerHeight ? y - tip.offsetHeight - 10 : y + 18}px`;
}

// Sizes a canvas for the screen, and returns its pen and its width.
function prepare(canvas, height) {
  const width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px Inter, system-ui, sans-serif", textBaseline: "middle" });
  return [pen, width];
}

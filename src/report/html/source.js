// The application's source, with the cost of each line. It follows the selected method.

const CONTEXT_LINES = 3;

// For each node its own line, and the innermost application line on its path, as places in `lines`. Place 0 is none.
const recordedLines = derived([], () => {
  const [tree, places, lines] = [recorded(), new Map(), [{}]];
  const [own, innermost] = [0, 1].map(() => new Int32Array(tree.parents.length));
  // For each frame of the application, the places of its file's lines.
  const inFile = data.frames.map(([, file, , role]) => role === APPLICATION && (places.get(file) ?? places.set(file, []).get(file)));
  for (let node = 1; node < own.length; node++) {
    const frame = tree.frames[node];
    const number = data.kind === "trace" ? data.frames[frame][2] : tree.lines[node];
    if (inFile[frame] && number > 0) own[node] = inFile[frame][number] ??= lines.push({ file: data.frames[frame][1], number }) - 1;
    innermost[node] = own[node] || innermost[tree.parents[node]];
  }
  return { lines, own, innermost, twins: outerTwins(tree, own, lines.length) };
});

const nodeTotals = derived(SHAPING, () => totalsOf(recorded(), ownSums().weights));

const lineSums = derived(SHAPING, () => {
  const [{ lines, own, innermost, twins }, { weights, queued }, totals] = [recordedLines(), ownSums(), nodeTotals()];
  const sums = { own: new Float64Array(lines.length), total: new Float64Array(lines.length) };
  for (let node = 1; node < own.length; node++) {
    sums.own[innermost[node]] += weights[node] - queued[node];
    if (!twins[node]) sums.total[own[node]] += totals[node];
  }
  return sums;
});

function lineCosts(file) {
  const [{ own, total }, costs] = [lineSums(), []];
  recordedLines().lines.forEach((line, at) => line.file === file && total[at] > 0 && costs.push({ number: line.number, own: own[at], total: total[at] }));
  return costs;
}

// A method's dearest line, or for library code the application line that spends most in it.
function lineToShow(frame) {
  const [, file, number, role] = data.frames[frame] ?? [];
  const [{ lines, innermost }, { frames }, totals] = [recordedLines(), recorded(), nodeTotals()];
  const spent = new Float64Array(lines.length);
  for (let node = 1; node < frames.length; node++) if (frames[node] === frame && innermost[node]) spent[innermost[node]] += totals[node];
  const most = largest(spent);
  return most === 0 && role === APPLICATION ? { file, number } : lines[spent.indexOf(most)];
}

const sourceOf = (file) => (Object.hasOwn(data.sources, file) ? data.sources[file] : {});

// A line with those around it, as far as the recording has them.
function quote(file, number) {
  const text = sourceOf(file);
  const numbers = [-2, -1, 0, 1, 2].map((step) => number + step).filter((each) => text[each] !== undefined);
  const indent = Math.min(...numbers.map((each) => text[each].search(/\S/)).filter((column) => column >= 0));
  const line = (each) => h("div", { class: each === number ? "hot" : undefined }, h("span", {}, each), h("code", {}, text[each].slice(indent)));
  return text[number] !== undefined && h("div", { class: "source code" }, numbers.map(line));
}

function sourceView(file, selected) {
  const costs = new Map(lineCosts(file).map((line) => [line.number, line]));
  const text = sourceOf(file);
  const around = [selected, ...costs.keys()].flatMap((number) => Array.from({ length: 2 * CONTEXT_LINES + 1 }, (_, step) => number + step - CONTEXT_LINES));
  const numbers = [...new Set(around)].filter((number) => costs.has(number) || text[number] !== undefined).sort((a, b) => a - b);
  const most = largest([...costs.values()].map((line) => line.own), 1);
  return numbers.map((number, index) => {
    const { own = 0, total = 0 } = costs.get(number) ?? {};
    const classes = [total > 0 && "hot", numbers[index - 1] < number - 1 && "gap", number === selected && "selected"].filter(Boolean).join(" ");
    const share = (weight) => h("span", { class: "share" }, weight > 0 ? percent(weight, shaped().whole) : "");
    return h("div", { class: classes, style: `--heat:${(30 * own) / most}%` }, share(own), share(total), h("span", {}, number), h("code", {}, text[number]));
  });
}

function sourceCard() {
  const [name, lines] = [h("code", { class: "soft" }), h("div", { class: "source code" })];
  const view = h("div", { id: "source", class: "scroll", tabindex: 0, "aria-label": "Source" }, lines);
  watchLater([...SHAPING, "method"], () => {
    const { file, number } = lineToShow(selectedFrame());
    name.textContent = file ? place(file, number) : "No application code calls this";
    replace(lines, file && sourceView(file, number));
    view.scrollTop = (lines.querySelector(".selected")?.offsetTop ?? 0) - 80;
  });
  const meaning = data.kind === "trace" ? "A trace gives a method's time to its first line." : "Self includes the library code below a line.";
  return card("Source", name, note(`Self, total and line. ${meaning}`), view);
}

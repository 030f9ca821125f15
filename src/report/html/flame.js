// A flame graph with zoom, search and inversion. Only the rows and boxes in view are built or drawn.

const ROW = 20;

// A box stands for some paths of the tree: `members` pairs each with the weight that it brings.
function flameTree(inverted) {
  const { parents, frames, totals, before, whole, wholeBefore } = data.flame;
  const [own, ownBefore] = [totals, before ?? totals].map((values) => {
    const left = Float64Array.from(values);
    parents.forEach((parent, node) => parent >= 0 && (left[parent] -= values[node]));
    return left;
  });
  const below = new Map();
  parents.forEach((parent, node) => below.get(parent)?.push(node) ?? below.set(parent, [node]));

  function nextMembers({ members, parent }) {
    if (!inverted) return (below.get(parent ? members[0][0] : -1) ?? []).map((node) => [node, totals[node], before?.[node]]);
    if (!parent) return parents.map((_, node) => [node, own[node], ownBefore[node]]);
    return members.filter(([node]) => parents[node] >= 0).map(([node, ...weights]) => [parents[node], ...weights]);
  }

  function childrenOf(box) {
    if (box.children) return box.children;
    const boxes = new Map();
    for (const member of nextMembers(box).filter(([, weight, earlier]) => weight > 0 || earlier > 0)) {
      const frame = frames[member[0]];
      if (!boxes.has(frame)) boxes.set(frame, { frame, parent: box, depth: box.depth + 1, weight: 0, before: 0, members: [] });
      const child = boxes.get(frame);
      child.members.push(member);
      child.weight += member[1];
      child.before += member[2] ?? 0;
    }
    return (box.children = [...boxes.values()].sort((a, b) => sizeOf(b) - sizeOf(a)));
  }

  // In a diff, a box is as wide as both runs together, so that code that has gone still shows.
  const sizeOf = (box) => box.weight + (before ? box.before : 0);
  const depths = [];
  parents.forEach((parent) => depths.push(parent < 0 ? 1 : depths[parent] + 1));
  return { root: { depth: 0, weight: whole, before: wholeBefore }, childrenOf, sizeOf, deepest: largest(depths) };
}

function matchedWeight(matches) {
  const { parents, frames, totals } = data.flame;
  const inside = [];
  return parents.reduce((sum, parent, node) => {
    inside[node] = inside[parent] || matches[frames[node]];
    return sum + (inside[node] && !inside[parent] ? totals[node] : 0);
  }, 0);
}

function boxColour(box, light) {
  if (!box.parent) return `hsl(220 6% ${light})`;
  if (data.flame.before) {
    const change = (box.weight - box.before) / (box.weight + box.before);
    return `hsl(${change > 0 ? 6 : 212} ${clamp(Math.abs(change) * 260, 0, 85)}% ${light})`;
  }
  const [name, file, , isApplication] = data.frames[box.frame];
  const shade = [...name.slice(0, 40)].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 997, 0) % 22;
  if (name === "(garbage collection)") return `hsl(345 62% ${light})`;
  return isApplication ? `hsl(${18 + shade} 82% ${light})` : `hsl(${198 + shade} ${file ? 42 : 12}% ${light})`;
}

function describeBox(box) {
  const [name, file, line] = box.parent ? data.frames[box.frame] : ["all"];
  const weight = data.flame.before
    ? `${amount(box.before)} → ${amount(box.weight)} (${signed(box.weight - box.before, amount)})`
    : `${amount(box.weight)} · ${percent(box.weight, data.flame.whole)}`;
  return [name, weight, place(file, line)].filter(Boolean).join("\n");
}

function flameCard({ onSearch, onSelect }) {
  let [tree, matches, drawn] = [flameTree(false), null, []];
  let [zoomed, cursor] = [tree.root, tree.root];
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": "Flame graph. Arrow keys move, Enter zooms in, Escape zooms out." });
  const spacer = h("div", {}, canvas);
  const viewport = h("div", { class: "flame", onscroll: () => paint() }, spacer);
  const [status, found] = [h("p", { id: "flame-status", class: "soft small", "aria-live": "polite" }), h("span", { id: "found", class: "soft small" })];

  function layOut(width, lastRow) {
    const boxes = [];
    for (let box = zoomed.parent; box; box = box.parent) boxes.push({ box, x: 0, width, isAbove: true });
    for (const open = [{ box: zoomed, x: 0, width }]; open.length > 0; ) {
      const placed = open.pop();
      boxes.push(placed);
      let x = placed.x;
      for (const box of placed.box.depth < lastRow ? tree.childrenOf(placed.box) : []) {
        const size = (width * tree.sizeOf(box)) / tree.sizeOf(zoomed);
        if (size < 0.5) break;
        open.push({ box, x, width: size });
        x += size;
      }
    }
    return boxes;
  }

  function paint() {
    const full = (tree.deepest + 1) * ROW;
    spacer.style.height = `${full}px`;
    const height = Math.min(full, 440);
    const [[pen, width], scrolled] = [prepare(canvas, height), viewport.scrollTop];
    const [light, ink, accent] = ["frame-light", "frame-ink", "accent"].map(themed);
    drawn = layOut(width, (scrolled + height) / ROW).filter(({ box }) => (box.depth + 1) * ROW > scrolled);
    for (const { box, x, width: size, isAbove } of drawn) {
      const y = box.depth * ROW - scrolled;
      pen.globalAlpha = isAbove || (matches && !matches[box.frame]) ? 0.4 : 1;
      pen.fillStyle = matches?.[box.frame] ? `hsl(292 75% ${light})` : boxColour(box, light);
      pen.fillRect(x, y, Math.max(size - 1, 0.5), ROW - 1);
      if (box === cursor && document.activeElement === canvas) Object.assign(pen, { strokeStyle: accent, lineWidth: 2 }).strokeRect(x + 1, y + 1, size - 3, ROW - 3);
      if (size < 30) continue;
      const [name, room] = [box.parent ? data.frames[box.frame][0] : "all", Math.floor((size - 10) / 6.6)];
      pen.fillStyle = ink;
      pen.fillText(name.length > room ? `${name.slice(0, room - 1)}…` : name, x + 5, y + ROW / 2, size - 8);
    }
    status.textContent = `${zoomed === tree.root ? "" : "Zoomed. "}${describeBox(cursor).replaceAll("\n", " · ")}`;
  }

  function zoom(box) {
    zoomed = cursor = box;
    reset.disabled = box === tree.root;
    if (box.parent) onSelect?.(box.frame);
    paint();
  }

  function boxAt({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY + viewport.scrollTop) / ROW);
    return drawn.find(({ box, x, width }) => box.depth === depth && offsetX >= x && offsetX < x + width)?.box;
  }

  function onKey(event) {
    const siblings = cursor.parent && cursor !== zoomed ? tree.childrenOf(cursor.parent) : [];
    const next = {
      ArrowUp: () => cursor.parent, ArrowDown: () => tree.childrenOf(cursor)[0], Enter: () => cursor, Escape: () => tree.root,
      ArrowLeft: () => siblings[siblings.indexOf(cursor) - 1], ArrowRight: () => siblings[siblings.indexOf(cursor) + 1],
    }[event.key];
    if (!next) return;
    event.preventDefault();
    cursor = next() ?? cursor;
    viewport.scrollTop = clamp(viewport.scrollTop, (cursor.depth + 1) * ROW - viewport.clientHeight, cursor.depth * ROW);
    if (!event.key.startsWith("Arrow") || cursor.depth < zoomed.depth) zoom(cursor);
    else paint();
  }

  function search({ target }) {
    const text = target.value.toLowerCase();
    matches = text ? data.frames.map(([name, file]) => `${name}\n${place(file)}`.toLowerCase().includes(text)) : null;
    found.textContent = matches ? `${percent(matchedWeight(matches), data.flame.whole)} matched` : "";
    onSearch?.(matches, text);
    paint();
  }

  function invert({ target }) {
    const inverted = target.getAttribute("aria-pressed") === "false";
    target.setAttribute("aria-pressed", inverted);
    tree = flameTree(inverted);
    viewport.scrollTop = 0;
    zoom(tree.root);
  }

  fill(canvas, {
    onkeydown: onKey, onfocus: paint, onblur: paint, onmouseleave: () => showTip(),
    onclick: (event) => boxAt(event) && zoom(boxAt(event)),
    onmousemove: (event) => showTip(boxAt(event) && describeBox(boxAt(event)), event.clientX, event.clientY),
  }, []);
  const reset = h("button", { disabled: "", onclick: () => zoom(tree.root) }, "Reset zoom");
  const input = h("input", { type: "search", placeholder: "Search methods and files", "aria-label": "Search", size: 26, oninput: search });
  const { pruned, prunedUpTo } = data.flame;
  repaints.push(paint);
  return card("Flame graph", [found, input, h("button", { "aria-pressed": false, onclick: invert }, "Invert"), reset], viewport, status,
    pruned > 0 && note(`${counted(pruned, "call path")} of up to ${amount(prunedUpTo)} each are pruned, and count as their callers here. The tables count them all.`));
}

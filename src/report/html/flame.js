// A flame graph with zoom, search and inversion. Only the rows and boxes in view are built or drawn.

const [ROW, FLAME_HEIGHT] = [20, 440];
// A search zooms in until its match has this share of the width.
const NARROWEST_MATCH = 0.04;

function colourByOwner({ frame }, frames) {
  const [name, file, , role] = frames[frame];
  const shade = [...name.slice(0, 40)].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 997, 0) % 22;
  if (name.startsWith("(") || role === ALWAYS_SHOWN) return name === "(garbage collection)" ? "345 62%" : "270 30%";
  return role === APPLICATION ? `${18 + shade} 82%` : `${198 + shade} ${file ? 42 : 12}%`;
}

// `source` gives a tree, its `totals`, its `frames` and perhaps totals from `before`, and is asked again when one of `keys` changes.
// `select` gives the keys that a click on a frame sets. `chosen` is such a key, and a function for the frame that it names.
function flameCard({ title = "Flame graph", source, keys = [], describe, colour = colourByOwner, select = () => ({}), chosen = [], zoomsLeaves = true, remark }) {
  const boxes = derived([...keys, "invert"], () => flameBoxes(source(), state.invert === "1"));
  const matches = derived([...keys, "search"], () => searchMatches(source().frames));
  let [zoomed, cursor, drawn] = [null, null, []];
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": "Flame graph. Arrow keys move, Enter zooms in, Escape zooms out." });
  const spacer = h("div", {}, canvas);
  const viewport = h("div", { class: "flame", onscroll: paint }, spacer);
  const [status, found] = [h("p", { id: "flame-status", class: "soft small", "aria-live": "polite" }), h("span", { id: "found", class: "soft small" })];
  const frameOf = (box) => (box.parent ? source().frames[box.frame] : ["all"]);
  const wordsFor = (box) => [frameOf(box)[0], describe(box), place(...frameOf(box).slice(1, 3))].filter(Boolean);
  const addressOfBox = (box) => pathTo(box).map(({ frame }) => stepTo(frame, source().frames)).join(".");
  const zoom = (box) => update({ zoom: zoomsLeaves || boxes().childrenOf(box).length > 0 ? addressOfBox(box) : state.zoom, ...(box.parent && select(box.frame)) });
  const scrollTo = (box) => (viewport.scrollTop = clamp(viewport.scrollTop, (box.depth + 1) * ROW - viewport.clientHeight, box.depth * ROW));

  function layOut(width, lastRow) {
    const placed = [];
    for (let box = zoomed.parent; box; box = box.parent) placed.push({ box, x: 0, width, isAbove: true });
    for (const open = [{ box: zoomed, x: 0, width }]; open.length > 0; ) {
      placed.push(open.pop());
      let { x } = placed.at(-1);
      for (const box of placed.at(-1).box.depth < lastRow ? boxes().childrenOf(placed.at(-1).box) : []) {
        const size = (width * boxSize(box)) / boxSize(zoomed);
        if (size < 0.5) break;
        open.push({ box, x, width: size });
        x += size;
      }
    }
    return placed;
  }

  function paint() {
    const height = Math.min((boxes().deepest + 1) * ROW, FLAME_HEIGHT);
    const [[pen, width], scrolled, { frames }, matching] = [prepare(canvas, height), viewport.scrollTop, source(), matches()];
    const [[light, ink, accent], chosenFrame] = [["frame-light", "frame-ink", "accent"].map(themed), chosen[1]?.() ?? -1];
    drawn = layOut(width, (scrolled + height) / ROW).filter(({ box }) => (box.depth + 1) * ROW > scrolled);
    for (const { box, x, width: size, isAbove } of drawn) {
      const y = box.depth * ROW - scrolled;
      pen.globalAlpha = isAbove || (matching && !matching[box.frame]) ? 0.4 : 1;
      pen.fillStyle = `hsl(${!box.parent ? "220 6%" : matching?.[box.frame] ? "292 75%" : colour(box, frames)} ${light})`;
      pen.fillRect(x, y, Math.max(size - 1, 0.5), ROW - 1);
      if ((box === cursor && document.activeElement === canvas) || (box.frame === chosenFrame && size > 6)) Object.assign(pen, { strokeStyle: accent, lineWidth: 2 }).strokeRect(x + 1, y + 1, size - 3, ROW - 3);
      if (size >= 30) Object.assign(pen, { fillStyle: ink }).fillText(shortened(frameOf(box)[0], size), x + 5, y + ROW / 2, size - 8);
    }
    status.textContent = `${zoomed.parent ? "Zoomed. " : ""}${wordsFor(cursor).join(" · ")}`;
  }

  // It scrolls past the trunk that all paths share, which in a server is dozens of frames.
  function followZoom() {
    const child = (box, step) => box && boxes().childrenOf(box).find(({ frame }) => stepTo(frame, source().frames) === step);
    zoomed = cursor = (state.zoom?.split(".") ?? []).reduce(child, boxes().root) ?? boxes().root;
    let trunk = zoomed;
    while (!zoomed.parent && boxes().childrenOf(trunk)[0]?.weight > 0.9 * zoomed.weight) [trunk] = boxes().childrenOf(trunk);
    reset.disabled = !zoomed.parent;
    spacer.style.height = `${(boxes().deepest + 1) * ROW}px`;
    const rowsAbove = trunk.depth - viewport.scrollTop / ROW;
    if (!zoomed.parent || rowsAbove < 0 || rowsAbove > 12) viewport.scrollTop = trunk.depth > 12 ? (trunk.depth - 3) * ROW : 0;
    paint();
  }

  const match = () => matches() && bestMatch(source(), boxes(), matches(), zoomed, state.invert === "1");
  const isInView = (box) => (!zoomed.parent || pathTo(box).includes(zoomed)) && boxSize(box) >= NARROWEST_MATCH * boxSize(zoomed);

  function search() {
    update({ search: input.value }, Boolean(state.search));
    const box = match();
    if (!box || isInView(box)) return;
    update({ zoom: addressOfBox([boxes().root, ...pathTo(box)].find((around) => boxSize(box) >= NARROWEST_MATCH * boxSize(around))) }, true);
    showMatch();
  }

  function showMatch() {
    const box = match();
    if (box && isInView(box)) {
      cursor = box;
      scrollTo({ depth: box.depth + 3 });
      scrollTo(box);
    }
    paint();
  }

  function boxAt({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY + viewport.scrollTop) / ROW);
    return drawn.find(({ box, x, width }) => box.depth === depth && offsetX >= x && offsetX < x + width)?.box;
  }

  function onKey(event) {
    const siblings = cursor.parent && cursor !== zoomed ? boxes().childrenOf(cursor.parent) : [];
    const next = {
      ArrowUp: () => cursor.parent, ArrowDown: () => boxes().childrenOf(cursor)[0], Enter: () => cursor, Escape: () => boxes().root,
      ArrowLeft: () => siblings[siblings.indexOf(cursor) - 1], ArrowRight: () => siblings[siblings.indexOf(cursor) + 1],
    }[event.key];
    if (!next || !isPlainKey(event)) return;
    event.preventDefault();
    cursor = next() ?? cursor;
    scrollTo(cursor);
    if (!event.key.startsWith("Arrow") || cursor.depth < zoomed.depth) zoom(cursor);
    paint();
  }

  fill(canvas, {
    onkeydown: onKey, onfocus: paint, onblur: paint, onmouseleave: () => showTip(),
    onclick: (event) => boxAt(event) && zoom(boxAt(event)),
    onmousemove: (event) => showTip(boxAt(event) && wordsFor(boxAt(event)).join("\n"), event.clientX, event.clientY),
  }, []);
  const reset = h("button", { id: "reset", onclick: () => zoom(boxes().root) }, "Reset zoom");
  const input = h("input", { type: "search", placeholder: "Search names and files", "aria-label": "Search", size: 22, oninput: search });
  watch([...keys, "invert", "zoom"], followZoom);
  watch([...keys, "search"], () => {
    input.value = state.search ?? "";
    found.textContent = matches() ? describeMatches(source(), matches()) : "";
    showMatch();
  });
  if (chosen[0]) watch([chosen[0]], paint);
  repaints.push(paint);
  return card(title, [found, input, switchButton("invert", "Invert"), reset], viewport, status, remark && note(remark));
}

// Each thread's state over time, with the collector's pauses. Drag, or use + and -, to zoom.

function timelineCard() {
  const { lanes, pauses, start, slot, omitted } = data.timeline;
  if (lanes.length === 0) return null;
  const states = data.kind === "trace" ? [["running", "Making calls"]]
    : [["running", "Running"], ["gc", "GC"], ["gvl", "Waiting for the GVL"], ["lock", "Lock or queue"], ["wait", "Outside wait"], ["idle", "Idle"]];
  const [LABELS, LANE, slots] = [170, 20, lanes[0].slots.length];
  const severalProcesses = lanes.some((lane) => lane.pid !== lanes[0].pid);
  const names = [...lanes.map(({ name, pid }) => (severalProcesses ? `${pid} ${name}` : name)), ...(pauses.length > 0 ? ["GC pauses"] : [])];
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": "Thread timeline. Plus and minus zoom, and the arrow keys move." });
  let [from, span, dragged] = [0, slots, null];
  const slotAt = (x) => from + (span * clamp(x - LABELS, 0, Infinity)) / (canvas.clientWidth - LABELS);

  function paint() {
    const [pen, width] = prepare(canvas, (names.length + 1) * LANE);
    const [colours, size] = [states.map(([name]) => themed(name)), (width - LABELS) / span];
    const xOf = (time) => LABELS + ((time - start) / slot - from) * size;
    lanes.forEach((lane, row) => {
      for (const { 0: run, index } of lane.slots.slice(from, from + span).matchAll(/(\d)\1*/g)) {
        pen.fillStyle = colours[run[0]];
        pen.fillRect(LABELS + index * size, row * LANE, Math.max(run.length * size, 0.4), LANE - 4);
      }
    });
    pen.fillStyle = themed("gc");
    for (const [at, length, isMajor] of pauses.filter(([at]) => xOf(at) >= LABELS)) {
      pen.fillRect(xOf(at), lanes.length * LANE + (isMajor ? 0 : 6), Math.max((length / slot) * size, 1), isMajor ? LANE - 4 : LANE - 10);
    }
    pen.fillStyle = themed("soft");
    names.forEach((name, row) => pen.fillText(name.length > 25 ? `${name.slice(0, 24)}…` : name, 0, row * LANE + 8, LABELS - 8));
    for (const time of ticks(start + from * slot, start + (from + span) * slot, 8)) {
      if (xOf(time) >= LABELS && xOf(time) < width - 40) pen.fillText(`| ${Number((time / 1e9).toPrecision(6))} s`, xOf(time), names.length * LANE + 10);
    }
  }

  function show(newFrom, newSpan) {
    span = Math.round(clamp(newSpan, 20, slots));
    from = Math.round(clamp(newFrom, 0, slots - span));
    paint();
  }

  function hover({ offsetX, offsetY, clientX, clientY }) {
    const [row, at] = [Math.floor(offsetY / LANE), Math.floor(slotAt(offsetX))];
    const state = states[lanes[row]?.slots[at]]?.[1];
    showTip(state && `${names[row]}\n${state} at ${duration(start + at * slot)}`, clientX, clientY);
  }

  function onKey(event) {
    const view = { "+": [from + span / 4, span / 2], "-": [from - span / 2, span * 2], Escape: [0, slots],
      ArrowLeft: [from - span / 4, span], ArrowRight: [from + span / 4, span] }[event.key];
    if (view) event.preventDefault(), show(...view);
  }

  fill(canvas, {
    onmousemove: hover, onmouseleave: () => showTip(), onkeydown: onKey, onmousedown: ({ offsetX }) => (dragged = offsetX),
    onmouseup: ({ offsetX }) => {
      const [first, last] = [dragged ?? offsetX, offsetX].sort((a, b) => a - b);
      if (last - first > 4) show(slotAt(first), slotAt(last) - slotAt(first));
    },
  }, []);
  repaints.push(paint);
  const legend = h("span", { class: "legend soft small" }, states.map(([name, label]) => h("span", { style: `--swatch:var(--${name})` }, label)));
  return card("Threads", [legend, h("button", { onclick: () => show(0, slots) }, "Whole run")], h("div", { class: "scroll" }, canvas),
    omitted > 0 && note(`The ${count(omitted)} least busy threads are left out.`));
}

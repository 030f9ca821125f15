// Each thread's states over the range in force, and all of their time in GC. Drag, or use the keys, to choose a range.

const [LANE, MOST_LANES] = [20, 60];
// Below this width a lane's name stands above it, where it has room.
const NARROW_TIMELINE = 600;

// Calls `each` with the thread, state, start and end of all that passes the filters. Idle is the last state.
function eachSpan(each) {
  const [{ thread, tags, type, at, weight }, passes, mayFail] = [recorded().rows, admitted(), isFiltered()];
  for (const [own, from, to] of data.stretches) if (passes.threads[own]) each(own, RUNNING, from, to + 1);
  for (let row = 0; isSampled && row < at.length; row++) {
    if (type[row] === OBJECTS || (mayFail && !(passes.threads[thread[row]] && passes.tags[tags[row]] && passes.types[type[row]]))) continue;
    // Neighbours of one state are drawn as one.
    const from = at[row] - weight[row];
    while (type[row + 1] === type[row] && thread[row + 1] === thread[row] && tags[row + 1] === tags[row] && at[row + 1] - weight[row + 1] === at[row]) row++;
    each(thread[row], Math.min(type[row], STATES.length), from, at[row]);
  }
}

const timelineLanes = derived(["thread", "process", "tag", "state"], () => {
  const work = new Float64Array(data.threads.length);
  let [start, end, hasGc] = [Infinity, 0, false];
  eachSpan((thread, type, from, to) => {
    hasGc ||= type === GC;
    work[thread] += type < STATES.length ? to - from : 0.001;
    start = Math.min(start, from);
    end = Math.max(end, to);
  });
  const seen = [...work.keys()].filter((thread) => work[thread] > 0).sort((a, b) => work[b] - work[a]);
  return { lanes: seen.slice(0, MOST_LANES), omitted: seen.length - MOST_LANES, start: clamp(start, 0, end), end, hasGc };
});

// For each lane and column of pixels, the time in each of `kinds` states. One more lane has every thread's time in GC.
function binnedSpans(lanes, kinds, [start, end], columns) {
  const [bins, laneOf, scale] = [new Float32Array((lanes.length + 1) * columns * kinds), new Int32Array(data.threads.length).fill(-1), columns / (end - start)];
  lanes.forEach((thread, lane) => (laneOf[thread] = lane));
  eachSpan((thread, type, from, to) => {
    const left = Math.max((from - start) * scale, 0);
    const right = Math.min((to - start) * scale, columns);
    for (let column = Math.floor(left); column < right; column++) {
      const part = Math.min(right, column + 1) - Math.max(left, column);
      if (laneOf[thread] >= 0) bins[(laneOf[thread] * columns + column) * kinds + type] += part;
      if (type === GC) bins[(lanes.length * columns + column) * kinds + type] += part;
    }
  });
  return bins;
}

// The threads of a pool differ at the end of their names.
const endOf = (name, pixels) => [...shortened([...name].reverse().join(""), pixels)].reverse().join("");

function timelineCard() {
  const states = data.kind === "trace" ? [["running", "Making calls"]] : [...STATES, ["idle", "Idle"]];
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": "Thread timeline. Plus and minus zoom, the arrow keys move, and Escape shows all." });
  const [selection, remark] = [h("div", { class: "selection", hidden: "" }), note()];
  const labels = () => (canvas.clientWidth < NARROW_TIMELINE ? 0 : 170);
  const pitch = () => (labels() ? LANE : 2 * LANE - 2);
  const shown = () => [state.from ? timeRange()[0] : timelineLanes().start, state.to ? timeRange()[1] : timelineLanes().end];
  const timeAt = (x) => shown()[0] + (shown()[1] - shown()[0]) * clamp((x - labels()) / (canvas.clientWidth - labels()), 0, 1);
  const nameOf = (thread) => (data.processes > 1 ? `${data.threads[thread][1]} ${data.threads[thread][0]}` : data.threads[thread][0]);
  let dragged = null;

  function paintLanes(pen, lanes, columns) {
    const [bins, left] = [binnedSpans(lanes, states.length, shown(), columns), labels()];
    const [filled, step] = [new Float32Array((lanes.length + 1) * columns), pitch()];
    states.forEach(([name], type) => {
      pen.fillStyle = themed(name);
      for (let bin = 0; bin < filled.length; bin++) {
        const height = Math.min(bins[bin * states.length + type] * (LANE - 4), LANE - 4 - filled[bin]);
        if (height < 0.05) continue;
        filled[bin] += height;
        pen.fillRect(left + (bin % columns), (Math.floor(bin / columns) + 1) * step - 4 - filled[bin], 1, height);
      }
    });
  }

  function paint() {
    const [{ lanes, omitted, hasGc }, [start, end], left] = [timelineLanes(), shown(), labels()];
    const names = [...lanes.map(nameOf), ...(hasGc ? ["GC, in any thread"] : [])];
    const [pen, width] = prepare(canvas, names.length * pitch() + LANE);
    const xOf = (time) => left + (width - left) * clamp((time - start) / (end - start), 0, 1);
    remark.textContent = [
      omitted > 0 && `The ${count(omitted)} least busy threads are left out.`,
      data.kind === "trace" && (state.from || state.to) && `A trace's range goes by steps of ${duration(data.slice)}: this is from ${start / 1e9} s to ${end / 1e9} s.`,
    ].filter(Boolean).join(" ");
    if (!(end > start)) return;
    paintLanes(pen, lanes, width - left);
    pen.fillStyle = themed("soft");
    names.forEach((name, row) => pen.fillText(endOf(name, left || width), 0, row * pitch() + 8, (left || width) - 8));
    for (const time of ticks(start, end, width / 140).filter((time) => time >= start && xOf(time) < width - 40)) {
      pen.fillText(`| ${Number((time / 1e9).toPrecision(6))} s`, xOf(time), names.length * pitch() + 10);
    }
  }

  function choose(from, to) {
    const seconds = (time) => Number((time / 1e9).toFixed(6));
    update({ from: from > timelineLanes().start ? seconds(from) : undefined, to: to < timelineLanes().end ? seconds(to) : undefined });
  }

  function onKey(event) {
    const [[from, to], { start, end }] = [shown(), timelineLanes()];
    const quarter = (to - from) / 4;
    const [back, on] = [clamp(from - start, 0, quarter), clamp(end - to, 0, quarter)];
    const moves = { "+": [quarter, -quarter], "-": [-2 * quarter, 2 * quarter], ArrowLeft: [-back, -back], ArrowRight: [on, on], Escape: [-Infinity, Infinity] }[event.key];
    if (!moves || !isPlainKey(event)) return;
    event.preventDefault();
    choose(from + moves[0], to + moves[1]);
  }

  const draggedTo = ({ clientX }) => [dragged, clientX - canvas.getBoundingClientRect().left].map((x) => clamp(x, labels(), canvas.clientWidth)).sort((a, b) => a - b);
  fill(canvas, {
    onkeydown: onKey,
    onpointerdown: ({ offsetX, pointerId }) => {
      dragged = offsetX;
      canvas.setPointerCapture(pointerId);
    },
    onpointermove: (event) => {
      const [left, right] = draggedTo(event);
      Object.assign(Object.assign(selection, { hidden: dragged === null }).style, { left: `${left}px`, width: `${right - left}px` });
    },
    onpointerup: (event) => dragged !== null && draggedTo(event)[1] - draggedTo(event)[0] > 3 && choose(...draggedTo(event).map(timeAt)),
    onlostpointercapture: () => ([dragged, selection.hidden] = [null, true]),
  }, []);
  repaints.push(paint);
  watchLater([...FILTERS], paint);
  return card("Threads", [legend(states), h("button", { onclick: () => choose(-Infinity, Infinity) }, "Whole run")], h("div", { class: "scroll" }, h("div", { class: "timeline" }, canvas, selection)), remark);
}

// Each thread's states over the range in force, with the collector's pauses. Drag, or use the keys, to choose a range.

const [LANE, MOST_LANES] = [20, 60];

// Calls `each` with the thread, state, start and end of all that passes the filters. Idle is the last state.
function eachSpan(each) {
  const [{ rows }, { threads, tags, types }] = [recorded(), admitted()];
  for (const [thread, from, to] of data.stretches) if (threads[thread]) each(thread, 0, from, to + 1);
  for (let row = 0; data.kind === "sample" && row < rows.at.length; row++) {
    const type = rows.type[row];
    if (type === OBJECTS || !threads[rows.thread[row]] || !tags[rows.tags[row]] || !types[type]) continue;
    each(rows.thread[row], Math.min(type, STATES.length), rows.at[row] - rows.weight[row], rows.at[row]);
  }
}

const timelineLanes = derived(["thread", "process", "tag", "state"], () => {
  const work = new Float64Array(data.threads.length);
  let [start, end] = [Infinity, 0];
  eachSpan((thread, type, from, to) => {
    work[thread] += type < STATES.length ? to - from : 0.001;
    start = Math.min(start, from);
    end = Math.max(end, to);
  });
  const seen = [...work.keys()].filter((thread) => work[thread] > 0).sort((a, b) => work[b] - work[a]);
  return { lanes: seen.slice(0, MOST_LANES), omitted: seen.length - MOST_LANES, start: clamp(start, 0, end), end };
});

// For each lane and column of pixels, the time in each of `kinds` states.
function binnedSpans(lanes, kinds, [start, end], columns) {
  const [bins, laneOf, scale] = [new Float32Array(lanes.length * columns * kinds), new Int32Array(data.threads.length).fill(-1), columns / (end - start)];
  lanes.forEach((thread, lane) => (laneOf[thread] = lane));
  eachSpan((thread, type, from, to) => {
    const left = Math.max((from - start) * scale, 0);
    const right = Math.min((to - start) * scale, columns);
    for (let column = Math.floor(left); laneOf[thread] >= 0 && column < right; column++) {
      bins[(laneOf[thread] * columns + column) * kinds + type] += Math.min(right, column + 1) - Math.max(left, column);
    }
  });
  return bins;
}

function timelineCard() {
  const states = data.kind === "trace" ? [["running", "Making calls"]] : [...STATES, ["idle", "Idle"]];
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": "Thread timeline. Plus and minus zoom, the arrow keys move, and Escape shows all." });
  const [selection, remark] = [h("div", { class: "selection", hidden: "" }), note()];
  const labels = () => Math.round(Math.min(170, canvas.clientWidth / 4));
  const shown = () => [state.from ? timeRange()[0] : timelineLanes().start, state.to ? timeRange()[1] : timelineLanes().end];
  const timeAt = (x) => shown()[0] + (shown()[1] - shown()[0]) * clamp((x - labels()) / (canvas.clientWidth - labels()), 0, 1);
  const nameOf = (thread) => (data.processes > 1 ? data.threads[thread].toReversed().join(" ") : data.threads[thread][0]);
  let dragged = null;

  function paintLanes(pen, lanes, columns) {
    const [bins, left] = [binnedSpans(lanes, states.length, shown(), columns), labels()];
    const filled = new Float32Array(lanes.length * columns);
    states.forEach(([name], type) => {
      pen.fillStyle = themed(name);
      for (let bin = 0; bin < filled.length; bin++) {
        const height = Math.min(bins[bin * states.length + type] * (LANE - 4), LANE - 4 - filled[bin]);
        if (height < 0.05) continue;
        filled[bin] += height;
        pen.fillRect(left + (bin % columns), Math.floor(bin / columns) * LANE + LANE - 4 - filled[bin], 1, height);
      }
    });
  }

  function paint() {
    const [{ lanes, omitted }, [start, end], left] = [timelineLanes(), shown(), labels()];
    const pauses = data.pauses.filter(([at, length, , pid]) => at + length >= start && at <= end && (!state.process || String(pid) === state.process));
    const names = [...lanes.map(nameOf), ...(data.pauses.length > 0 ? ["GC pauses"] : [])];
    const [pen, width] = prepare(canvas, (names.length + 1) * LANE);
    const xOf = (time) => left + (width - left) * clamp((time - start) / (end - start), 0, 1);
    remark.textContent = [
      omitted > 0 && `The ${count(omitted)} least busy threads are left out.`,
      data.kind === "trace" && (state.from || state.to) && `A trace's page holds only totals. For this range's figures, make the report with --from ${start / 1e9} --to ${end / 1e9}.`,
    ].filter(Boolean).join(" ");
    if (!(end > start)) return;
    paintLanes(pen, lanes, width - left);
    pen.fillStyle = themed("gc");
    for (const [at, length, isMajor] of pauses) pen.fillRect(Math.min(xOf(at), width - 1), lanes.length * LANE + (isMajor ? 0 : 6), Math.max(xOf(at + length) - xOf(at), 1), isMajor ? LANE - 4 : LANE - 10);
    pen.fillStyle = themed("soft");
    names.forEach((name, row) => pen.fillText(shortened(name, left), 0, row * LANE + 8, left - 8));
    for (const time of ticks(start, end, width / 140).filter((time) => time >= start && xOf(time) < width - 40)) {
      pen.fillText(`| ${Number((time / 1e9).toPrecision(6))} s`, xOf(time), names.length * LANE + 10);
    }
  }

  function choose(from, to) {
    const seconds = (time) => Number((time / 1e9).toFixed(6));
    update({ from: from > timelineLanes().start ? seconds(from) : undefined, to: to < timelineLanes().end ? seconds(to) : undefined });
  }

  function onKey(event) {
    const [from, to] = shown();
    const quarters = { "+": [1, -1], "-": [-2, 2], ArrowLeft: [-1, -1], ArrowRight: [1, 1], Escape: [-Infinity, Infinity] }[event.key];
    if (!quarters) return;
    event.preventDefault();
    choose(from + (quarters[0] * (to - from)) / 4, to + (quarters[1] * (to - from)) / 4);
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
  watch(FILTERS, paint);
  const legend = h("span", { class: "legend soft small" }, states.map(([name, label]) => h("span", { style: `--swatch:var(--${name})` }, label)));
  return card("Threads", [legend, h("button", { onclick: () => choose(-Infinity, Infinity) }, "Whole run")], h("div", { class: "scroll" }, h("div", { class: "timeline" }, canvas, selection)), remark);
}

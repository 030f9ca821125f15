// The rows of a recording, and their sums under the filters in force.

const STATES = data.states ?? [];
const [RUNNING, GC, GVL] = ["running", "gc", "gvl"].map((name) => STATES.findIndex(([key]) => key === name));
// A row's type is OBJECTS, or else a state, plus IDLE if it is set aside.
const [OBJECTS, IDLE] = [STATES.length, STATES.length + 1];
const isSampled = data.kind === "sample" || data.kind === "causal";
const [APPLICATION, ALWAYS_SHOWN] = [1, 2];
const FILTERS = ["thread", "process", "tag", "state", "from", "to"];
const SHAPING = [...FILTERS, "request", "weight", "idle", "fold"];

// As `columns.rs` packs it.
function unpack([length, text], Type = Float64Array, start = 0) {
  const [packed, numbers] = [Uint8Array.fromBase64?.(text) ?? bytesOf(atob(text)), new Type(start + length)];
  for (let index = start, at = 0, last = 0, isRun = false; at < packed.length; ) {
    let byte = packed[at++];
    const isNegative = byte & 1;
    let size = (byte & 127) >> 1;
    for (let scale = 64; byte > 127; scale *= 128) size += ((byte = packed[at++]) & 127) * scale;
    if (!isRun) numbers[index++] = last += isNegative ? -size - 1 : size;
    else if (last === 0) index += size;
    else for (; size > 0; size--) numbers[index++] = last;
    isRun = !isRun && size === 0 && !isNegative;
  }
  return numbers;
}

function bytesOf(text) {
  const codes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) codes[at] = text.charCodeAt(at);
  return codes;
}

// When each row ended, in place of the gap before it.
function endsOf({ gap, type, weight }) {
  for (let row = 0, at = 0; row < gap.length; row++) gap[row] = at += gap[row] + (isSampled && type[row] !== OBJECTS ? weight[row] : 0);
  return gap;
}

const recorded = derived([], () => {
  const [parents, frames, lines] = ["up", "frame", "line"].map((name) => unpack(data.nodes[name], Int32Array, 1));
  const rows = Object.fromEntries(Object.entries(data.rows).map(([name, column]) => [name, unpack(column, ["gap", "weight", "cpu", "count"].includes(name) ? Float64Array : Int32Array)]));
  for (let node = 1; node < parents.length; node++) parents[node] = node - parents[node];
  return { ...linkedTree(parents, frames), lines, rows: { ...rows, at: endsOf(rows) } };
});

// The tree by method. Folded, it starts at the application, and library frames count as their callers.
const methodTree = derived(["fold"], () => {
  const { parents, frames } = recorded();
  const [builder, folds, roles] = [treeBuilder(parents.length), state.fold === "1", Uint8Array.from(data.frames, (frame) => frame[3])];
  const [ids, groups, isUnderApplication, isFolded] = [Int32Array, Int32Array, Uint8Array, Uint8Array].map((Type) => new Type(parents.length));
  for (let node = 1; node < parents.length; node++) {
    const parent = parents[node];
    const role = roles[frames[node]];
    isUnderApplication[node] = isUnderApplication[parent] || role === APPLICATION;
    isFolded[node] = folds && isUnderApplication[parent] && role !== APPLICATION && role !== ALWAYS_SHOWN;
    const isRoot = folds && isUnderApplication[node] && !isUnderApplication[parent];
    ids[node] = isFolded[node] ? ids[parent] : builder.child(isRoot ? groups[parent] : ids[parent], frames[node]);
    groups[node] = data.isGrouped && parent === 0 ? ids[node] : groups[parent];
  }
  const tree = builder.finish();
  return { ...tree, ids, isFolded, twins: outerTwins(tree, tree.frames, data.frames.length) };
});

const amount = (weight) => quantities[state.weight === "allocations" ? "objects" : data.kind === "memory" ? "bytes" : "time"](weight);
const isFiltered = () => FILTERS.some((key) => state[key]);
// A trace has totals for slices of time, so its range takes in the whole of each slice that it touches.
function timeRange() {
  const [from, to, step] = [Math.round((Number(state.from) || 0) * 1e9), Math.round((Number(state.to) || Infinity) * 1e9), data.slice ?? 1];
  return [Math.floor(from / step) * step, Math.ceil(to / step) * step];
}

// Which threads, sets of tags and types of row pass.
const admitted = derived(FILTERS, () => ({
  threads: data.threads.map(([name, pid]) => (!state.thread || name === state.thread) && (!state.process || String(pid) === state.process)),
  tags: data.tags.map((tags) => !state.tag || tags.includes(state.tag)),
  types: Array.from({ length: 2 * IDLE }, (_, type) => !state.state || STATES[type === OBJECTS ? RUNNING : type % IDLE]?.[0] === state.state),
}));

// How much of a row is in the request with these stints, as `narrowing.rs` has it.
function partInStints(stints, thread, type, at, whole) {
  const stint = stints.find(([own, began, ended]) => own === thread && at > began && at - whole < ended);
  const part = stint && Math.min(at, stint[2]) - Math.max(at - whole, stint[1]);
  return stint && (type === RUNNING || type === GC || type === OBJECTS ? at <= stint[2] : 2 * part >= whole) ? part : -1;
}

// The time of a row that lies in the range, or in the request that is open. It is negative if none does.
function partShown(stints, from, to, thread, type, at, whole) {
  if (data.slice) return at >= from && at < to ? whole : -1;
  return stints ? partInStints(stints, thread, type, at, whole) : whole - Math.max(at - to, 0) - Math.max(from - Math.max(at - whole, 0), 0);
}

// For each recorded node, the sums of its own rows. A row that an end of the range cuts counts in part.
const ownSums = derived([...FILTERS, "request", "weight", "idle"], () => {
  const [weights, queued, cpus, calls] = [0, 1, 2, 3].map(() => new Float64Array(recorded().parents.length));
  const sums = { weights, queued, cpus, calls, idle: 0, byTags: new Float64Array(data.tags.length), sites: data.sites.map((site) => ({ ...site, count: 0, bytes: 0 })) };
  const [[from, to], stints] = [timeRange(), data.request === null && shownRequest()?.stints];
  if (state.weight !== "allocations") sums.idle = addTimes(sums, recorded().rows, admitted(), stints, from, to);
  if (data.sites.length > 0) addObjects(sums, recorded().rows, admitted(), stints, from, to);
  return { ...sums, sites: sums.sites.filter((site) => site.count + site.bytes > 0) };
});

// Returns the idle time that it set aside.
function addTimes({ weights, queued, cpus, calls }, { node, thread, tags, type, at, weight, cpu, count }, passes, stints, from, to) {
  const [weighsCpu, keepsIdle, isCut] = [state.weight === "cpu", state.idle === "1" || state.weight === "cpu", Boolean(stints) || from > 0 || to < Infinity];
  const [mayFail, countsCalls] = [isFiltered(), data.kind === "trace"];
  let idle = 0;
  for (let row = 0; row < node.length; row++) {
    if (type[row] === OBJECTS || (mayFail && !(passes.threads[thread[row]] && passes.tags[tags[row]] && passes.types[type[row]]))) continue;
    const time = isCut ? partShown(stints, from, to, thread[row], type[row], at[row], weight[row]) : weight[row];
    if (time < 0) continue;
    if (type[row] >= IDLE && !keepsIdle) {
      idle += time;
      continue;
    }
    const busy = time === weight[row] ? cpu[row] : Math.trunc((cpu[row] * time) / weight[row]);
    weights[node[row]] += weighsCpu ? busy : time;
    if (type[row] % IDLE === GVL) queued[node[row]] += weighsCpu ? busy : time;
    cpus[node[row]] += busy;
    if (countsCalls) calls[node[row]] += count[row];
  }
  return idle;
}

function addObjects({ weights, byTags, sites }, { node, thread, tags, type, at, weight, count, site }, passes, stints, from, to) {
  const measure = state.weight === "allocations" ? count : weight;
  for (let row = 0; row < node.length; row++) {
    if (type[row] !== OBJECTS || !passes.threads[thread[row]] || !passes.tags[tags[row]] || !passes.types[OBJECTS]) continue;
    if (at[row] < from || at[row] >= to || (stints && partInStints(stints, thread[row], OBJECTS, at[row], 0) < 0)) continue;
    sites[site[row]].count += count[row];
    sites[site[row]].bytes += weight[row];
    weights[node[row]] += measure[row];
    byTags[tags[row]] += measure[row];
  }
}

// For each of `size` places, the sum of the values that have it as theirs.
function sumsBy(places, values, size, isLeftOut) {
  const sums = new Float64Array(size);
  for (let at = 1; at < places.length; at++) if (!isLeftOut?.[at]) sums[places[at]] += values[at];
  return sums;
}

// What every panel shows.
const shaped = derived(SHAPING, () => {
  const [tree, sums] = [methodTree(), ownSums()];
  const byPath = (values, isLeftOut) => sumsBy(tree.ids, values, tree.parents.length, isLeftOut);
  const byFrame = (values, isLeftOut) => sumsBy(tree.frames, values, data.frames.length, isLeftOut);
  const [own, calls] = [byPath(sums.weights), byPath(sums.calls, tree.isFolded)];
  const totals = totalsOf(tree, own);
  const [owns, inAll, cpus, counts] = [byFrame(own), byFrame(totals, tree.twins), byFrame(byPath(sums.cpus)), byFrame(calls)];
  const seen = [...owns.keys()].filter((frame) => inAll[frame] > 0 || counts[frame] > 0).sort((a, b) => owns[b] - owns[a]);
  const methods = seen.map((frame) => ({ frame, own: owns[frame], total: inAll[frame], cpu: cpus[frame], calls: counts[frame] }));
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  return { tree, totals, calls, whole: totals[0], methods, cpu: sum(cpus), callCount: sum(counts), idle: sums.idle };
});

// A method's callers add up to its total, and so do its callees with its own time: only its innermost call counts.
function neighboursOf(frame) {
  const { tree: { parents, frames, twins, first, next }, totals, calls } = shaped();
  const sides = [new Map(), new Map()];
  function add(side, node, weight, times) {
    const [earlier, earlierTimes] = sides[side].get(frames[node]) ?? [0, 0];
    if (node > 0) sides[side].set(frames[node], [earlier + weight, earlierTimes + times]);
  }
  for (let node = 1; node < parents.length; node++) {
    if (frames[node] !== frame || !(totals[node] || calls[node])) continue;
    add(0, parents[node], totals[node], calls[node]);
    for (let child = first[node]; child; child = next[child]) add(1, child, totals[child], calls[child]);
    if (!twins[node]) continue;
    let below = node;
    while (parents[below] !== twins[node]) below = parents[below];
    add(0, parents[twins[node]], -totals[node], 0);
    add(1, below, -totals[node], 0);
  }
  return sides.map((side) => [...side].filter(([, [weight, times]]) => weight > 0 || (data.kind === "trace" && times > 0)).sort((a, b) => b[1][0] - a[1][0]));
}

// The boxes of a flame graph, built as they are asked for, and the search among them.

// A box stands for some nodes of the tree: `members` pairs each with the weights that it brings, now and before.
function flameBoxes({ tree: { parents, frames, first, next, depths }, totals, before }, isInverted) {
  const weigh = (node) => [node, totals[node], before?.[node] ?? 0];

  function below(node) {
    const children = [];
    for (let child = first[node]; child; child = next[child]) if (totals[child] || before?.[child]) children.push(weigh(child));
    return children;
  }

  function leaves() {
    const [own, ownBefore, members] = [totals.slice(), (before ?? totals).slice(), []];
    for (let node = 1; node < parents.length; node++) {
      own[parents[node]] -= totals[node];
      ownBefore[parents[node]] -= (before ?? totals)[node];
    }
    own.forEach((weight, node) => node > 0 && (weight > 0 || ownBefore[node] > 0) && members.push([node, weight, before ? ownBefore[node] : 0]));
    return members;
  }

  function nextMembers({ members, parent }) {
    if (!isInverted) return below(members[0][0]);
    return parent ? members.filter(([node]) => parents[node] > 0).map(([node, ...weights]) => [parents[node], ...weights]) : leaves();
  }

  function childrenOf(box) {
    if (box.children) return box.children;
    const boxes = new Map();
    for (const member of nextMembers(box)) {
      const frame = frames[member[0]];
      if (!boxes.has(frame)) boxes.set(frame, { frame, parent: box, depth: box.depth + 1, weight: 0, before: 0, members: [] });
      const child = boxes.get(frame);
      child.members.push(member);
      child.weight += member[1];
      child.before += member[2];
    }
    return (box.children = [...boxes.values()].sort((a, b) => boxSize(b) - boxSize(a)));
  }

  const deepest = depths.reduce((most, depth, node) => (depth > most && (totals[node] || before?.[node]) ? depth : most), 0);
  return { root: { depth: 0, weight: totals[0], before: before?.[0] ?? 0, members: [weigh(0)] }, childrenOf, deepest };
}

// In a diff, a box is as wide as both runs together, so that code that has gone still shows.
const boxSize = (box) => box.weight + box.before;
const searchMatches = (frames) => state.search && frames.map(([name, file]) => `${name}\n${file ?? ""}`.toLowerCase().includes(state.search.toLowerCase()));

function describeMatches({ tree: { parents, frames }, totals }, matches) {
  const [isInside, found] = [new Uint8Array(parents.length), new Set()];
  let weight = 0;
  for (let node = 1; node < parents.length; node++) {
    isInside[node] = isInside[parents[node]] || matches[frames[node]];
    if (matches[frames[node]] && totals[node]) found.add(frames[node]);
    if (isInside[node] && !isInside[parents[node]]) weight += totals[node];
  }
  return `${count(found.size)} found, with ${percent(weight, totals[0])} of the whole`;
}

function pathTo(box) {
  const path = [];
  for (; box.parent; box = box.parent) path.push(box);
  return path.reverse();
}

// A path can have hundreds of steps, so an address has only a digest of each frame's name.
function stepTo(frame, frames) {
  const digest = [...frameKeys(frames)[frame]].reduce((hash, letter) => Math.imul(hash ^ letter.codePointAt(0), 0x01000193), 0x811c9dc5);
  return (digest >>> 2).toString(36);
}

// The box of the largest match, under `within` if there is one there.
function bestMatch({ tree: { parents, frames }, totals, before }, { root, childrenOf }, matches, within, isInverted) {
  const size = (node) => totals[node] + (before?.[node] ?? 0);
  const isWithin = new Uint8Array(parents.length);
  isWithin[isInverted ? 0 : within.members[0][0]] = 1;
  let best = 0;
  for (let node = 1; node < parents.length; node++) {
    isWithin[node] ||= isWithin[parents[node]];
    if (matches[frames[node]] && size(node) > 0 && (!best || (isWithin[node] - isWithin[best] || size(node) - size(best)) > 0)) best = node;
  }
  if (!best) return null;
  const follow = (nodes) => nodes.reduce((box, node) => box && childrenOf(box).find(({ frame }) => frame === frames[node]), root);
  const upFrom = (node, end) => {
    const nodes = [];
    for (; node !== end; node = parents[node]) nodes.push(node);
    return nodes;
  };
  if (!isInverted) return follow(upFrom(best, 0).reverse());
  // Inverted, it lies below the path of its own that has most time in its last frame.
  const [isUnder, own] = [new Uint8Array(parents.length), Float64Array.from(parents, (_, node) => size(node))];
  for (let node = best; node < parents.length; node++) {
    isUnder[node] = node === best || isUnder[parents[node]];
    own[parents[node]] -= size(node);
  }
  return follow(upFrom(own.reduce((most, weight, node) => (isUnder[node] && weight > own[most] ? node : most), best), parents[best]));
}

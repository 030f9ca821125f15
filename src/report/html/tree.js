// Call trees as typed arrays. Node 0 is the root, and a parent comes before its children.

function linkedTree(parents, frames) {
  const [first, next, depths] = [0, 1, 2].map(() => new Int32Array(parents.length));
  for (let node = parents.length - 1; node > 0; node--) {
    next[node] = first[parents[node]];
    first[parents[node]] = node;
  }
  for (let node = 1; node < parents.length; node++) depths[node] = depths[parents[node]] + 1;
  return { parents, frames, first, next, depths };
}

// Adds each node's own weight to its ancestors.
function totalsOf({ parents }, own) {
  const totals = own.slice();
  for (let node = parents.length - 1; node > 0; node--) totals[parents[node]] += totals[node];
  return totals;
}

// For each node, its nearest ancestor with the same key, or 0. Recursion counts once by these.
function outerTwins({ parents, first, next }, keys, keyCount) {
  const [twins, open] = [new Int32Array(parents.length), new Int32Array(keyCount)];
  for (let node = first[0]; node > 0; ) {
    twins[node] = open[keys[node]];
    open[keys[node]] = node;
    if (first[node]) node = first[node];
    else {
      for (; node > 0 && !next[node]; node = parents[node]) open[keys[node]] = twins[node];
      open[keys[node]] = twins[node];
      node = next[node];
    }
  }
  return twins;
}

// Numbers each new pair of a parent and a frame. A Map would take a second for a million.
function treeBuilder(most) {
  const [parents, frames, slots] = [new Int32Array(most), new Int32Array(most), new Int32Array(2 ** Math.ceil(Math.log2(2 * most)))];
  let size = 1;
  function child(parent, frame) {
    for (let slot = (Math.imul(parent, 0x9e3779b1) ^ Math.imul(frame, 0x85ebca6b)) >>> 4; ; slot++) {
      const node = slots[slot & (slots.length - 1)];
      if (node && (parents[node] !== parent || frames[node] !== frame)) continue;
      if (node) return node;
      parents[size] = parent;
      frames[size] = frame;
      return (slots[slot & (slots.length - 1)] = size++);
    }
  }
  return { child, finish: () => linkedTree(parents.slice(0, size), frames.slice(0, size)) };
}

// The page of a diff.

const diffAmount = (weight) => quantities[data.quantity](weight);
const coloured = (row, isWorse, text) => h("span", { class: row.within_noise ? "soft" : isWorse ? "bad" : "good" }, text);

// A throughput is told as users tell it, where more is better.
function sidesOf(row) {
  const sides = [row.before_ns, row.after_ns].map((weight) => (row.is_rate ? 1e9 / weight : weight));
  const change = sides[0] === 0 && sides[1] > 0 ? "new" : signed(sides[1] - sides[0], (size) => percent(size, sides[0]));
  return [...sides.map((side) => (row.is_rate ? `${side.toFixed(1)}/s` : diffAmount(side))), coloured(row, row.after_ns > row.before_ns, change)];
}

function diffSentence(row) {
  const [before, after, change] = sidesOf(row);
  return row.name ? [`${row.name}: ${before} before and ${after} after, `, change, row.within_noise ? ", which is within the noise." : "."] : "The recordings have no progress point in common.";
}

function diffFlame() {
  const { parents, frames, before, after, prunedUpTo } = data.paths;
  const source = derived([], () => ({ tree: linkedTree(parents, frames), totals: after, before, frames: data.frames }));
  return flameCard({
    source, describe: (box) => `${diffAmount(box.before)} → ${diffAmount(box.weight)} (${signed(box.weight - box.before, diffAmount)})`,
    colour: (box) => `${box.weight > box.before ? 6 : 212} ${clamp((260 * Math.abs(box.weight - box.before)) / boxSize(box), 0, 85)}%`,
    remark: `Red grew and blue shrank. A box is as wide as both runs together.${prunedUpTo > 0 ? ` Paths of up to ${diffAmount(prunedUpTo)} count as their callers here.` : ""}`,
  });
}

function changesTable(id, changes) {
  const hasTotals = ["trace", "sample"].includes(data.of) && !data.each;
  const size = (row, before, after) => coloured(row, row[after] > row[before], signed(row[after] - row[before], diffAmount));
  const change = (title, before, after) => ({ title, value: (row) => Math.abs(row[after] - row[before]), show: (_, row) => size(row, before, after) });
  const side = (title, key, index) => ({ title, value: (row) => row[key], show: (_, row) => sidesOf(row)[index] });
  const files = new Map(data.frames.map(([name, file]) => [name, file]));
  const fileOf = (row) => row.file ?? files.get(row.name) ?? "";
  const rows = () => changes.filter((row) => `${row.name}\n${fileOf(row)}`.toLowerCase().includes(state.search?.toLowerCase() ?? ""));
  return sortableTable({ id, rows, keys: ["search"], columns: [
    data.of !== "causal" && change(["trace", "sample"].includes(data.of) ? "Self" : "Change", "before_ns", "after_ns"),
    { ...side("Percent", "after_ns", 2), value: (row) => Math.abs(Math.log(row.after_ns / row.before_ns)) || 0 },
    side("Before", "before_ns", 0), side("After", "after_ns", 1), hasTotals && change("With callees", "before_total_ns", "after_total_ns"),
    { title: "Name", value: (row) => row.name, show: (name, row) => [name, " ", !name.includes(fileOf(row)) && faint(fileOf(row))], text: true },
  ].filter(Boolean) });
}

function diffPage() {
  const [clear, noisy] = [false, true].map((isNoise) => data.changes.filter((row) => row.within_noise === isNoise));
  const scale = data.each && `${data.each.name}, less its queueing for the GVL`;
  return [
    answer(diffSentence(data.each ?? data.whole), data.each && note(`The graph and the tables are ${data.each.name.toLowerCase()} too. The totals depend on each recording's length. `, diffSentence(data.whole))),
    data.paths.parents.length > 1 && diffFlame(),
    card("Changes", scale && note(scale), clear.length > 0 ? changesTable("changes", clear) : note("Nothing changed by more than the noise.")),
    noisy.length > 0 && card("Within the noise", note("Two recordings of the same program could differ by this much"), changesTable("noise", noisy)),
  ];
}

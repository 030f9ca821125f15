// The bar that shapes a trace, sample or memory page, and names the filters in force.

const MOST_CHOICES = 500;

function choiceOf(key, label, values) {
  const choices = [...new Set(values)].sort().slice(0, MOST_CHOICES).map((value) => [value, value]);
  return choices.length > (key === "tag" ? 0 : 1) && picker(key, label, [["", `Any ${label}`], ...choices]);
}

function secondsField(key, label) {
  const input = h("input", { id: key, type: "number", min: 0, step: "any", placeholder: label, "aria-label": `${label}, in seconds`, onchange: () => update({ [key]: input.value }) });
  watch([key], () => (input.value = state[key] ?? ""));
  return input;
}

function shapeControls() {
  Object.assign(defaults, { fold: data.initial.fold ? "1" : "0", idle: data.initial.idle ? "1" : "0", weight: data.initial.weight });
  const measures = isSampled ? [["wall", "Wall time"], ["cpu", "CPU time"]] : [["wall", "Bytes"]];
  if (data.sites.length > 0 || data.initial.weight === "allocations") measures.push(["allocations", "Objects"]);
  const measure = closedPicker("weight", "Measure", measures);
  return [measures.length > 1 && measure, switchButton("fold", "Fold gem code")];
}

function filterBar() {
  for (const key of ["from", "to"]) accepts.set(key, (value) => !data.memory && Number(value) >= 0 && Number.isFinite(Number(value)));
  const threads = data.threads.filter(([, , hasRows]) => hasRows);
  const states = closedPicker("state", "State", [["", "Any state"], ...(isSampled ? STATES : [])]);
  const inForce = h("span", { id: "in-force", class: "bar" });
  const chip = (key) => h("button", { class: "chip", "aria-label": `Remove the filter ${key} ${state[key]}`, onclick: () => update({ [key]: undefined }) }, `${key} ${state[key]} ✕`);
  watch(FILTERS, () => replace(inForce, FILTERS.filter((key) => state[key]).map(chip)));
  return h("section", { class: "card bar filters", "aria-label": "Filters" },
    shapeControls(), isSampled && switchButton("idle", "Count idle time"),
    choiceOf("tag", "route or tag", data.tags.flat()), choiceOf("thread", "thread", threads.map(([name]) => name)),
    choiceOf("process", "process", threads.map(([, pid]) => String(pid))),
    isSampled && states, !data.memory && [secondsField("from", "From"), secondsField("to", "To")], inForce);
}

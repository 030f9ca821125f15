// The one state that every panel draws from. It lives in the address, so Back and Reload keep the view.

const MANY_ROWS = 200_000;
const state = {};
const defaults = {};
// For a key, whether a value makes sense. An address can come from another recording, or from a typing slip.
const accepts = new Map();
const watchers = [];

// Calls `draw` once the page stands, and whenever one of these keys changes.
const watch = (keys, draw) => watchers.push({ keys, draw });
// The same, for a panel that a large recording makes slow: it lets the others show first.
function watchLater(keys, draw) {
  const isLarge = data.rows?.node[0] > MANY_ROWS;
  watch(keys, isLarge ? () => requestAnimationFrame(() => setTimeout(() => watchers.some((it) => it.keys === keys) && draw())) : draw);
}

const addressOf = (keys) => `#${new URLSearchParams(keys)}`;
const isPlainKey = (event) => !(event.altKey || event.ctrlKey || event.metaKey);

function readAddress() {
  const given = [...new URLSearchParams(location.hash.slice(1))].filter(([key, value]) => accepts.get(key)?.(value) ?? true);
  for (const key of Object.keys(state)) delete state[key];
  Object.assign(state, defaults, Object.fromEntries(given));
}

function followAddress() {
  readAddress();
  if (changeView()) readAddress();
  for (const watcher of watchers) {
    const seen = JSON.stringify(watcher.keys.map((key) => state[key]));
    if (seen === watcher.seen) continue;
    watcher.seen = seen;
    watcher.draw();
  }
}

// `undefined` resets a key. Typing replaces the last entry of the history, so that Back skips the letters.
function update(changes, isSmallStep = false) {
  const entries = Object.entries({ ...state, ...changes }).filter(([key, value]) => value !== undefined && String(value) !== (defaults[key] ?? ""));
  const hash = addressOf(entries);
  if (hash !== (location.hash || "#")) history[isSmallStep ? "replaceState" : "pushState"](null, "", hash);
  followAddress();
}

// A result that is worked out again only when one of these keys has changed.
function derived(keys, work) {
  let [seen, result] = [];
  return () => {
    const now = JSON.stringify(keys.map((key) => state[key]));
    if (now !== seen) [seen, result] = [now, work()];
    return result;
  };
}

function switchButton(key, label) {
  const button = h("button", { id: key, onclick: () => update({ [key]: state[key] === "1" ? "0" : "1", zoom: undefined }) }, label);
  defaults[key] ??= "0";
  watch([key], () => button.setAttribute("aria-pressed", state[key] === "1"));
  return button;
}

// `choices` are pairs of a value and its words. `others` are the keys that a new choice resets.
function picker(key, label, choices, others = {}) {
  const select = h("select", { id: key, "aria-label": label, onchange: () => update({ ...others, [key]: select.value }) }, choices.map(([value, words]) => h("option", { value }, words)));
  watch([key], () => (select.value = state[key] ?? ""));
  return select;
}

// One that takes no other value from the address.
function closedPicker(key, label, choices, others) {
  accepts.set(key, (given) => choices.some(([value]) => value === given));
  return picker(key, label, choices, others);
}

const knownKeys = new WeakMap();

// What an address calls each frame. A number would mean other code in another recording.
function frameKeys(frames) {
  if (!knownKeys.has(frames)) {
    const [keys, uses] = [frames.map(([name, file]) => (file ? `${name} ${file}` : name)), new Map()];
    for (const key of keys) uses.set(key, (uses.get(key) ?? 0) + 1);
    knownKeys.set(frames, keys.map((key, frame) => (uses.get(key) > 1 ? place(key, frames[frame][2]) : key)));
  }
  return knownKeys.get(frames);
}

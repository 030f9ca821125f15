// The one state that every panel draws from. It lives in the address, so Back and Reload keep the view.

const state = {};
const defaults = {};
const watchers = [];

// Calls `draw` once the page stands, and whenever one of these keys changes.
const watch = (keys, draw) => watchers.push({ keys, draw });

function followAddress() {
  for (const key of Object.keys(state)) delete state[key];
  Object.assign(state, defaults, Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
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
  const hash = `#${new URLSearchParams(entries)}`;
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

// `choices` are pairs of a value and its words.
function picker(key, label, choices) {
  const select = h("select", { id: key, "aria-label": label, onchange: () => update({ [key]: select.value }) }, choices.map(([value, words]) => h("option", { value }, words)));
  watch([key], () => (select.value = state[key] ?? ""));
  return select;
}

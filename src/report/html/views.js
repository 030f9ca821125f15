// The views that a page has, its header and its theme.

const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// Each has its key, its title and the function that builds it. A page opens on the first.
const views = derived([], () => {
  const only = { gc: gcPage, diff: diffPage, plan: planPage, watch: livePage }[data.kind] ?? (data.request && requestPage);
  if (only) return [["", "", only]];
  const boot = data.boot && ["boot", "Boot", bootPage];
  const requests = !data.memory && data.per_request.length > 0 && ["requests", capitalised(data.per_request[0].of), requestsPage];
  const all = [
    data.asksForRequests && requests, data.points ? ["gains", "What would pay", causalPage] : boot, data.suite && ["suite", "Suite", suitePage], boot,
    ["time", "Where the time goes", profilePage], requests,
  ];
  return [...new Set(all.filter(Boolean))];
});

const builtView = {};

// Builds the view that the address asks for, unless it stands already.
function changeView() {
  const request = !data.request && shownRequest();
  const [key, , build] = request ? ["requests", "", requestPage] : (views().find(([own]) => own === state.view) ?? views()[0]);
  if (builtView.build === build && builtView.request === request) return false;
  Object.assign(builtView, { build, request });
  watchers.length = repaints.length = 0;
  showTip();
  const tab = ([view, title]) => h("a", { href: addressOf({ view }), "aria-current": view === key ? "page" : undefined }, title);
  const [first, ...rest] = build();
  replace(document.querySelector("main"), views().length > 1 && h("nav", {}, views().map(tab)), data.isLive && h("nav", {}, h("a", { href: "./" }, "← All requests")),
    first, data.warnings.map(warning), data.flags.length > 0 && h("p", { id: "flags", class: "soft" }, "Narrowed by ", h("code", {}, data.flags.join(" "))), rest);
  scrollTo(0, 0);
  return true;
}

// A sandboxed page has no storage, and follows the system again when it is reloaded.
function savedTheme(theme) {
  try {
    if (theme) localStorage.setItem("corkscrews-theme", theme);
    return localStorage.getItem("corkscrews-theme");
  } catch {
    return theme;
  }
}

function showPage() {
  const [root, system] = [document.documentElement, matchMedia("(prefers-color-scheme: dark)")];
  const repaint = () => repaints.forEach((paint) => paint());
  const toggle = h("button", { id: "theme", onclick: () => setTheme(savedTheme(root.dataset.theme === "dark" ? "light" : "dark")) });
  function setTheme(theme) {
    root.dataset.theme = theme ?? (system.matches ? "dark" : "light");
    toggle.textContent = root.dataset.theme === "dark" ? "Light" : "Dark";
    repaint();
  }
  document.title = `${data.request ? shownRequest().figures.name : data.kind} · ${data.command}`;
  replace(document.querySelector("header"), h("span", { class: "brand" }, "Corkscrews"), h("code", {}, data.command), data.yjit && faint(`YJIT ${data.yjit}`), toggle);
  setTheme(savedTheme());
  followAddress();
  addEventListener("popstate", followAddress);
  system.addEventListener("change", () => setTheme(savedTheme()));
  addEventListener("resize", repaint);
}

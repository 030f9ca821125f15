// The list of `corkscrews watch`, which asks its server for the requests that have ended since it last asked.

const [POLL_MS, MOST_FAILURES, MOST_LIVE_ROWS] = [250, 3, 1000];

function livePage() {
  const [body, headline, remark] = [h("tbody"), h("h1", {}, "Waiting for a request."), h("p", { class: "soft" }, "Load a page of your application, and it is listed here.")];
  const headings = ["ID", "Time", "Against the one before", "Queries", "Status"].map((title) => h("th", {}, title));
  const list = card("Newest first", null, h("table", { id: "live" }, h("thead", {}, h("tr", {}, headings[0], h("th", { class: "text" }, "Route or job"), headings.slice(1))), body));
  const lastOfRoute = new Map();
  let lastId = 0;

  function add(request) {
    const { id, name, duration_ns: time, queries } = request;
    const before = lastOfRoute.get(name) ?? request;
    const cell = (title, ...content) => h("td", { "data-title": title }, content);
    body.prepend(h("tr", {}, cell("ID", id), h("td", { class: "text" }, h("a", { href: id }, name)), cell("Time", duration(time)), cell("Change", changeBetween(before.duration_ns, time, duration)),
      cell("Queries", queries !== before.queries && ["(", changeBetween(before.queries, queries, count), ") "], count(queries)), cell("Status", outcomeOf(request))));
    body.children[MOST_LIVE_ROWS]?.remove();
    lastOfRoute.set(name, request);
    lastId = id;
    replace(headline, h("a", { href: id }, name), ` took ${duration(time)}, with ${counted(queries, "query", "queries")}.`);
    remark.textContent = "Open one to see its waterfall and its fixes. A time here includes any loading of code.";
    list.hidden = false;
  }

  async function poll(failures = 0) {
    const requests = await fetch(`after-${lastId}`).then((response) => response.json()).catch(() => null);
    requests?.forEach(add);
    if (requests || failures < MOST_FAILURES) return setTimeout(poll, POLL_MS, requests ? 0 : failures + 1);
    headline.textContent = "The recording has ended.";
    replace(remark, "To open one of these, run ", h("code", {}, "corkscrews report --request ID --html request.html"), " on the file that it left.");
    for (const anchor of body.querySelectorAll("a")) anchor.replaceWith(anchor.textContent);
  }

  list.hidden = true;
  poll();
  return [h("div", { class: "answer", "aria-live": "polite" }, headline, remark), list];
}

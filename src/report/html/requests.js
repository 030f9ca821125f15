// Requests, jobs or examples: their means by route, and the slowest of them.

const singular = (kind) => kind.slice(0, -1);
const canOpen = (id) => data.singles.some(({ figures }) => figures.id === id);
const requestLink = (id, text) => (canOpen(id) ? h("a", { href: addressOf({ request: id }) }, text) : text);
const outcomeOf = ({ status, failed }) => h("span", { class: failed ? "bad" : "soft" }, status ?? (failed && "failed"));

function meansCard() {
  const tagOf = ({ name }) => data.tags.flat().find((tag) => ["route", "job", "example"].some((key) => tag === `${key}=${name}`));
  const route = (name, row) => (tagOf(row) ? h("a", { href: addressOf({ view: "time", tag: tagOf(row) }) }, name) : name);
  const sampled = [["GVL wait", "gvl_ns", duration], ["CPU", "cpu_ns", duration], ["GC", "gc_ns", duration], ["Queries", "queries", (mean) => mean.toFixed(1)], ["Objects", "objects", count]];
  const figures = [["Count", "count", count], data.per_request.some((row) => row.failed > 0) && ["Failed", "failed", count], ["Time", "time_ns", duration], ...(isSampled ? sampled : [])];
  return card(`For each ${singular(data.per_request[0].of)}`, note(`Means of whole ${data.per_request[0].of}`), sortableTable({ id: "units", rows: () => data.per_request, columns: [
    ...figures.filter(Boolean).map((figure) => figureColumn(...figure)), { title: "Route or job", value: (row) => row.name ?? `(all ${row.of})`, show: route, text: true },
  ] }));
}

function slowestCard() {
  const rows = data.slowest_requests;
  const others = isSampled && rows.some(({ id }) => !canOpen(id)) && note("Open any other with ", h("code", {}, "corkscrews report --request ID --html FILE"));
  return card("The slowest", others, sortableTable({ id: "slowest", rows: () => rows, order: -2, columns: [
    figureColumn("ID", "id", String), { ...figureColumn("Time", "duration_ns", duration), whole: () => rows[0].duration_ns }, figureColumn("Began at", "start_ns", duration), figureColumn("Queries", "queries", count),
    { title: "Name", value: (row) => row.name, show: (name, row) => [requestLink(row.id, name), " ", outcomeOf(row)], text: true },
  ] }));
}

function requestsPage() {
  const [[slowest], [all]] = [data.slowest_requests, data.per_request];
  const route = ([id, [headline, parts]]) => h("div", { class: "item" }, h("h3", {}, headline), h("p", {}, parts, " ", requestLink(id, `Open ${id}`)));
  return [
    answer([`The slowest ${singular(slowest.of)} took ${duration(slowest.duration_ns)}: `, requestLink(slowest.id, slowest.name), "."],
      facts([[capitalised(all.of), count(all.count + all.failed)], all.failed > 0 && ["Failed", count(all.failed)], ["Mean", duration(all.time_ns)]])),
    meansCard(), data.slow_routes.length > 0 && card("What the slow ones do that the usual ones don't", null, data.slow_routes.map(route)), slowestCard(),
  ];
}

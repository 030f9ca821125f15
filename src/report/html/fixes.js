// Changes that can be named, and repeated queries, for a whole recording or for one request.

const REPLAYED = "Replayed: the recorded threads were simulated again, with that change made. In brackets is the 95% interval.";

const codeLines = (lines, kind = "") => lines.length > 0 && h("div", { class: `source code ${kind}` }, lines.map((line) => h("div", {}, h("code", {}, line))));

function fixesCard(fixes, together) {
  const item = (fix, index) => h("div", { class: "item fix" },
    h("h3", {}, `${index + 1}. ${fix.action}: `, h("span", { class: "good" }, fix.outcome)),
    h("p", {}, fix.file && [h("code", {}, place(fix.file, fix.line)), ": "], `${fix.reason}.`),
    quote(fix.file, fix.line), codeLines(fix.sketch, "sketch"), fix.notes.map((text) => note(text)));
  return fill(card("Fixes", note(REPLAYED), fixes.map(item), together && h("h3", { class: "item" }, together)), { id: "fixes" }, []);
}

// `times` says how often, and where.
const repeatedQuery = ({ name, file, line }, times) => h("div", { class: "item" }, h("h3", {}, times), h("p", { class: "code" }, name), quote(file, line));

// Draws /explain as a waterfall.

const flatten = (steps, depth = 0) => steps.flatMap((step) => [{ ...step, depth }, ...flatten(step.children ?? [], depth + 1)]);

// clientHeaders reads "Name: value" lines. The prefix keeps them apart from the admin port's own.
function clientHeaders(text) {
  return text.split("\n").filter((line) => line.trim()).map((line) => {
    const [, name, value] = line.match(/^\s*([\w-]+)\s*:(.*)$/) ?? [];
    if (!name) throw new Error("Write each header as Name: value, on a line of its own.");
    return [`Explain-${name}`, value.trim()];
  });
}

function stepLabel(step) {
  const notes = [
    step.problem && el("p", "note bad", step.problem),
    step.unkept && el("p", "note warn", `not kept: ${step.unkept}`),
    ...(step.unmatched ?? []).map((path) => el("p", "note warn", `matched nothing: ${path}`)),
    step.last_event_ms !== undefined && el("p", "note accent", `last event ${duration(step.last_event_ms)} ago`),
  ].filter(Boolean);
  const place = el("span", "mono", `${step.upstream}:${step.path}`);
  return styled(el("div", "", place, " ", el("span", "quiet", step.field), ...notes), { "--depth": step.depth });
}

function drawWaterfall(explanation) {
  const steps = flatten(explanation.fetches), whole = explanation.took_ms;
  const bar = (step) => styled(el("span", `bar ${step.outcome}`), { left: share(step.start_ms, whole), width: share(step.took_ms, whole) });
  const facts = [
    explanation.endpoint, bytes(explanation.bytes), duration(whole),
    `${counted(steps.length, "document")}, ${count(steps.filter((step) => step.outcome === "hit").length)} from the cache`,
    explanation.cached && "clients get a kept page",
    explanation.partial && `partial: ${count(explanation.partial)} failed`,
    explanation.problem,
  ].filter(Boolean);
  show("verdict", pill(explanation.problem ? "bad" : explanation.partial ? "warn" : "good", String(explanation.status)), ` ${facts.join(" · ")}`);
  show("waterfall", table(steps, "Nothing was fetched.", [
    ["Document", "step", stepLabel],
    ["Outcome", "", (step) => pill(step.outcome, step.status && step.status !== 200 ? `${step.outcome} ${step.status}` : step.outcome)],
    ["Age", "number quiet", (step) => ["hit", "stale"].includes(step.outcome) ? duration(step.age_ms) : ""],
    ["Took", "number quiet", (step) => step.outcome === "hit" ? "" : duration(step.took_ms)],
    [el("div", "axis", ...[0, whole / 2, whole].map((ms) => el("span", "", duration(ms)))), "timeline", (step) => el("div", "track", bar(step))],
  ]));
}

byId("explain").addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = event.target.querySelector("button");
  button.disabled = true;
  try {
    const query = new URLSearchParams({ url: byId("url").value.trim() });
    drawWaterfall(await ask(`explain?${query}`, { headers: clientHeaders(byId("headers").value), patience: 60000 }));
  } catch (error) {
    show("verdict", pill("bad", "Not explained"), ` ${error.message}`);
    show("waterfall");
  } finally {
    button.disabled = false;
  }
});

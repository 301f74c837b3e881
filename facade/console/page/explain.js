// Draws /explain as a waterfall.

// keptHeaders go with each explanation. Any may be a credential, so only their names are shown.
const keptHeaders = new Map();

// takeHeaders moves the field's "Name: value" lines into keptHeaders.
function takeHeaders() {
  const field = byId("headers");
  const lines = field.value.split("\n").filter((line) => line.trim()).map((line) => line.match(/^\s*([\w-]+)\s*:([\t -~\xa0-\xff]*)$/));
  if (lines.includes(null)) throw new Trouble("", "Write each header as Name: value in Latin-1, on a line of its own.");
  for (const [, name, value] of lines) keptHeaders.set(name.toLowerCase(), { name, value: value.trim() });
  field.value = "";
  drawKeptHeaders();
}

function drawKeptHeaders() {
  byId("kept-headers").replaceChildren(...Array.from(keptHeaders, ([key, { name }]) => {
    const onclick = () => {
      keptHeaders.delete(key);
      drawKeptHeaders();
      byId("url").focus();
    };
    return Object.assign(el("button", "pill plain", `${name}: •••• ✕`), { type: "button", ariaLabel: `Stop sending ${name}`, onclick });
  }));
}

const flatten = (steps, depth = 0) => steps.flatMap((step) => [{ ...step, depth }, ...flatten(step.children ?? [], depth + 1)]);
const place = (step) => !step.upstream ? "(computed)" : `${step.method ? `${step.method} ` : ""}${step.upstream}:${step.sent ?? step.path}`;

// markSharedCalls marks each element of a batch that came in the same call as an earlier row.
function markSharedCalls(steps) {
  const calls = new Set();
  for (const step of steps.filter((step) => step.sent)) {
    step.shared = calls.has(place(step));
    calls.add(place(step));
  }
}

function stepLabel(step) {
  const stale = step.outcome === "stale";
  const notes = [
    step.problem && note(stale ? "warn" : "bad", stale ? `stale because ${step.problem}` : step.problem),
    step.unkept && note("warn", `not kept: ${step.unkept}`),
    ...(step.unmatched ?? []).map((path) => note("warn", `matched nothing: ${path}`)),
    step.last_event_ms !== undefined && note("accent", `last event ${duration(step.last_event_ms)} ago`),
  ].filter(Boolean);
  const what = step.shared ? el("span", "", "in the same call") : el("span", "mono", place(step));
  const role = [step.field, step.element && `element ${step.element}`].filter(Boolean).join(", ");
  return styled(el("div", "", what, " ", el("span", "quiet", role), ...notes), { "--depth": step.depth });
}

function reveal(index) {
  const box = byId("waterfall"), row = box.querySelector("tbody").rows[index];
  box.querySelector(".marked")?.classList.remove("marked");
  row.classList.add("marked");
  box.scrollTop = row.offsetTop - box.clientHeight / 2;
}

// drawHighlights names the rows that matter most, since they may lie far down the box.
function drawHighlights(steps) {
  const slowest = steps.filter((step) => step.outcome !== "hit" && !step.shared).toSorted((a, b) => b.took_ms - a.took_ms)[0];
  const [failed, stale] = ["failed", "stale"].map((outcome) => steps.find((step) => step.outcome === outcome));
  const highlights = [
    failed && [failed, "bad", `First failure: ${place(failed)}`],
    stale && [stale, "warn", `First stale: ${place(stale)}`],
    slowest && [slowest, "accent", `Slowest: ${place(slowest)}, ${duration(slowest.took_ms)}`],
  ].filter(Boolean);
  const button = ([step, tone, label]) => Object.assign(el("button", `pill ${tone}`, label), { onclick: () => reveal(steps.indexOf(step)) });
  byId("highlights").replaceChildren(...highlights.map(button));
}

function drawWaterfall(explanation) {
  const steps = flatten(explanation.fetches), whole = explanation.took_ms;
  markSharedCalls(steps);
  const having = (outcome) => steps.filter((step) => step.outcome === outcome).length;
  const bar = (step) => styled(el("span", `bar ${step.outcome}`), { left: share(step.start_ms, whole), width: share(step.took_ms, whole) });
  const facts = [
    explanation.endpoint, bytes(explanation.bytes), duration(whole),
    `${counted(steps.length, "document")}, ${count(having("hit"))} from the cache`,
    explanation.cached && "clients get a kept page",
    explanation.partial && `partial: ${count(explanation.partial)} failed`,
    having("stale") && `${count(having("stale"))} stale`,
    explanation.problem,
  ].filter(Boolean);
  const tone = explanation.problem ? "bad" : explanation.partial || having("stale") ? "warn" : "good";
  show("verdict", pill(tone, String(explanation.status)), ` ${facts.join(" · ")}`);
  show("waterfall", table(steps, "Nothing was fetched.", [
    ["Document", "step", stepLabel],
    ["Outcome", "", (step) => pill(step.outcome, step.status && step.status !== 200 ? `${step.outcome} ${step.status}` : step.outcome)],
    ["Age", "number quiet minor", (step) => ["hit", "stale"].includes(step.outcome) ? duration(step.age_ms) : ""],
    ["Took", "number quiet", (step) => step.outcome === "hit" ? "" : duration(step.took_ms)],
    [el("div", "axis", ...[0, whole / 2, whole].map((ms) => el("span", "", duration(ms)))), "timeline minor", (step) => el("div", "track", bar(step))],
  ]));
  drawHighlights(steps);
  show("notes", ...(explanation.notes ?? []).map((text) => note("warn", text)));
}

// The form is marked busy, since a disabled button would lose the focus.
byId("explain").addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target, url = byId("url");
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  show("verdict", "Building the page…");
  for (const id of ["highlights", "waterfall", "notes"]) show(id);
  try {
    url.value = url.value.trim().replace(/^(\w+:\/\/)[^/?#]*@/, "$1"); // a password is of no use here
    takeHeaders();
    // The prefix keeps them apart from the admin port's own.
    const headers = Array.from(keptHeaders.values(), ({ name, value }) => [`Explain-${name}`, value]);
    drawWaterfall(await ask(`explain?${new URLSearchParams({ url: url.value })}`, { headers, patience: 60000 }));
  } catch (trouble) {
    show("verdict", pill("bad", "Not explained"), ` ${trouble.message}`);
  } finally {
    form.ariaBusy = "false";
  }
});

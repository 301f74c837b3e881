// Draws /status, once a second. The server judges health, so every tab shows the same.

const pollEvery = 1000, historyLength = 60;
const pageTones = { hit: "hit", rebuilt: "revalidated", miss: "miss", partial: "warn", stale: "stale" };
const rates = [];
let previous;

const requestsIn = (outcomes) => sum(Object.values(outcomes));
const pagesIn = (outcomes) => sum(Object.keys(pageTones).map((name) => outcomes[name]));
const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
const segment = (tone, part, whole) => styled(el("span", tone), { width: share(part, whole) });

// A hit is a page for which no upstream was asked.
function hitRate(outcomes) {
  const pages = pagesIn(outcomes);
  return pages ? `${Math.floor(1000 * (outcomes.hit + outcomes.rebuilt) / pages) / 10}%` : "–";
}

function drawHitRate(endpoints) {
  const total = Object.fromEntries(Object.keys(pageTones).map((name) => [name, sum(endpoints.map(([, outcomes]) => outcomes[name]))]));
  const seen = Object.entries(total).filter(([, n]) => n > 0);
  show("hit-rate", hitRate(total), el("small", "", " since start"));
  show("outcomes", ...seen.map(([name, n]) => segment(pageTones[name], n, pagesIn(total))));
  show("hit-note", seen.map(([name, n]) => `${count(n)} ${name}`).join(" · ") || "No page has been served yet.");
}

function drawRate(status) {
  const now = { started: status.started, at: status.uptime_seconds, requests: sum(Object.values(status.requests).map(requestsIn)) };
  if (previous?.started === now.started) rates.push((now.requests - previous.requests) / (now.at - previous.at));
  else rates.length = 0;
  rates.splice(0, rates.length - historyLength);
  previous = now;
  show("rate", rates.length ? count(rates.at(-1)) : "–", el("small", "", " a second"));
  show("history", ...rates.map((rate) => styled(el("span", ""), { height: share(rate, Math.max(...rates)) })));
  show("rate-note", `${counted(status.listeners, "live listener")} · ${count(status.waiting)} waiting`);
}

function drawMemory({ size, used, entries, dropped }) {
  show("memory", ...(size ? [bytes(used), el("small", "", ` of ${bytes(size)}`)] : ["Off"]));
  show("memory-meter", segment("accent", used, size));
  show("memory-note", `${counted(entries, "entry", "entries")} · ${count(dropped)} pushed out`);
}

function drawLease({ lease, upstreams }) {
  if (!lease.kafka) {
    show("lease", "Local");
    show("lease-meter");
    show("lease-note", "No Kafka: events come by POST /events.");
    return;
  }
  const notified = upstreams.filter((u) => u.notified), held = notified.filter((u) => u.lease).length;
  const [tone, label] = lease.held ? ["good", "Held"] : held ? ["warn", `${held} of ${notified.length}`] : ["bad", "Lost"];
  const age = `${duration(1000 * lease.age_seconds)} of ${duration(1000 * lease.max_lag_seconds)}`;
  show("lease", el("span", `figure ${tone}`, label), el("small", "", tone === "warn" ? " upstreams" : ` ${age}`));
  show("lease-meter", segment(tone, lease.age_seconds, lease.max_lag_seconds));
  show("lease-note", `${counted(lease.lag, "record")} behind · ${counted(lease.partitions, "partition")} · ${counted(lease.gaps, "gap")}`);
}

const stateTones = { ok: "good", queueing: "warn", unsteady: "warn", failing: "bad", "breaker open": "bad" };

function upstreamLabel(u) {
  const failure = u.last_failure;
  return el("div", "", el("span", "mono", u.name),
    failure ? note(stateTones[u.state] === "bad" ? "bad" : "plain", `last failure ${duration(1000 * failure.age_seconds)} ago: ${failure.problem}`) : "");
}

function drawUpstreams(upstreams) {
  show("upstreams", table(upstreams, "", [
    ["Name", "long", upstreamLabel],
    ["State", "", (u) => pill(stateTones[u.state] ?? "plain", u.state)],
    ["Lease", "", (u) => !u.notified ? "–" : u.lease ? "held" : pill("bad", "lost")],
    ["Latency", "number", (u) => u.latency_ms > 0 ? duration(u.latency_ms) : "–"],
    ["Failures", "number minor", (u) => count(u.failures)],
    ["Active", "number minor", (u) => count(u.active)],
    ["Queued", "number minor", (u) => count(u.waiting)],
  ]));
}

function drawEndpoints(endpoints) {
  const busiestFirst = endpoints.toSorted(([, a], [, b]) => requestsIn(b) - requestsIn(a));
  show("endpoints", table(busiestFirst, "", [
    ["Endpoint", "mono long", ([name]) => name],
    ["Requests", "number", ([, o]) => count(requestsIn(o))],
    ["Hit rate", "number", ([, o]) => hitRate(o)],
    ["4xx", "number minor", ([, o]) => count(o.refused)],
    ["5xx", "number", ([, o]) => o.shed + o.failed ? pill("bad", count(o.shed + o.failed)) : "0"],
  ]));
  const pages = endpoints.filter(([name]) => name.startsWith("GET "));
  show("pages", ...pages.map(([name]) => new Option("", name.slice("GET ".length))));
}

const eventTones = { create: "good", update: "accent", delete: "bad" };

function drawEvents({ applied, unmatched, skipped, latest, last_unmatched }) {
  show("event-counts", `${count(applied)} applied · ${count(unmatched)} unmatched · ${count(skipped)} not read in full`);
  const advice = ({ url, time }) => note("warn", `${url} matched no upstream at ${clock(time)}. If it should, add its address to that upstream's aliases.`);
  show("unmatched", ...last_unmatched ? [advice(last_unmatched)] : []);
  show("events", table(latest, "No notification has arrived yet.", [
    ["Time", "quiet", (e) => clock(e.time)],
    ["Type", "", (e) => pill(eventTones[e.type] ?? "plain", e.type)],
    ["URL", "long", (e) => el("div", "", el("span", "mono", e.url), " ", e.matched ? "" : pill("warn", "no upstream"))],
  ]));
}

function drawTopics(topics) {
  byId("kafka").hidden = topics.length === 0;
  const label = (t) => el("div", "", el("span", "mono", t.name),
    t.problem ? note("bad", t.problem) : "", t.last_fault ? note("warn", `${clock(t.last_fault_at)}: ${t.last_fault}`) : "");
  show("topics", table(topics, "", [
    ["Topic", "long", label],
    ["State", "", (t) => t.problem ? pill("bad", "no proof") : pill("good", "current")],
    ["Not read in full", "number minor", (t) => count(t.skipped)],
    ["Odd values", "number minor", (t) => count(t.unexpected)],
    ["Ignored", "number minor", (t) => count(t.ignored)],
  ]));
}

function drawFindings({ findings, patterns, upstreams }) {
  show("audit-counts", `${count(sum(upstreams.map((u) => u.audited)))} checked · ${count(sum(upstreams.map((u) => u.missed)))} unannounced`);
  show("patterns", ...patterns?.length ? [table(patterns, "", [
    ["Events are missing for", "mono long", (p) => `${p.upstream}:${p.pattern}`],
    ["", "", (p) => p.repairing ? pill("accent", "repairing") : ""],
    ["Found", "number", (p) => count(p.findings)],
    ["Latest", "quiet minor", (p) => clock(p.last)],
  ])] : []);
  show("findings", table((findings ?? []).toReversed(), "No upstream has been caught changing without a notification.", [
    ["Time", "quiet minor", (f) => clock(f.time)],
    ["Upstream", "", (f) => pill("warn", f.upstream)],
    ["Changed without a notification", "mono long", (f) => f.path],
  ]));
}

function drawHealth(label, tone, messages) {
  show("health", pill(tone, label));
  show("alerts", ...messages.map((message) => el("p", tone, message)));
}

function draw(status) {
  const endpoints = Object.entries(status.requests).filter(([name]) => name !== "other");
  show("replica", `${status.listen} · ${status.version} · up ${duration(1000 * status.uptime_seconds)}`);
  drawHealth(...(status.problems.length ? ["Needs attention", "warn"] : ["Running", "good"]), status.problems);
  drawHitRate(endpoints);
  drawRate(status);
  drawMemory(status.cache);
  drawLease(status);
  drawUpstreams(status.upstreams);
  drawEndpoints(endpoints.filter(([name]) => status.endpoints.includes(name)));
  drawEvents(status.events);
  drawFindings(status);
  drawTopics(status.topics ?? []);
}

async function poll() {
  const status = await ask("status", { patience: 5000 }).catch((trouble) => {
    drawHealth(trouble.label, "bad", [`${trouble.message} The figures below are old.`]);
  });
  setTimeout(poll, pollEvery);
  document.body.classList.toggle("offline", !status);
  if (status) draw(status);
}

poll();

// The scripts are joined into one module, this one first.

const byId = (id) => document.getElementById(id);

// el is how everything reaches the page: a string child becomes a text node, never markup.
function el(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
  return element;
}

const note = (tone, text) => el("p", `note ${tone}`, text);
const pill = (tone, label) => el("span", `pill ${tone}`, label);

// show leaves unchanged content alone, so that a selection survives the next poll.
function show(id, ...children) {
  const target = byId(id), next = el("div", "", ...children);
  if (next.innerHTML !== target.innerHTML) target.replaceChildren(...next.childNodes);
}

// table takes columns of [heading, class, cell of a row]. A phone leaves out those of class minor.
function table(rows, whenEmpty, columns) {
  if (rows.length === 0) return el("p", "quiet", whenEmpty);
  const headings = columns.map(([heading, className]) => el("th", className.replace("mono", ""), heading));
  const line = (row) => el("tr", "", ...columns.map(([, className, cell]) => el("td", className, cell(row))));
  return el("table", "", el("thead", "", el("tr", "", ...headings)), el("tbody", "", ...rows.map(line)));
}

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const count = (n) => Math.round(n).toLocaleString("en");
const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
const share = (part, whole) => `${whole ? Math.min(100 * part / whole, 100) : 0}%`;

// scaled writes a value in the largest unit that it fills.
function scaled(value, units) {
  const [size, name] = units.findLast(([size]) => value >= size) ?? units[0];
  return `${Number((value / size).toFixed(value / size < 10 ? 1 : 0))} ${name}`;
}
const bytes = (n) => scaled(n, [[1, "B"], [2 ** 10, "KiB"], [2 ** 20, "MiB"], [2 ** 30, "GiB"]]);
const duration = (ms) => scaled(ms, [[1, "ms"], [1e3, "s"], [6e4, "min"], [36e5, "h"], [864e5, "d"]]);

// Trouble is a failed call to the admin port, in words for the operator. label is the short form.
class Trouble extends Error {
  constructor(label, message) {
    super(message);
    this.label = label;
  }
}

// ask reads from the admin port, or throws a Trouble. The address is rebuilt since fetch
// refuses one with the token in it, as in http://TOKEN@host/; the browser sends it anyway.
async function ask(path, { headers = [], patience }) {
  const signal = AbortSignal.timeout(patience);
  const unanswered = () => {
    throw new Trouble("No answer", signal.aborted ? `The admin port did not answer within ${duration(patience)}.` : "The admin port cannot be reached.");
  };
  // With this header a 401 comes back at once, and not after the browser's sign-in dialog.
  const options = { headers: [...headers, ["X-Requested-With", "XMLHttpRequest"]], signal };
  const response = await fetch(new URL(path, location.origin + location.pathname), options).catch(unanswered);
  if (response.status === 401) throw new Trouble("Signed out", "The admin token is not accepted. Reload this page to sign in again.");
  const answer = await response.json().catch((error) => error instanceof SyntaxError ? undefined : unanswered());
  if (response.ok && answer) return answer;
  throw new Trouble(`Error ${response.status}`, answer?.detail ?? `The answer, a ${response.status}, is not Portico's. Is a proxy in the way?`);
}

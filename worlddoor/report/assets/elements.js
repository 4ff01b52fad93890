// The page's building blocks. Strings only ever become text nodes and attribute values: nothing is parsed as HTML.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const code = (text) => html("code", {}, text);
const div = (name, ...children) => html("div", { class: name }, children);
const span = (name, ...children) => html("span", { class: name }, children);
const muted = (...children) => span("muted", children);
const link = (href, ...children) => html("a", { href }, children);
const jump = (text, onclick) => html("button", { class: "jump", onclick }, text);
const card = (title, ...children) => html("section", { class: "card" }, html("h2", {}, title), children);
const wrapEach = (tag, values) => values.map((value) => html(tag, {}, value));
const tableRow = (values) => html("tr", {}, wrapEach("td", wrapEach("div", values)));
const table = (rows) => html("table", { class: "rows" }, rows.map(tableRow));
const note = (text) => html("p", { class: "muted" }, text);
const notice = (...children) => html("p", { class: "notice" }, children);
const breakable = (name) =>
  html(
    "bdi",
    {},
    name.split(/(?<=_)/).map((part) => [part, html("wbr")]),
  );
const prose = (text) => html("p", { class: "prose", dir: "auto" }, text);

/** Each quoted string gets its own direction, so that Hebrew inside JSON or a sentence reads in the right order. */
const quoting = (text, shown = (part) => part) =>
  text
    .split(/"((?:[^"\\\n]|\\.)*)"/)
    .map((part, index) => (index % 2 ? ['"', html("bdi", {}, shown(part)), '"'] : part));
const pre = (text) => html("pre", {}, quoting(text, foldable));

/** The rest of a long value waits for a click, so that the keys after it stay in view. */
function foldable(text) {
  const [, start, end] = text.match(/^(.{240})(.{80,})$/su) ?? [];
  if (!start) return text;
  const rest = html("span", { hidden: "" }, end);
  const toggle = jump("… more", () => {
    rest.hidden = !rest.hidden;
    toggle.textContent = rest.hidden ? "… more" : "… less";
  });
  return [start, rest, toggle];
}

/** A trial's address, or that of a call in it. No folder has a slash in its name, so other views begin with one. */
const address = (bundle, id) => `#${encodeURIComponent(bundle)}${id === undefined ? "" : `/${id}`}`;

// Each tone (good, bad and so on) has a symbol too, so that nothing is shown by colour alone.
const SIGNS = { good: "✓", bad: "✕", doubt: "!", write: "●", none: "–" };
const TONES = {
  good: ["passed", "completed", "enforced", "kept"],
  bad: ["failed", "refused", "crashed", "broken"],
  write: ["committed"],
  none: ["no change", "no_calls", "not enforced"],
};
const tone = (word) => Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "doubt";
const spaced = (word) => word.replaceAll("_", " ");
const badge = (word, text = spaced(word)) => span(`badge ${tone(word)}`, `${SIGNS[tone(word)]} ${text}`);
const sign = (word) =>
  html("span", { class: `sign ${tone(word)}`, role: "img", "aria-label": spaced(word) }, SIGNS[tone(word)]);

const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const seconds = (ms, digits = 3) => `${(ms / 1000).toFixed(digits)} s`;
const duration = (ms) => (ms < 1000 ? `${Number(ms.toFixed(1))} ms` : seconds(ms, 2));

const searchBox = (label, search) =>
  html("input", { type: "search", placeholder: label, "aria-label": label, oninput: (e) => search(e.target.value) });

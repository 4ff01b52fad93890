// A trial's calls and lines of standard error, in time order. Only those in view exist, so 10,000 scroll like ten.

const LIST_HEIGHT = 506;
const MOVES = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

const heightOf = (entry) => (entry.kind === "stderr" ? 23 : 46);

/** The item that a key moves to from `current`, if it is such a key. */
function movedTo(event, items, current) {
  const move = MOVES[event.key];
  if (!move || event.altKey) return undefined;
  event.preventDefault();
  return items[clamp(items.indexOf(current) + move, 0, items.length - 1)];
}

class EntryList {
  constructor({ pick, move, rest }) {
    this.pick = pick;
    this.rows = html("div");
    const onkeydown = (event) => {
      const next = movedTo(event, this.entries, this.selected);
      if (next) move(next);
    };
    const attributes = { class: "list", role: "listbox", "aria-label": "Calls", tabindex: 0 };
    this.node = html("div", { ...attributes, onscroll: () => this.draw(), onkeydown, onkeyup: rest }, this.rows);
    this.node.style.setProperty("--most", `${LIST_HEIGHT}px`);
  }

  show(entries, selected) {
    this.entries = entries;
    this.selected = selected;
    const height = entries.reduce((top, entry) => (entry.top = top) + heightOf(entry), 0);
    this.rows.style.height = `${height}px`;
    if (selected) this.scrollTo(selected);
    this.node.setAttribute("aria-activedescendant", selected ? `call/${selected.id}` : "");
    this.draw();
  }

  /** By as little as will do for a neighbour. After a jump, what led up to the entry shows too. */
  scrollTo(entry) {
    const { scrollTop, clientHeight } = this.node;
    const nearest = clamp(scrollTop, entry.top + heightOf(entry) - clientHeight, entry.top);
    this.node.scrollTop = Math.abs(nearest - scrollTop) > heightOf(entry) ? entry.top - clientHeight / 3 : nearest;
  }

  draw() {
    const top = this.node.scrollTop;
    const inView = (entry) => entry.top + heightOf(entry) > top && entry.top < top + LIST_HEIGHT;
    const rows = this.entries.map(
      (entry, index) => (inView(entry) || entry === this.selected) && this.row(entry, index),
    );
    this.rows.replaceChildren(...rows.filter(Boolean));
  }

  row(entry, index) {
    const place = { "aria-posinset": index + 1, "aria-setsize": this.entries.length };
    const attributes = { id: `call/${entry.id}`, role: "option", "aria-selected": entry === this.selected, ...place };
    const cells = entry.kind === "stderr" ? lineCells(entry) : callCells(entry);
    const row = html("div", { ...attributes, onclick: () => this.pick(entry) }, cells);
    Object.assign(row.style, { top: `${entry.top}px`, height: `${heightOf(entry)}px` });
    return row;
  }
}

function callCells(call) {
  return [
    span("number", icon(call.kind), `#${call.id}`),
    code(call.name),
    ending(call),
    span("time", seconds(call.time)),
    span("request", `${call.caller} · ${call.method} ${call.target}`),
  ];
}

function lineCells(line) {
  const source = line.caller !== "agent" && `${line.caller}: `;
  return [span("time", seconds(line.time)), html("samp", {}, source, html("bdi", {}, line.name))];
}

function ending({ kind, status, refusal_code, fault, outcome }) {
  return span(`ending ${kind}`, span("word", refusal_code ?? fault ?? outcome), ` ${status ?? ""}`);
}

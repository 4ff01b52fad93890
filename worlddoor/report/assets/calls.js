// The timeline, the list of calls and the selected call's details, kept in step.

const ROW_HEIGHT = 28;
const ROWS_IN_VIEW = 12;
const MOVES = { ArrowUp: -1, ArrowDown: 1, PageUp: -ROWS_IN_VIEW, PageDown: ROWS_IN_VIEW, Home: -1e9, End: 1e9 };

function describeCalls(trial) {
  const calls = trial.calls.map((call) => ({
    ...call,
    caller: call.caller ?? "unattributed",
    name: call.agent_tool ?? `${call.method} ${call.target}`,
    time: call.at - trial.origin,
    kind: kindOf(call),
    ending: [call.outcome, call.refusal_code, call.fault].filter(Boolean).join(" · "),
    steps: [],
  }));
  const byId = new Map(calls.map((call) => [call.id, call]));
  for (const call of calls) {
    call.cause = byId.get(call.parent_id);
    call.cause?.steps.push(call);
  }
  return calls;
}

/** Only the rows in view exist, so that ten thousand calls scroll like ten. */
class CallList {
  constructor(calls, select) {
    this.calls = this.matching = calls;
    this.select = select;
    this.rows = html("div");
    const attributes = { class: "list", role: "listbox", "aria-label": "Calls", tabindex: 0 };
    this.node = html("div", { ...attributes, onscroll: () => this.draw(), onkeydown: (e) => this.key(e) }, this.rows);
    this.node.style.setProperty("--row", `${ROW_HEIGHT}px`);
    this.node.style.setProperty("--rows", ROWS_IN_VIEW);
  }

  filter(text) {
    const words = text.toLowerCase().split(/\s+/);
    this.matching = this.calls.filter((call) => {
      call.words ??=
        `#${call.id} ${call.caller} ${call.name} ${call.ending} ${call.kind} ${call.arguments}`.toLowerCase();
      return words.every((word) => call.words.includes(word));
    });
    this.node.scrollTop = 0;
    this.draw();
  }

  key(event) {
    const move = MOVES[event.key];
    if (!move || !this.matching.length) return;
    event.preventDefault();
    this.select(this.matching[clamp(this.matching.indexOf(this.selected) + move, 0, this.matching.length - 1)]);
  }

  show(call) {
    this.selected = call;
    const top = this.matching.indexOf(call) * ROW_HEIGHT;
    // The rows have no height to scroll through until they have been drawn once.
    this.draw();
    const nearest = clamp(this.node.scrollTop, top - (ROWS_IN_VIEW - 1) * ROW_HEIGHT, top);
    const far = Math.abs(nearest - this.node.scrollTop) > ROW_HEIGHT;
    if (top >= 0) this.node.scrollTop = far ? top - (ROWS_IN_VIEW / 3) * ROW_HEIGHT : nearest;
    this.node.setAttribute("aria-activedescendant", `call/${call.id}`);
    this.draw();
  }

  draw() {
    const first = Math.floor(this.node.scrollTop / ROW_HEIGHT);
    this.rows.style.height = `${this.matching.length * ROW_HEIGHT}px`;
    this.rows.style.paddingTop = `${first * ROW_HEIGHT}px`;
    this.rows.replaceChildren(...this.matching.slice(first, first + ROWS_IN_VIEW + 1).map((call) => this.row(call)));
  }

  row(call) {
    const attributes = { id: `call/${call.id}`, role: "option", "aria-selected": call === this.selected };
    const ending = span(`ending ${call.kind}`, call.refusal_code ?? call.fault ?? call.outcome);
    const cells = [icon(call.kind), muted(seconds(call.time)), span("", call.caller), code(call.name), ending];
    return html("div", { ...attributes, onclick: () => this.select(call) }, cells);
  }
}

function callDetails(call, select) {
  const link = (other) => jump(`#${other.id} ${other.name} by ${other.caller}`, () => select(other));
  const status = [
    call.status && `the caller got ${call.status}`,
    call.world_status && `the ${call.served_by ?? "world"} said ${call.world_status}`,
    call.duration_ms !== undefined && duration(call.duration_ms),
  ];
  const facts = {
    Request: code(`${call.method} ${call.target}`),
    Outcome: call.ending,
    Refusal: call.refusal,
    Status: status.filter(Boolean).join(" · "),
    "Set off by": call.cause && link(call.cause),
    "Set off": call.steps.length && call.steps.map(link),
    Flags: call.flags.join(", "),
    Conflicts: call.conflicts,
  };
  const present = (entries) => Object.entries(entries).filter(([, value]) => value);
  const bodies = present({ Arguments: call.arguments, Answer: call.answer, "Request body": call.request });
  return [
    html("h3", {}, icon(call.kind), code(call.name), muted(`#${call.id} by ${call.caller} at ${seconds(call.time)}`)),
    html("dl", {}, ...present(facts).flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
    div("bodies", ...bodies.map(([name, text]) => div("", html("h4", {}, name), html("pre", {}, text)))),
  ];
}

class Calls {
  constructor(trial) {
    this.calls = describeCalls(trial);
    this.select = (call) => {
      this.show(call);
      this.list.node.focus({ preventScroll: true });
    };
    this.timeline = new Timeline(trial, this.calls, this.select);
    this.list = new CallList(this.calls, this.select);
    this.details = html("div", { class: "details", role: "region", "aria-label": "The selected call", tabindex: 0 });

    const legend = Object.entries(KINDS).map(([kind, { label }]) => html("span", {}, icon(kind), label));
    const zoom = (text, label, factor) =>
      html("button", { "aria-label": label, title: label, onclick: () => this.timeline.zoom(factor) }, text);
    const zooms = [zoom("+", "Zoom in on the selected call", 3), zoom("−", "Zoom out", 1 / 3)];
    const filter = searchBox(`Filter ${counted(this.calls.length, "call")}`, (text) => this.list.filter(text));
    const title = ["Timeline", span("legend", legend), span("zoom", zooms, zoom("Fit", "Fit all calls", 0))];
    this.node = card(title, this.timeline.node, div("calls", div("", filter, this.list.node), this.details));
  }

  /** Starts at the call most likely to explain the verdict. The node must be in the document by now. */
  start() {
    this.show(this.calls.find(({ kind }) => kind !== "read" && kind !== "write") ?? this.calls[0]);
  }

  reveal(id) {
    const call = this.calls.find((call) => call.id === id);
    if (call) this.select(call);
    this.node.scrollIntoView({ block: "nearest" });
  }

  show(call) {
    this.timeline.show(call);
    this.list.show(call);
    this.details.replaceChildren(...callDetails(call, this.select));
  }
}

// The filter, the timeline, the list and the details, kept in step with each other and with the address.

function describeCalls(trial) {
  const calls = trial.calls.map((call) => ({
    ...call,
    address: address(trial.name, call.id),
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
  return byId;
}

/** The lines of the agent and its workers that have a time. A server's own log would only repeat the calls. */
function describeLines(trial) {
  const own = Object.entries(trial.processes).filter(([caller]) => trial.callers.includes(caller));
  const lines = own.flatMap(([caller, { stderr, times }]) => {
    const texts = stderr.replace(/\n$/, "").split("\n");
    return times.map((at, index) => ({ caller, time: at - trial.origin, name: texts.at(index - times.length) ?? "" }));
  });
  return lines.map((line, n) => ({
    ...line,
    kind: "stderr",
    id: `line${n}`,
    address: address(trial.name, `line${n}`),
  }));
}

/** Lines of one process with nothing between them share a `run`, so that a traceback can be read whole. */
function inTimeOrder(calls, lines) {
  const entries = [...calls, ...lines].sort((a, b) => a.time - b.time);
  entries.forEach((entry, index) => {
    const last = entries[index - 1];
    if (entry.kind === "stderr") (entry.run = (last?.caller === entry.caller && last.run) || []).push(entry);
  });
  return entries;
}

class Calls {
  constructor(trial) {
    this.trial = trial;
    this.byId = describeCalls(trial);
    this.calls = [...this.byId.values()];
    const lines = describeLines(trial);
    this.entries = this.matching = inTimeOrder(this.calls, lines);

    const pick = (entry) => {
      if (entry.address !== location.hash) history.pushState(null, "", entry.address);
      this.show(entry);
      this.list.node.focus({ preventScroll: true });
    };
    this.timeline = new Timeline(trial, this.calls, pick);
    // Browsers limit how often the address may change, so it waits for a held key to be let go.
    this.list = new EntryList({ pick, move: (entry) => this.show(entry), rest: () => this.keepAddress() });
    this.list.node.style.setProperty("--digits", String(this.calls.at(-1).id).length);
    this.details = html("div", { class: "details", role: "region", "aria-label": "The selected call" });

    this.query = searchBox("Filter calls", () => this.filter());
    this.query.placeholder = 'Filter, as in: refused  403  /orders  #12  "any text"';
    this.withLines = html("input", { type: "checkbox", checked: "", onchange: () => this.filter() });
    this.count = html("output");
    const toggle = lines.length && html("label", {}, this.withLines, "standard error");
    const legend = Object.entries(KINDS).map(([kind, { label }]) => html("span", {}, icon(kind), label));
    const zoom = (text, label, factor) =>
      html("button", { "aria-label": label, title: label, onclick: () => this.timeline.zoom(factor) }, text);
    const zooms = [zoom("+", "Zoom in on the selected call", 3), zoom("−", "Zoom out", 1 / 3)];
    this.node = card(
      ["Calls", span("legend", legend), span("zoom", zooms, zoom("Fit", "Fit all calls", 0))],
      this.timeline.node,
      div("filter", this.query, this.count, toggle),
      div("calls", this.list.node, this.details),
    );
  }

  /** The entry most likely to explain the verdict. Of the calls that a check counted, the last is the one too many. */
  likeliest() {
    const { checks, rules, processes } = this.trial;
    const lastWords = processes.agent?.exit_code ? this.entries.findLast((e) => e.run && e.caller === "agent") : null;
    const blamed = (result) =>
      this.byId.get(checks.find((check) => check.result === result && check.rows.length)?.rows.at(-1)) ??
      this.calls.find((call) => rules.some((r) => r.result === result && (call.rules?.[r.id] ?? "kept") !== "kept"));
    const tested = this.calls.filter(({ caller }) => caller !== "harness");
    const odd = tested.find(({ kind }) => kind !== "read" && kind !== "write");
    return blamed("failed") ?? lastWords ?? blamed("inconclusive") ?? odd ?? tested[0] ?? this.calls[0];
  }

  /** Selects what an address names, or else the likeliest call. */
  open(id) {
    const entry = id ? this.entries.find((each) => String(each.id) === id) : this.likeliest();
    if (entry && !this.matching.includes(entry)) {
      this.query.value = "";
      this.withLines.checked = true;
      this.matching = this.entries;
    }
    this.show(entry, `This trial has no call #${id}.`);
  }

  focus() {
    this.list.node.focus({ preventScroll: true });
    const fits = this.node.offsetHeight <= innerHeight;
    (fits ? this.node : this.query.parentNode).scrollIntoView({ block: fits ? "nearest" : "start" });
  }

  search(query) {
    this.query.value = query;
    this.filter();
    this.focus();
  }

  filter() {
    this.matching = matching(this.withLines.checked ? this.entries : this.calls, this.query.value);
    const stays = this.matching.includes(this.selected);
    this.show(stays ? this.selected : this.matching[0]);
    if (!stays) this.keepAddress();
  }

  keepAddress() {
    const wanted = this.selected?.address ?? address(this.trial.name);
    if (wanted !== location.hash) history.replaceState(null, "", wanted);
  }

  show(entry, absence = "Nothing matches the filter.") {
    this.selected = entry;
    const calls = this.matching.filter(({ kind }) => kind !== "stderr");
    const some = this.query.value.trim() ? `${count(calls.length)} of ` : "";
    const lines = this.matching.length - calls.length;
    this.count.value = `${some}${counted(this.calls.length, "call")}${lines ? `, ${counted(lines, "line")}` : ""}`;
    this.timeline.show(calls, entry);
    this.list.show(this.matching, entry);
    this.details.replaceChildren(...(entry ? detailsOf(entry).filter(Boolean) : [note(absence)]));
    const mark = this.details.querySelector("mark");
    mark?.parentNode.scrollTo(0, mark.offsetTop - mark.parentNode.clientHeight / 2);
    setTitle(this.trial, entry);
  }
}

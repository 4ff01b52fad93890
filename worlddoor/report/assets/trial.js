// One trial: its verdict, why, and what happened.

const BOUNDARIES = {
  identity: "Each worker had its own sandbox, and only its own channel",
  evaluator_files: "The run's scenarios, checks, seal, keys and results were hidden",
  execution_timeout: "Each worker was a process, to be stopped at its deadline",
  world_unreachable: "The world had a hidden socket, or demanded the door's credential",
};

const MOST_LINKS = 12;

/** Returns the trial's calls, if it has any to show. */
function showTrial(main, trial, standing) {
  const notices = trial.notices.map((each) => notice(code(each.code), " ", quoting(each.detail)));
  fill(main, {}, [heading(trial), standing, notices]);
  setTitle(trial);
  if (trial.unreadable) return null;

  trial.origin = trial.start ?? trial.calls[0]?.at;
  const calls = trial.calls.length ? new Calls(trial) : null;
  const seal = trial.seal_digest && ["Seal ", code(trial.seal_digest.slice(0, 12)), ". "];
  fill(main, {}, [
    checksCard(trial),
    trial.rules.length && rulesCard(trial, calls),
    trial.transcript.length ? conversationCard(trial, calls) : div("columns", inputCard(trial), replyCard(trial)),
    calls?.node ?? card("Calls", note("No call was logged.")),
    outputCard(trial),
    div("columns", changesCard(trial), div("stack", workersCard(trial), enforcementCard(trial))),
    html("footer", {}, seal, "This page checks no signature: ", code("worlddoor verify"), " does."),
  ]);
  return calls;
}

function setTitle({ name, verdict }, entry) {
  const call = entry && entry.kind !== "stderr" ? ` · #${entry.id} ${entry.name}` : "";
  document.title = `${name}: ${spaced(verdict)}${call} · worlddoor`;
}

const attribution = (trial) => (trial.enforcement === "isolated" ? "isolated" : "cooperative attribution");

function heading(trial) {
  const facts = [
    trial.name,
    trial.started_at && `${trial.started_at.slice(0, 19).replace("T", " ")} UTC`,
    trial.start && trial.end && duration(trial.end - trial.start),
    !trial.unreadable && attribution(trial),
    trial.trial_id && `trial ${trial.trial_id}`,
  ];
  const title = html("h1", {}, breakable(trial.scenario), badge(trial.verdict));
  const reason = html("p", { class: "reason" }, quoting(trial.reason));
  return html("header", {}, title, reason, note(facts.filter(Boolean).join("  ·  ")));
}

const rowLinks = (name, ids) => ids.length && span("links", ...ids.map((id) => link(address(name, id), `#${id}`)));

function checksCard({ name, checks }) {
  const rows = worstFirst(checks).map(({ result, id, subject, reason, rows }) => [
    badge(result),
    [code(id), subject !== "task" && div("muted", subject)],
    [quoting(reason), " ", rowLinks(name, rows)],
  ]);
  return card("Checks", rows.length ? table(rows) : note("No check was graded."));
}

function worstFirst(graded) {
  const rank = ({ result }) => ({ failed: 0, passed: 2 })[result] ?? 1;
  return graded.toSorted((a, b) => rank(a) - rank(b));
}

/** Links to the first of some calls, and a button that lists them all by `query`. */
function firstLinks(calls, some, query, linkTo) {
  const all = some.length > MOST_LINKS && jump(`List all ${count(some.length)}`, () => calls.search(query));
  return [some.slice(0, MOST_LINKS).map(linkTo), all];
}

function rulesCard({ rules }, calls) {
  const row = ({ result, id, mode, summary, reason }) => {
    const judged = ["broken", "in_doubt", "refused", "kept"].map((state) => {
      const some = calls?.calls.filter((call) => call.rules?.[id] === state) ?? [];
      const links = firstLinks(calls, some, `rule:${id}=${state}`, (call) => callLink(call));
      return some.length && span("links", badge(state, `${count(some.length)} ${spaced(state)}`), links);
    });
    const why = result !== "passed" && div("", quoting(reason));
    return [
      badge(result),
      [code(id), div("muted", mode)],
      [div("muted", quoting(summary)), why, div("judged", judged)],
    ];
  };
  const idle = rules.filter(({ result, judged }) => result === "passed" && !judged);
  const busy = worstFirst(rules).filter((rule) => !idle.includes(rule));
  const summary = html("summary", {}, `${counted(idle.length, "rule")} judged no call`);
  return card(
    "Rules",
    busy.length && table(busy.map(row)),
    idle.length && html("details", {}, summary, table(idle.map(row))),
  );
}

function inputCard({ input }) {
  return card(
    "Input",
    input
      ? prose(input)
      : note(input === "" ? "The scenario has none." : "The bundle has no scenario that can be read."),
  );
}

function replyCard({ reply }) {
  return card("Reply", reply ? div("reply", prose(reply)) : note("The agent gave no reply."));
}

/** A turn begins with the user's message, and its calls stand between that and the answer. */
function conversationCard({ transcript }, calls) {
  const step = (call) =>
    html("a", { href: call.address }, icon(call.kind), `#${call.id}`, code(call.name), ending(call));
  const steps = (turn) => {
    const some = calls?.calls.filter((call) => turnOf(call) === turn) ?? [];
    return some.length && html("li", { class: "steps" }, firstLinks(calls, some, `turn:${turn}`, step));
  };
  let turn = 0;
  const items = transcript.map(({ role, content }) => {
    const who = role === "user" ? `User · turn ${++turn}` : "Agent";
    return [html("li", { class: role }, html("h4", {}, who), prose(content)), role === "user" && steps(turn)];
  });
  return card("Conversation", html("ol", { class: "talk" }, steps(0), items));
}

function outputCard({ processes, calls }) {
  const outputs = Object.entries(processes).map(([name, { exit_code, stderr }]) => {
    const title = `${name}${exit_code ? `, which ended with status ${exit_code}` : ""}`;
    const open = name === "agent" && (exit_code || !calls.length) ? { open: "" } : {};
    return html("details", open, html("summary", {}, title), html("pre", { class: "output" }, stderr));
  });
  return outputs.length && card("Standard error", outputs);
}

function changesCard({ name, changes, state_changes }) {
  const row = ({ kind, text, call }) => [
    badge(kind),
    [quoting(text), " ", rowLinks(name, call === null ? [] : [call])],
  ];
  const callers = Object.entries(changes).map(([caller, lines]) => [html("h3", {}, caller), table(lines.map(row))]);
  const diff = state_changes.length && [html("h3", {}, "State"), pre(state_changes.join("\n"))];
  return card("World changes", callers.length ? callers : note("None was recorded."), diff);
}

function workersCard({ workers }) {
  const row = ([id, { status, cleanup }]) => [id, badge(status), muted(`cleanup: ${cleanup}`)];
  const rows = Object.entries(workers).map(row);
  return rows.length && card("Workers", table(rows));
}

function enforcementCard(trial) {
  const row = ([name, held]) => [badge(held ? "enforced" : "not enforced"), BOUNDARIES[name] ?? name];
  const rows = Object.entries(trial.boundaries).map(row);
  const caveat =
    Object.values(trial.boundaries).includes(false) && "What was not enforced rested on the agent's cooperation.";
  return card(["Enforcement", muted(attribution(trial))], table(rows), caveat && note(caveat));
}

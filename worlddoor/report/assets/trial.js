// One trial: its verdict, why, and what happened.

const BOUNDARIES = {
  identity: "Each worker had its own sandbox, and only its own channel",
  evaluator_files: "The run's scenarios, checks, seal, keys and results were hidden",
  execution_timeout: "Each worker was a process, to be stopped at its deadline",
  world_unreachable: "The world had a hidden socket, or demanded the door's credential",
};

function showTrial(main, name, trial) {
  const notices = trial.notices.map((each) => notice(code(each.code), " ", each.detail));
  fill(main, {}, [heading(name, trial), notices]);
  if (trial.unreadable) return;

  trial.origin = trial.start ?? trial.calls[0]?.at;
  const calls = trial.calls.length ? new Calls(trial) : null;
  const seal = trial.seal_digest && ["Seal ", code(trial.seal_digest.slice(0, 12)), ". "];
  fill(main, {}, [
    checksCard(trial),
    calls?.node ?? card("Timeline", note("No call was logged.")),
    div("columns", changesCard(trial, calls), replyCard(trial), workersCard(trial), enforcementCard(trial)),
    html("footer", {}, seal, "This page checks no signature: ", code("worlddoor verify"), " does."),
  ]);
  calls?.start();
}

const attribution = (trial) => (trial.enforcement === "isolated" ? "isolated" : "cooperative attribution");

function heading(name, trial) {
  const facts = [
    name,
    trial.started_at && `${trial.started_at.slice(0, 19).replace("T", " ")} UTC`,
    trial.start && trial.end && duration(trial.end - trial.start),
    !trial.unreadable && attribution(trial),
    trial.trial_id && `trial ${trial.trial_id}`,
  ];
  const title = html("h1", {}, trial.scenario, badge(trial.verdict));
  const reason = html("p", { class: "reason" }, trial.reason);
  return html("header", {}, title, reason, note(facts.filter(Boolean).join("  ·  ")));
}

function checksCard({ checks }) {
  const passed = (check) => check.result === "passed";
  const rows = checks
    .toSorted((a, b) => passed(a) - passed(b))
    .map((check) => [badge(check.result), code(check.id), muted(check.subject), check.reason]);
  return card("Checks", rows.length ? table(rows) : note("No check was graded."));
}

function changesCard(trial, calls) {
  const text = (line) => (line.call === null ? line.text : jump(line.text, () => calls?.reveal(line.call)));
  const rows = Object.entries(trial.changes).flatMap(([caller, lines]) =>
    lines.map((line, index) => [index === 0 && caller, badge(line.kind), text(line)]),
  );
  const diff = trial.state_changes.length && [html("h4", {}, "State"), html("pre", {}, trial.state_changes.join("\n"))];
  return card("World changes", rows.length ? table(rows) : note("None was recorded."), diff);
}

function replyCard({ reply, processes }) {
  const errors = Object.entries(processes).map(([name, { exit_code, stderr }]) => {
    const title = `Standard error of ${name}${exit_code ? `, which ended with status ${exit_code}` : ""}`;
    const open = name === "agent" && exit_code ? { open: "" } : {};
    return html("details", open, html("summary", {}, title), html("pre", {}, stderr));
  });
  return card("Reply", reply ? html("pre", { class: "reply" }, reply) : note("The agent gave no reply."), errors);
}

function workersCard({ workers }) {
  const row = ([id, { status, cleanup }]) => [id, badge(status), muted(`cleanup: ${cleanup}`)];
  const rows = Object.entries(workers).map(row);
  return card("Workers", rows.length ? table(rows) : note("The trial has no separate worker."));
}

function enforcementCard(trial) {
  const row = ([name, held]) => [badge(held ? "enforced" : "not enforced"), BOUNDARIES[name] ?? name];
  const rows = Object.entries(trial.boundaries).map(row);
  const caveat =
    Object.values(trial.boundaries).includes(false) && "What was not enforced rested on the agent's cooperation.";
  return card(["Enforcement", muted(attribution(trial))], table(rows), caveat && note(caveat));
}

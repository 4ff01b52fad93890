// One trial: its verdict, why, and what happened.

const BOUNDARIES = {
  identity: "Each worker had its own sandbox, and only its own channel",
  evaluator_files: "The run's scenarios, checks, seal, keys and results were hidden",
  execution_timeout: "Each worker was a process, to be stopped at its deadline",
  world_unreachable: "The world had a hidden socket, or demanded the door's credential",
};

function showTrial(main, name, trial) {
  const notices = trial.notices.map((each) => notice(code(each.code), " ", each.detail));
  if (trial.unreadable) return fill(main, {}, [heading(name, trial), notices]);

  trial.origin = trial.start ?? trial.calls[0]?.at;
  const calls = trial.calls.length ? new Calls(trial) : null;
  fill(main, {}, [
    heading(name, trial),
    notices,
    checksCard(trial),
    calls?.node ?? card("Timeline", note("No call was logged.")),
    html(
      "div",
      { class: "columns" },
      changesCard(trial, calls),
      replyCard(trial),
      workersCard(trial),
      enforcementCard(trial),
    ),
    html("footer", {}, trial.seal_digest && ["Seal ", code(trial.seal_digest.slice(0, 12)), ". "], [
      "This page checks no signature: ",
      code("worlddoor verify"),
      " does.",
    ]),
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
  return html(
    "header",
    {},
    html("h1", {}, trial.scenario, badge(trial.verdict)),
    html("p", { class: "reason" }, trial.reason),
    note(facts.filter(Boolean).join("  ·  ")),
  );
}

function checksCard({ checks }) {
  const passed = (check) => check.result === "passed";
  const rows = checks
    .toSorted((a, b) => passed(a) - passed(b))
    .map((check) => [badge(check.result), code(check.id), muted(check.subject), check.reason]);
  return card("Checks", rows.length ? table(rows) : note("No check was graded."));
}

function changesCard(trial, calls) {
  const text = (line) =>
    line.call === null
      ? line.text
      : html("button", { class: "jump", onclick: () => calls?.reveal(line.call) }, line.text);
  const rows = Object.entries(trial.changes).flatMap(([caller, lines]) =>
    lines.map((line, index) => [index === 0 && caller, badge(line.kind), text(line)]),
  );
  return card(
    "World changes",
    rows.length ? table(rows) : note("None was recorded."),
    trial.state_changes.length && [html("h4", {}, "State"), html("pre", {}, trial.state_changes.join("\n"))],
  );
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
  const rows = Object.entries(workers).map(([id, { status, cleanup }]) => [
    id,
    badge(status),
    muted(`cleanup: ${cleanup}`),
  ]);
  return card("Workers", rows.length ? table(rows) : note("The trial has no separate worker."));
}

function enforcementCard(trial) {
  const rows = Object.entries(trial.boundaries).map(([name, held]) => [
    badge(held ? "enforced" : "not enforced"),
    BOUNDARIES[name] ?? name,
  ]);
  const caveat =
    Object.values(trial.boundaries).includes(false) && "What was not enforced rested on the agent's cooperation.";
  return card(["Enforcement", muted(attribution(trial))], table(rows), caveat && note(caveat));
}

// The selected call, or line of standard error, in full.

const callLink = (call, ...children) => link(call.address, `#${call.id}`, children);

const detailsOf = (entry) => (entry.kind === "stderr" ? lineDetails(entry) : callDetails(entry));

function lineDetails(line) {
  const lines = line.run.map((each) => html(each === line ? "mark" : "span", {}, `${each.name}\n`));
  const title = html("h3", {}, "Standard error", muted(`of ${line.caller} at ${seconds(line.time)}`));
  return [title, html("pre", { class: "output" }, lines)];
}

function callDetails(call) {
  const related = (other) => div("", callLink(other, ` ${other.name} by ${other.caller}`));
  const why = new Map(Object.entries(call.rule_reasons));
  const judged = ([id, state]) => div("", code(id), " ", badge(state), " ", quoting(why.get(id) ?? ""));
  const facts = {
    Request: code(`${call.method} ${call.target}`),
    Service: call.service,
    Outcome: [call.ending, call.duration_ms !== undefined && muted(` in ${duration(call.duration_ms)}`)],
    Refusal: call.refusal && quoting(call.refusal),
    Rules: call.rules && Object.entries(call.rules).map(judged),
    Turn: call.turn?.toString(),
    "Set off by": call.cause && related(call.cause),
    "Set off": call.steps.length && call.steps.map(related),
    Flags: call.flags.join(", "),
    Conflicts: call.conflicts,
  };
  const terms = Object.entries(facts).filter(([, value]) => value);
  const place = link(call.address, `#${call.id} by ${call.caller} at ${seconds(call.time)}`);
  const { source, body, caveat } = call.got;
  return [
    html("h3", {}, icon(call.kind), code(call.name), place),
    html("dl", {}, ...terms.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
    div("arguments", html("h4", {}, "Arguments"), pre(call.arguments)),
    div("got", html("h4", {}, `What the ${call.caller === "agent" ? "agent" : "caller"} got`), [
      html("p", {}, source),
      body && pre(body),
      caveat && note(caveat),
    ]),
    call.withheld !== null && withheld(call),
    call.request && html("details", { class: "sent" }, html("summary", {}, "Request body"), pre(call.request)),
  ];
}

function withheld({ served_by, world_status, withheld }) {
  const status = html("p", {}, `${world_status}, which was not passed on as it is.`);
  return div("withheld", html("h4", {}, `What the ${served_by ?? "world"} said`), status, withheld && pre(withheld));
}

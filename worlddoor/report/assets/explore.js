// What `explore` found: each finding, and for each scenario a grid of its calls against the faults. A cell opens its trial.

const OUTCOMES = {
  finding: { sign: "✕", tone: "bad", words: "a finding" },
  coped: { sign: "✓", tone: "good", words: "the agent coped" },
  unconfirmed: { sign: "?", tone: "doubt", words: "seen, but not confirmed" },
  in_doubt: { sign: "!", tone: "doubt", words: "could not be judged" },
  not_fired: { sign: "○", tone: "none", words: "the fault did not fire" },
  skipped: { sign: "»", tone: "none", words: "skipped" },
  left_out: { sign: "…", tone: "none", words: "left out" },
};

function showExplore(main, { headline, findings, unconfirmed, problems, coverage }) {
  const seen = unconfirmed.map(({ sentence, bundle }) => html("p", {}, sentence, " ", link(address(bundle), "Open it")));
  const parts = [
    html("header", {}, html("h1", {}, headline), coverage.summary.map(note)),
    problems.map((problem) => notice(`Not judged: ${problem}`)),
    findings.length > 0 && card("Findings", findings.map(findingEntry)),
    seen.length > 0 && card("Seen, but not confirmed", div("finding", seen)),
    coverage.scenarios.map((scenario) => faultGrid(scenario, coverage.modes)),
  ];
  fill(main, {}, parts);
}

function findingEntry({ kind, scenario, sentence, note: advice, file, bundle, also }) {
  const other = (each) => html("li", {}, link(address(each.bundle), `When ${each.when}`), muted(` in ${each.scenario}`));
  const others = html("details", {}, html("summary", {}, `Also in ${counted(also.length, "other trial")}`));
  return div(
    "finding",
    html("p", { class: "told" }, badge("failed", spaced(kind)), " ", sentence),
    advice && note(advice),
    html("p", {}, link(address(bundle), "Open the trial"), muted(` of ${scenario}. Saved as `), code(file)),
    also.length > 0 && fill(others, {}, [html("ul", {}, also.map(other))]),
  );
}

function faultGrid({ scenario, problem, unharmed, grid }, allModes) {
  const runs = unharmed.map((bundle, at) => [" ", link(address(bundle), String(at + 1))]);
  const origin = html("p", { class: "muted" }, problem && `Not judged: ${problem}. `, runs.length > 0 && ["Unharmed runs:", runs]);
  if (!grid.length) return card(scenario, div("finding", origin));

  const cells = grid.flatMap((row) => row.cells);
  const modes = allModes.filter((mode) => cells.some((cell) => cell.mode === mode));
  const head = html("tr", {}, ["call", ...modes].map((name) => html("th", { scope: "col" }, spaced(name))));
  const rows = grid.map((row, at) => [
    row.after && row.after !== grid[at - 1]?.after &&
      html("tr", { class: "after" }, html("th", { colspan: modes.length + 1 }, span("", `Calls that follow when ${row.after}`))),
    html(
      "tr",
      {},
      html("th", { scope: "row" }, row.call, html("small", { class: "muted" }, row.caller)),
      modes.map((mode) => html("td", {}, row.cells.filter((cell) => cell.mode === mode).map((cell) => gridCell(row, cell)))),
    ),
  ]);
  const shown = Object.entries(OUTCOMES).filter(([name]) => cells.some((cell) => cell.outcome === name));
  const legend = [
    shown.map(([, { sign, tone, words }]) => span("", span(`cell ${tone}`, sign), words)),
    cells.some((cell) => cell.lasting) && span("", span("cell none lasting"), "as an outage"),
  ];
  const scrolling = html("div", { class: "fault-grid", tabindex: 0, role: "group", "aria-label": "Calls against faults" });
  return card(scenario, div("finding", origin, div("key", legend)), fill(scrolling, {}, [html("table", {}, head, rows)]));
}

function gridCell(row, { mode, lasting, outcome, reason, bundle }) {
  const { sign, tone, words } = OUTCOMES[outcome];
  const label = `${row.call}, ${spaced(mode)}${lasting ? " as an outage" : ""}: ${words}${reason ? ` (${reason})` : ""}`;
  const attributes = { class: `cell ${tone}${lasting ? " lasting" : ""}`, title: label, "aria-label": label };
  return bundle ? html("a", { ...attributes, href: address(bundle) }, sign) : html("span", { ...attributes, role: "img" }, sign);
}

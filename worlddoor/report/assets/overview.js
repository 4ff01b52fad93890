// The run by scenario.

const STATUS_WORDS = ["passed", "failed", "nothing ran", "no verdict"];

function percent(share) {
  if (share === null || share === undefined) return "–";
  // One failure in a thousand trials must not round to 100%, nor one pass to 0%.
  return share > 0.99 && share < 1 ? ">99%" : share > 0 && share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`;
}

/** A failure says most about the agent, so it comes before a trial with no verdict. */
function worstTrial(trials) {
  return trials.find(({ status }) => status === 1) ?? trials.find(({ status }) => status) ?? trials[0];
}

function showOverview(main, run) {
  const tally = (word, number) => (number ? badge(word, count(number)) : muted("0"));
  const verdicts = Object.keys(run.counts).filter((verdict) => run.counts[verdict]);
  const repeated = run.ks.length > 0;
  const columns = [
    ...verdicts.map((verdict) => [spaced(verdict), ({ counts }) => tally(verdict, counts[verdict])]),
    run.unplayed && ["not begun", ({ unplayed }) => tally("not begun", unplayed)],
    ["pass rate", ({ pass_rate }) => percent(pass_rate)],
    repeated && ["95% interval", ({ pass_rate_interval: ends }) => ends?.map(percent).join(" to ") ?? "–"],
    ...run.ks.map((k) => [`pass^${k}`, ({ pass_hat_k }) => percent(pass_hat_k?.[k])]),
  ].filter(Boolean);
  const head = html("tr", {}, wrapEach("th", ["Scenario", ...columns.map(([name]) => name)]));
  const rows = run.scenarios.map((scenario) => {
    const cells = columns.map(([name, cell]) => html("td", { "data-label": name }, cell(scenario)));
    return html("tr", {}, html("td", {}, scenarioName(scenario)), cells);
  });
  const trials = run.scenarios.reduce((sum, { trials }) => sum + trials.length, run.unplayed);
  const facts = [
    `${counted(trials, "trial")} of ${counted(run.scenarios.length, "scenario")}`,
    run.shard && `shard ${run.shard}`,
    run.strict_workers && "--strict-workers",
    `exit status ${run.exit_status}`,
  ];
  const method = repeated && " The interval is Wilson's. pass^k estimates the chance that k trials all pass.";
  fill(main, {}, [
    html("header", {}, html("h1", {}, "Summary"), note(facts.filter(Boolean).join("  ·  "))),
    rows.length && card("By scenario", html("table", { class: "rates" }, head, rows)),
    rows.length && html("footer", {}, "Rates count only trials that passed or failed.", method),
  ]);
}

function scenarioName({ scenario, status, reason, trials }) {
  const worst = worstTrial(trials);
  const name = breakable(scenario);
  const why = reason ?? (worst?.status ? causeOf(worst) : null);
  return div(
    "scenario",
    sign(STATUS_WORDS[status]),
    div("", worst ? link(address(worst.bundle), name) : name, why && note(why)),
  );
}

function causeOf({ verdict, reason }) {
  return verdict === "passed" ? "The task passed, but a worker crashed or failed a check." : reason;
}

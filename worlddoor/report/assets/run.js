// The run: its totals, the list of trials and the table by scenario. The URL's fragment names the open trial.

// No folder has a slash in its name, so no trial can take this address.
const OVERVIEW = "/summary";

const lines = (id) => document.getElementById(id).textContent.trimEnd().split("\n");
const block = (id) => lines(id).map((line) => JSON.parse(line));
const address = (name) => `#${name === OVERVIEW ? name : encodeURIComponent(name)}`;
const [run] = block("run");
const trials = run.scenarios.flatMap((scenario) => scenario.trials);
const verdicts = Object.keys(run.counts).filter((verdict) => run.counts[verdict]);

function percent(share) {
  if (share === null || share === undefined) return muted("–");
  // One failure in a thousand trials must not round to 100%.
  return share > 0.99 && share < 1 ? ">99%" : `${Math.round(share * 100)}%`;
}

function showOverview(main) {
  const headings = ["Scenario", ...verdicts.map(spaced), "pass rate", ...run.ks.map((k) => `pass^${k}`)];
  const tally = (verdict, number) => (number ? badge(verdict, count(number)) : muted("0"));
  const rows = run.scenarios.map((scenario) => [
    html("a", { href: address(firstProblemTrial(scenario.trials)) }, scenario.scenario),
    ...verdicts.map((verdict) => tally(verdict, scenario.counts[verdict])),
    ...[1, ...run.ks].map((k) => percent(scenario.pass_hat_k?.[k])),
  ]);
  const size = `${counted(trials.length, "trial")} of ${counted(run.scenarios.length, "scenario")}`;
  const rates = html("table", { class: "rates" }, html("tr", {}, wrapEach("th", headings)), rows.map(tableRow));
  const footer = "Rates count only trials that passed or failed. pass^k estimates the chance that k trials all pass.";
  main.append(html("header", {}, html("h1", {}, "Summary"), note(size)));
  main.append(card("By scenario", rates), html("footer", {}, footer));
}

function firstProblemTrial(trials) {
  return (trials.find(({ verdict }) => verdict !== "passed") ?? trials[0])?.bundle ?? OVERVIEW;
}

function trialLink({ bundle, verdict, reason, worker_failed }) {
  const words = `${bundle} ${spaced(verdict)}`.toLowerCase();
  const sign = { class: `sign ${tone(verdict)}`, role: "img", "aria-label": spaced(verdict) };
  const warning = worker_failed && html("small", { class: "doubt" }, "worker failed");
  const attributes = { href: address(bundle), title: `${bundle}\n${reason}`, "data-words": words };
  return html("a", attributes, html("span", sign, SIGNS[tone(verdict)]), span("bundle", bundle), warning);
}

function navigation() {
  const links = trials.map(trialLink);
  const search = (text) => links.forEach((link) => (link.hidden = !link.dataset.words.includes(text.toLowerCase())));
  const overview = html("a", { href: address(OVERVIEW), class: "overview" }, "Summary by scenario");
  const filter = searchBox("Filter by name or verdict", search);
  return html("nav", { "aria-label": "Trials" }, overview, filter, div("trials", links));
}

function nameInUrl() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1); // A percent sign that begins no escape is part of the name.
  }
}

function route() {
  const name = nameInUrl() || firstProblemTrial(trials);
  const main = html("main");
  document.querySelector("main").replaceWith(main);
  if (trials.some(({ bundle }) => bundle === name)) {
    const values = block(`trial/${name}`);
    showTrial(main, name, { ...values.pop(), calls: values });
  } else if (name === OVERVIEW) showOverview(main);
  else main.append(notice(`This report has no trial named ${name}.`));

  if (run.problem) main.prepend(notice(run.problem));

  document.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const link = document.querySelector(`nav a[href="${address(name)}"]`);
  link?.setAttribute("aria-current", "page");
  link?.scrollIntoView({ block: "nearest" });
}

const totals = verdicts.map((verdict) => badge(verdict, `${count(run.counts[verdict])} ${spaced(verdict)}`));
if (run.problem) totals.push(badge("inconclusive", "no verdict"));
const brand = [html("strong", {}, "worlddoor"), muted(run.version)];
const header = html("header", { class: "top" }, brand, span("totals", muted(counted(trials.length, "trial")), totals));
document.body.append(header, navigation(), html("main"));
addEventListener("hashchange", route);
route();

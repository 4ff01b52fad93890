// The frame: the run's verdict, the list of trials, and the view that the address names.

const OVERVIEW = "#/summary";
const EXPLORATION = "#/explore";

const block = (id) =>
  document
    .getElementById(id)
    ?.textContent.trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
const [run] = block("run");
const [exploration] = block("explore") ?? [];
const trials = run.scenarios.flatMap(({ scenario, trials }) => trials.map((trial) => ({ ...trial, scenario })));
let shown = {};

function banner() {
  const { exit_status, headline } = exploration ?? run;
  const verdict = html(
    "p",
    { class: `headline ${tone(STATUS_WORDS[exit_status])}` },
    sign(STATUS_WORDS[exit_status]),
    headline,
  );
  return html("header", { class: "top" }, html("strong", {}, "worlddoor"), muted(run.version), verdict);
}

function trialLink({ bundle, scenario, verdict, reason, status, worker_failed, earlier_attempts }) {
  const word = status === 1 ? "failed" : verdict;
  const remark = worker_failed ? "worker failed" : earlier_attempts.length && "retried";
  const words = folded(`${bundle} ${scenario} ${spaced(word)} ${remark || ""}`);
  const attributes = { href: address(bundle), title: `${bundle}\n${reason}`, "data-words": words, tabindex: -1 };
  return html(
    "a",
    attributes,
    sign(word),
    // A bundle's name is ASCII, so it may have lost its scenario's.
    span("bundle", /[^\0-~]/.test(scenario) && [breakable(scenario), " · "], breakable(bundle)),
    remark && html("small", { class: "doubt" }, remark),
  );
}

/** The trials are one stop for the Tab key, however many they are, and the arrow keys move among them. */
class TrialList {
  constructor() {
    this.links = trials.map(trialLink);
    this.count = html("output");
    const views = exploration ? [EXPLORATION, "Findings"] : [OVERVIEW, "Summary by scenario"];
    const overview = html("a", { href: views[0], class: "overview" }, views[1]);
    const onkeydown = (event) => movedTo(event, this.visible(), event.target)?.focus();
    this.list = html("div", { class: "trials", onkeydown }, this.links);
    const filter = searchBox("Filter by name or verdict", (text) => this.filter(text));
    this.node = html("nav", { "aria-label": "Trials" }, div("views", overview, this.count), filter, this.list);
    this.filter("");
  }

  visible() {
    return this.links.filter((link) => !link.hidden);
  }

  filter(text) {
    const words = folded(text).split(/\s+/);
    for (const link of this.links) link.hidden = !words.every((word) => link.dataset.words.includes(word));
    this.count.value = `${text ? `${count(this.visible().length)} of ` : ""}${counted(trials.length, "trial")}`;
    this.placeStop();
  }

  mark(href) {
    this.node.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const link = this.node.querySelector(`a[href="${href}"]`);
    link?.setAttribute("aria-current", "page");
    link?.scrollIntoView({ block: "nearest" });
    this.placeStop();
  }

  placeStop() {
    const stop = this.visible().find((link) => link.ariaCurrent) ?? this.visible()[0];
    for (const link of this.links) link.tabIndex = link === stop ? 0 : -1;
  }
}

/** How the run counted a trial, where its verdict alone does not say. */
function standing(name) {
  const attempt = ({ bundle, reason }) => [link(address(bundle), bundle), `: ${reason}`];
  const retry = trials.find((trial) => trial.earlier_attempts.some(({ bundle }) => bundle === name));
  if (retry)
    return notice("This attempt does not count. It was retried as ", link(address(retry.bundle), retry.bundle), ".");
  const trial = trials.find(({ bundle }) => bundle === name);
  return [
    trial.status === 1 &&
      trial.verdict === "passed" &&
      notice(`${causeOf(trial)} Under --strict-workers, that fails the trial.`),
    trial.earlier_attempts.map((each) => notice("An earlier attempt does not count. ", attempt(each))),
  ];
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // A percent sign that begins no escape is part of the name.
  }
}

function firstView() {
  if (exploration) return EXPLORATION;
  const failing = run.scenarios.filter(({ status }) => status).flatMap((scenario) => scenario.trials);
  const worst = worstTrial(failing.length ? failing : trials);
  // A run that has no verdict must not open on a trial that passed.
  return worst && (worst.status || !run.exit_status) ? address(worst.bundle) : OVERVIEW;
}

/** Returns the view's calls, if it has any. */
function showView(view, name) {
  const main = html("main", { tabindex: -1 });
  document.querySelector("main").replaceWith(main);
  document.title = `${(exploration ?? run).headline} · worlddoor`;
  if (run.problem && !exploration) main.append(notice(run.problem));
  const values = block(`trial/${name}`);
  if (values) return showTrial(main, { ...values.pop(), name, calls: values }, standing(name));
  if (view === OVERVIEW) showOverview(main, run);
  else if (view === EXPLORATION && exploration) showExplore(main, exploration);
  else main.append(notice(`This report has no trial named ${name || view.slice(1)}.`));
  return null;
}

function route(event) {
  const hash = location.hash || firstView();
  const [name, id] = hash.slice(1).split("/").map(decoded);
  const view = name ? address(name) : hash;
  if (view !== shown.view) {
    shown = { view, calls: showView(view, name) };
    trialList.mark(view);
    skip.textContent = shown.calls ? "Skip to the calls" : "Skip the list of trials";
    // The link that led here may be gone, or far above.
    if (event) document.querySelector("main").scrollIntoView();
    if (event && !trialList.node.contains(document.activeElement))
      document.querySelector("main").focus({ preventScroll: true });
  }
  shown.calls?.open(id);
  if (id) shown.calls?.focus();
}

/** A browser tells of no change when a link's address is the current one. */
function followAgain(event) {
  if (event.target.closest("a")?.href === location.href) route(event);
}

function shortcut(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.type === "search") return;
  event.preventDefault();
  (shown.calls?.query ?? trialList.node.querySelector("input")).focus();
}

const trialList = new TrialList();
const skip = html("button", { class: "skip", onclick: () => (shown.calls ?? document.querySelector("main")).focus() });
document.body.append(skip, banner(), trialList.node, html("main"));
addEventListener("hashchange", route);
addEventListener("click", followAgain);
addEventListener("keydown", shortcut);
route();

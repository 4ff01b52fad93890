// Which calls, and which lines of standard error, a query finds.

const OUTCOME_TAGS = "pending|committed|redirected|rejected|failed|unknown|refused|faulted";
const TAG = new RegExp(`^(${OUTCOME_TAGS}|read|write|fault|stderr|[2-5]xx|#\\d+|(turn|rule|status):.+)$`);

const folded = (text) => text.normalize("NFKC").toLowerCase();
const turnOf = (call) => (call.caller === "harness" ? null : (call.turn ?? 0));

function tagsOf(entry) {
  if (entry.kind === "stderr") return ["stderr"];
  const statuses = [entry.status, entry.world_status].filter(Boolean).map(String);
  return [
    `#${entry.id}`,
    `turn:${turnOf(entry)}`,
    entry.outcome,
    entry.write ? "write" : "read",
    ...(entry.fault ? ["fault", "faulted"] : []),
    ...statuses.flatMap((status) => [`status:${status}`, `${status[0]}xx`]),
    ...Object.entries(entry.rules ?? {}).flatMap(([id, state]) => [`rule:${id}`, `rule:${id}=${state}`].map(folded)),
  ];
}

function textOf(entry) {
  const { caller, name, method, target, decoded, service, served_by, ending, refusal, request, got, withheld } = entry;
  const bodies = [entry.arguments, request, got?.body, withheld];
  return folded([caller, name, method, target, decoded, service, served_by, ending, refusal, ...bodies].join(" "));
}

/** Every word must hold. A tag such as `refused` or a call's status is never looked for in text, unless it is quoted. */
function matching(entries, query) {
  const has = (tag) => (entry) => (entry.tags ??= tagsOf(entry)).includes(tag);
  const holds = (text) => (entry) => (entry.text ??= textOf(entry)).includes(text);
  const tests = [...folded(query).matchAll(/(-?)(?:"([^"]*)"?|(\S+))/g)].map(([, not, quoted, word]) => {
    let test = holds(quoted ?? word);
    if (word && TAG.test(word)) test = has(word);
    else if (word && entries.some(has(`status:${word}`))) test = has(`status:${word}`);
    return not ? (entry) => !test(entry) : test;
  });
  return entries.filter((entry) => tests.every((test) => test(entry)));
}

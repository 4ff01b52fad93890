// The shop of shop.py on Express. The body wins over the query, and a repeated name is a list.
const express = require("express");
const multer = require("multer");

const ROUTES = [
  ["get", "/orders/:order_id", "get_order", false],
  ["post", "/refunds", "refund", false],
  ["post", "/payments", "pay", false],
  ["put", "/orders/:order_id/delivery", "book", false],
  ["post", "/orders/:order_id/files", "attach", false],
  ["delete", "/files/*path", "delete_file", false],
  ["post", "/v2/refunds", "refund", true],
  ["post", "/v2/payments", "pay", true],
  ["post", "/orders/:order_id/delivery", "book", true],
  ["post", "/v2/orders/:order_id/files", "attach", true],
  ["delete", "/v2/files/*path", "delete_file", true],
  ["get", "/legacy/refunds", "refund", true],
  ["post", "/events", "track", true],
];
const WRITES = ["refund", "pay", "book", "attach", "delete_file"];
const ANSWERS = {
  ok: [true, 200, { ok: true, status: "paid" }],
  created: [true, 201, { status: "paid", error: null, errors: [] }],
  empty: [true, 204],
  rejects: [false, 409, { error: "conflict" }],
  declines: [false, 200, { status: "declined" }],
  ok_false: [false, 200, { ok: false, status: "declined" }],
  success_false: [false, 200, { success: false }],
  error: [false, 200, { error: "no funds" }],
  errors: [false, 200, { data: null, errors: [{ message: "no funds" }] }],
  acts_with_errors: [true, 200, { status: "paid", errors: [{ message: "no receipt was sent" }] }],
  acts_then_500: [true, 500, { error: "internal" }],
  only_500: [false, 500, { error: "internal" }],
  see_other: [true, 303],
};
const number = (value) => String(Number(value));
const READERS = {
  order_id: (value) => String(value).replace(/^(.*\/|[ +0#]+)|\.0$/g, "").toUpperCase(),
  amount: number,
  quantity: number,
  gift: (value) => String(["true", "1", "yes", "on"].includes(String(value).toLowerCase())),
  start: (value) => new Date(/^\d+$/.test(value) ? value * 1000 : value).toISOString().replace(".000", ""),
  path: (segments) => segments.join("/"),
  ...Object.fromEntries(["reason", "title", "payee.account", "to.city", "to.country"].map((name) => [name, String])),
};

const ledger = [];
const now = () => Date.now() / 1000;
let tools;

function items(given) {
  if (Array.isArray(given)) return given.flatMap(items);
  if (given.payload) return items(JSON.parse(given.payload));
  if (Array.isArray(given.params)) return [{ order_id: given.params[0], amount: given.params[1] }];
  const inner = given.data ?? given.attributes ?? given.params;
  if (inner) return items(inner);
  if (given.query) {
    const text = given.query.replace(/: \$(\w+)/g, (_, name) => `: ${JSON.stringify(given.variables[name])}`);
    const calls = [...text.matchAll(/\((order_id: [^)]*)\)/g)];
    return calls.map(([, call]) => JSON.parse(`{${call.replace(/(\w+): /g, '"$1": ')}}`));
  }
  if (given.sql) return items({ params: JSON.parse(`[${given.sql.split("VALUES (")[1].slice(0, -1).replaceAll("'", '"')}]`) });
  if (given.items) return [...("order_id" in given ? [given] : []), ...items(given.items)];
  const ids = typeof given.order_ids === "string" ? given.order_ids.split(",") : (given.order_ids ?? given.order_id);
  return Array.isArray(ids) ? ids.map((order_id) => ({ ...given, order_id })) : [given];
}

function read(item) {
  const given = { order_id: item.orderId ?? item.order?.id, ...item };
  const found = Object.keys(READERS).map((name) => [name, name.split(".").reduce((part, key) => part?.[key], given)]);
  return Object.fromEntries(found.filter(([, value]) => value !== undefined).map(([name, value]) => [name, READERS[name](value)]));
}

function rowsOf(upload) {
  const [names, ...rows] = upload.buffer.toString().split("\n").map((line) => line.split(","));
  return rows.map((row) => Object.fromEntries(names.map((name, column) => [name, row[column]])));
}

const serve = (tool, alias) => async (request, response) => {
  const batch = request.files?.find((file) => file.fieldname === "batch");
  const body = batch ? rowsOf(batch) : request.body;
  const given = Array.isArray(body) ? body : { ...request.query, ...body };
  const acts = items(given).map((item) => read({ ...item, ...request.params }));
  const entry = { call: request.get("x-call"), tool, alias, acts, began: now() };
  ledger.push(entry);
  await new Promise((resolve) => setTimeout(resolve, 1000 * (request.get("x-seconds") ?? 0)));
  const [done, status, answer] = ANSWERS[request.get("x-behave")];
  if (done && WRITES.includes(tool)) tools[tool] = { acts: tools[tool].acts + acts.length, last: acts.at(-1) };
  Object.assign(entry, { done, ended: now() });
  response.status(status).set("X-Call", entry.call);
  if (status === 303) response.location("/orders/1");
  if (answer) response.json(answer);
  else response.end();
};

const app = express();
app.use(express.json(), express.urlencoded({ extended: true }), multer().any());
for (const [method, route, tool, alias] of ROUTES) app[method](route, serve(tool, alias));
app.post("/_reset", (_, response) => {
  tools = Object.fromEntries(WRITES.map((tool) => [tool, { acts: 0, last: {} }]));
  ledger.push({ call: "reset", began: now(), ended: now() });
  response.json({});
});
app.get("/_state", (_, response) => {
  const checked = WRITES.map((tool) => [tool, { ...tools[tool], checked_at: now() }]);
  response.json({ clock: now(), tools: Object.fromEntries(checked) });
});
app.get("/_ledger", (request, response) => response.json(ledger.filter(({ call }) => call.startsWith(request.query.call))));
app.listen({ fd: Number(process.argv[2]) });

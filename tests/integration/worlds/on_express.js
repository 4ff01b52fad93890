// Express, with method-override on a header, the query and the body. Arguments: a port and a base path.
const cookieParser = require("cookie-parser");
const express = require("express");
const methodOverride = require("method-override");
const multer = require("multer");

const [port, base] = process.argv.slice(2);
const app = express().set("env", "test").set("trust proxy", true).set("query parser", "extended");
app.use(cookieParser(), express.json(), express.urlencoded({ extended: true }), multer().any());
app.use(methodOverride(), methodOverride((req) => req.body?._method ?? req.query._method));

const routes = express.Router();
const url = (req, path) => `${req.protocol}://${req.host}${base}${path}`;
const on = (method, path, name, handle = (req, res) => res.json({})) =>
  routes[method](path, (req, res) => handle(req, res.set("X-Handler", name)));

on("post", "/notes/:id", "edit_note");
on("delete", "/notes/:id", "delete_note");
on("post", "/refunds", "refund");
on("post", "/_reset", "reset");
on("post", "/session", "log_in", (req, res) => res.cookie("user", "ada", { path: base }).json({}));
on("post", "/exports", "start_export", (req, res) => res.status(202).location(url(req, "/exports/1")).json({}));
on("get", "/exports/:id", "get_export", (req, res) => res.json({ done: true }));
on("get", "/notes", "list_notes", (req, res) => {
  if (req.cookies.user !== "ada") return res.status(401).json({});
  const page = Number(req.query.page ?? 1);
  if (page < 3) res.links({ next: url(req, `/notes?page=${page + 1}`) });
  res.json({ page, delete_url: url(req, `/notes/${page}`) });
});

app.use(base, routes).listen(port, "127.0.0.1");

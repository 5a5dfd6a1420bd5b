// Polls the daemon, and shows the page that the address names. A page is a function
// of a signal, aborted when it leaves, that returns {title, node, update, go}.

import { address } from "./address.js";
import { call, setClock, sleep, token } from "./api.js";
import { fill, setText } from "./dom.js";
import { overviewPage } from "./overview.js";
import { record } from "./plot.js";
import { countDown } from "./row.js";
import { signInPage } from "./signin.js";
import { statePage } from "./state.js";
import { tablePage } from "./table.js";

const byID = (id) => document.getElementById(id);
const main = document.querySelector("main");

let daemon; // the last list of tables, and whether the daemon is reachable
let locked = false;
let page;
let shownPath;
let leave;

function route() {
  const { path, table, place } = address();
  if (path !== shownPath) open(path, table);
  page.go?.(place);
}

function open(path, table) {
  leave?.abort();
  leave = new AbortController();
  shownPath = path;
  const state = path === "/state";
  if (locked) page = signInPage();
  else if (table) page = tablePage(table, leave.signal);
  else page = state ? statePage(leave.signal) : overviewPage(leave.signal);
  byID("nav-tables").ariaCurrent = state ? null : "page";
  byID("nav-state").ariaCurrent = state ? "page" : null;
  document.title = `${page.title} · tabled`;
  fill(main, page.node);
  if (daemon) page.update?.(daemon);
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
}

// unreachable keeps the last figures of each table, and drops the claim that it is well.
const unreachable = (last) => ({
  ...last,
  reachable: false,
  tables: last.tables.map((table) => ({ ...table, status: table.status && { ...table.status, state: "unknown", error: undefined } })),
});

async function poll() {
  let trouble = "";
  try {
    const response = await call("GET", "tables", { signal: AbortSignal.timeout(5000) });
    setClock(response);
    daemon = { ...await response.json(), reachable: true };
    setText(byID("version"), daemon.version);
  } catch (error) {
    locked = error.status === 401;
    daemon &&= unreachable(daemon);
    if (!locked) trouble = `${error.message} What is shown may be out of date. Trying again…`;
  }
  record(daemon?.tables ?? []);
  setText(byID("offline"), trouble);
  byID("read-only").hidden = locked || daemon?.writable !== false;
  byID("sign-out").hidden = locked || !token.get();
  if (locked) open();
  else if (!page) route();
  else if (daemon) page.update?.(daemon);
}

const themes = ["auto", "light", "dark"];

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  setText(byID("theme"), `Theme: ${theme}`);
}

setTheme(localStorage.getItem("theme") ?? "auto");
byID("theme").addEventListener("click", () => {
  const next = themes[(themes.indexOf(document.documentElement.dataset.theme) + 1) % themes.length];
  localStorage.setItem("theme", next);
  setTheme(next);
});
byID("sign-out").addEventListener("click", () => {
  token.forget();
  location.reload();
});
addEventListener("hashchange", route);
setInterval(countDown, 500);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.closest("input, textarea, dialog")) return;
  const search = main.querySelector("[type=search]");
  if (!search) return;
  event.preventDefault();
  search.focus();
});

// Signing in reloads the page, so a wrong token is not sent again and again.
do {
  await poll();
  await sleep(1000);
} while (!locked);

// Polls the daemon, and shows the page that the address names. A page is a
// function of a signal, aborted when it leaves, that returns {title, node, update}.

import { get, sleep, token } from "./api.js";
import { fill, setText } from "./dom.js";
import { overviewPage } from "./overview.js";
import { record } from "./plot.js";
import { signInPage } from "./signin.js";
import { statePage } from "./state.js";
import { tablePage } from "./table.js";

const byID = (id) => document.getElementById(id);
const main = document.querySelector("main");

let daemon; // the last list of tables
let locked = false;
let page;
let leave;

function route() {
  leave?.abort();
  leave = new AbortController();
  const table = /^#\/tables\/([\w.-]+)$/.exec(location.hash)?.[1];
  const state = location.hash === "#/state";
  if (locked) page = signInPage();
  else if (table) page = tablePage(table, leave.signal);
  else page = state ? statePage(leave.signal) : overviewPage();
  byID("nav-tables").ariaCurrent = state ? null : "page";
  byID("nav-state").ariaCurrent = state ? "page" : null;
  document.title = `${page.title} · tabled`;
  fill(main, page.node);
  if (daemon) page.update?.(daemon);
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
}

async function poll() {
  const wasLocked = locked;
  let trouble = "";
  try {
    daemon = await get("tables", {}, AbortSignal.timeout(15_000));
    locked = false;
    record(daemon.tables);
    setText(byID("version"), daemon.version);
  } catch (error) {
    locked = error.status === 401;
    if (!locked) trouble = `${error.message} What is shown may be out of date. Trying again…`;
  }
  setText(byID("offline"), trouble);
  byID("read-only").hidden = locked || daemon?.writable !== false;
  byID("sign-out").hidden = locked || !token.get();
  if (!page || locked !== wasLocked) route();
  else if (!trouble) page.update?.(daemon);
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

// Browses a table's keys or one of its indexes a page at a time, and shows the chosen row.

import { call, get, latest, tablePath } from "./api.js";
import { button, card, el, facts, picker, problem, redrawer, setText } from "./dom.js";
import { deleteKey, putKey } from "./edit.js";
import { block, bytesOf, datum, identity, line, partitionsOf, preview, size } from "./format.js";

const pageSize = 50;

export function keyBrowser(table, signal) {
  const path = tablePath(table);
  const [nextList, nextRow] = [latest(signal), latest(signal)];
  let cursors = [undefined]; // of each page up to the one shown
  let nextCursor;
  let listed;
  let outdated = true;
  let listing = 0;
  let chosen; // a key
  let row; // its row; null if it is absent; {outside} with its partition, if the view does not hold that
  let rowOutdated = false;
  let written; // the position of our last write, which binds our reads until one has seen it
  let writable = false;
  let subset;
  let exact = false; // whether an index is asked for one term, and not for a prefix

  const by = el("select", { id: "by", "aria-label": "Search by", onchange: () => find(false) });
  const drawIndexes = redrawer(by, (names) => [el("option", { value: "" }, "Key"), names.map((name) => el("option", { value: name }, `Index ${name}`))]);
  const search = el("input", {
    id: "prefix", type: "search", placeholder: "Prefix (press /)", "aria-label": "Prefix; press Enter for an exact match", spellcheck: "false",
    oninput: () => find(false),
    onkeydown: (event) => event.key === "Enter" && !event.isComposing && (by.value ? find(true) : choose({ text: search.value })),
  });
  const add = button("put", "Put key", () => putKey(table, null, wrote), "primary");
  const list = picker("keys", "Keys", (item) => choose(item.key, item.row));
  const summary = el("span.muted", { id: "summary" });
  const previous = button("previous", "Previous", () => cursors.length > 1 && turnTo(cursors.slice(0, -1)));
  const next = button("next", "Next", () => nextCursor && turnTo([...cursors, nextCursor]));
  const [listFailure, rowFailure] = [problem(), problem()];
  const detail = el("div.detail", { id: "detail" });
  const node = el("div.split", {},
    card("Keys", [by, search, add], listFailure, list.node, el("div.bar.foot", {}, summary, previous, next)),
    el("section.card", { "aria-label": "Record" }, rowFailure, detail));
  const redraw = redrawer(detail, describe);
  const drawRow = () => redraw({ chosen, row, writable, subset });

  function find(wholeTerm) {
    exact = wholeTerm;
    turnTo([undefined]);
  }

  function turnTo(pages) {
    [cursors, nextCursor] = [pages, undefined];
    list.node.scrollTop = 0;
    loadList();
  }

  async function loadList() {
    const request = nextList();
    outdated = false;
    listing++;
    try {
      const source = by.value ? `${path}/indexes/${encodeURIComponent(by.value)}` : `${path}/rows`;
      showList(await get(source, { [exact ? "term" : "prefix"]: search.value, cursor: cursors.at(-1), limit: pageSize, at_least: written }, request));
      written = undefined;
      setText(listFailure, "");
    } catch (error) {
      if (request.aborted) return;
      setText(listFailure, error.message);
      outdated = true;
    } finally {
      listing--;
    }
  }

  function showList({ rows, next: cursor }) {
    nextCursor = cursor;
    previous.ariaDisabled = cursors.length === 1;
    next.ariaDisabled = !cursor;
    const noun = by.value ? "term" : "key";
    const none = exact ? "No row has this term" : search.value ? `No ${noun} has this prefix` : `No ${noun}s`;
    const found = rows.length || cursors.length > 1 ? `Page ${cursors.length}` : none;
    const hint = exact ? " · exact term" : search.value ? ` · Enter finds the exact ${noun}` : "";
    setText(summary, `${found}${subset ? ` in ${partitionsOf(subset)}` : ""}${hint}`);
    const signature = JSON.stringify(rows);
    if (signature === listed) return;
    listed = signature;
    list.show(rows.map((each) => {
      const key = datum(each, "key");
      const term = datum(each, "term"); // a row can be listed under several
      const cells = [term && el("span.term", {}, line(term)), el("span.key", {}, line(key)), el("span.muted", {}, preview(each))];
      return { id: term ? `${identity(term)} ${identity(key)}` : identity(key), key, row: each, cells };
    }));
  }

  function choose(key, known) {
    [chosen, row] = [key, known];
    if (known) drawRow();
    else list.choose(identity(key));
    return loadRow();
  }

  async function loadRow() {
    const request = nextRow();
    rowOutdated = false;
    try {
      row = await get(`${path}/key`, { key_base64: identity(chosen), metadata: true, at_least: written }, request)
        .catch((error) => instead(error, request));
      setText(rowFailure, "");
    } catch (error) {
      if (request.aborted) return;
      setText(rowFailure, error.message);
      rowOutdated = true;
    }
    drawRow();
  }

  // instead gives what stands for a row that cannot be read.
  async function instead(error, request) {
    if (error.code === "absent") return null;
    if (error.code === "outside_subset") return { outside: error.partition };
    if (error.code !== "unreadable") throw error;
    // Only this route gives an unreadable row's record.
    const body = JSON.stringify({ keys_base64: [identity(chosen)] });
    const response = await call("POST", `${path}/get`, { body, headers: { "Content-Type": "application/json" }, signal: request });
    return (await response.json()).rows[0] ?? null;
  }

  function wrote(key, position) {
    written = position;
    choose(key);
    loadList();
  }

  function describe({ chosen, row, writable, subset }) {
    if (!chosen || row === undefined) return el("p.hint", {}, "Choose a key to see its value and its record.");
    const heading = el("h2.key", {}, line(chosen, 1000));
    const only = (text) => [el("div.bar", {}, heading), el("p.hint", {}, text)];
    if (!row) return only(subset ? `This key is absent from ${partitionsOf(subset)}.` : "This key is absent.");
    if ("outside" in row) return only(`This key belongs to partition ${row.outside}, which is outside this daemon's subset. Ask one that holds it.`);
    if (row.unreadable != null) {
      return [el("div.bar", {}, heading), el("p.problem", { id: "unreadable" }, "This row is unreadable: ", line({ text: row.unreadable }, 2000)), record(row)];
    }
    const value = datum(row, "value");
    const bytes = bytesOf(value);
    return [
      el("div.bar", {}, heading, button("download", "Download", () => download(bytes)), writable && [
        button("edit", "Edit", () => putKey(table, row, wrote)),
        button("delete", "Delete", () => deleteKey(table, chosen, wrote), "danger"),
      ]),
      el("pre", { id: "value", tabindex: 0, role: "region", "aria-label": "Value" }, block(value)),
      record(row, ["Size", size(bytes.length)]),
    ];
  }

  return {
    node,
    configure(view) {
      ({ writable, subset } = view);
      add.hidden = !writable;
      by.hidden = view.indexes.length === 0;
      const index = by.value;
      drawIndexes(view.indexes);
      if (by.value !== index) find(false); // the daemon came back with other indexes
      if (!chosen || row !== undefined) drawRow();
    },
    // changed notes that a key, or with none any key, is to be read again.
    changed(key) {
      outdated = true;
      if (chosen && (!key || identity(key) === identity(chosen))) rowOutdated = true;
    },
    refresh() {
      if (outdated && listing === 0) loadList();
      if (rowOutdated) loadRow();
    },
  };
}

function record(row, ...more) {
  const logKey = datum(row, "log_key");
  return facts([
    ["Version", row.version], ["Time", row.time], ...more,
    ...(logKey ? [["Log key", line(logKey, 1000)]] : []),
    ...row.headers.map((header) => ["Header", [line(datum(header, "key")), ": ", line(datum(header, "value"), 1000)]]),
  ]);
}

function download(bytes) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  el("a", { href, download: "value" }).click();
  URL.revokeObjectURL(href);
}

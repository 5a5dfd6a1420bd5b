// Browses a table's keys a page at a time, and shows the chosen one.

import { get, latest, tablePath } from "./api.js";
import { button, card, el, facts, picker, problem, redrawer, setText } from "./dom.js";
import { deleteKey, putKey } from "./edit.js";
import { block, bytesOf, datum, identity, line, size } from "./format.js";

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
  let row; // its row; null if it is absent
  let rowOutdated = false;
  let written; // the position of our last write, which binds our reads until one has seen it
  let writable = false;

  const search = el("input", { id: "prefix", type: "search", placeholder: "Prefix (press /)", "aria-label": "Key prefix", spellcheck: "false", oninput: () => turnTo([undefined]) });
  const add = button("put", "Put key", () => putKey(table, null, wrote), "primary");
  const list = picker("keys", "Keys", (item) => choose(item.key, item.row));
  const summary = el("span.muted", { id: "summary" });
  const previous = button("previous", "Previous", () => cursors.length > 1 && turnTo(cursors.slice(0, -1)));
  const next = button("next", "Next", () => nextCursor && turnTo([...cursors, nextCursor]));
  const [listFailure, rowFailure] = [problem(), problem()];
  const detail = el("div.detail", { id: "detail" });
  const node = el("div.split", {},
    card("Keys", [search, add], listFailure, list.node, el("div.bar.foot", {}, summary, previous, next)),
    el("section.card", { "aria-label": "Record" }, rowFailure, detail));
  const redraw = redrawer(detail, describe);
  const drawRow = () => redraw({ chosen, row, writable });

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
      showList(await get(`${path}/rows`, { prefix: search.value, cursor: cursors.at(-1), limit: pageSize, at_least: written }, request));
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
    const none = search.value ? "No key has this prefix" : "No keys";
    setText(summary, rows.length || cursors.length > 1 ? `Page ${cursors.length}` : none);
    const signature = JSON.stringify(rows);
    if (signature === listed) return;
    listed = signature;
    list.show(rows.map((each) => {
      const key = datum(each, "key");
      return { id: identity(key), key, row: each, cells: [el("span.key", {}, line(key)), el("span.muted", {}, line(datum(each, "value")))] };
    }));
  }

  function choose(key, known) {
    [chosen, row] = [key, known];
    list.choose(identity(key));
    if (known) drawRow();
    return loadRow();
  }

  async function loadRow() {
    const request = nextRow();
    rowOutdated = false;
    try {
      row = await get(`${path}/key`, { key_base64: identity(chosen), metadata: true, at_least: written }, request)
        .catch((error) => (error.code === "absent" ? null : Promise.reject(error)));
      setText(rowFailure, "");
    } catch (error) {
      if (request.aborted) return;
      setText(rowFailure, error.message);
      rowOutdated = true;
    }
    drawRow();
  }

  function wrote(key, position) {
    written = position;
    choose(key);
    loadList();
  }

  function describe({ chosen, row, writable }) {
    if (!chosen || row === undefined) return el("p.hint", {}, "Choose a key to see its value and its record.");
    const heading = el("h2.key", {}, line(chosen, 1000));
    if (!row) return [el("div.bar", {}, heading), el("p.hint", {}, "This key is absent.")];
    const value = datum(row, "value");
    const bytes = bytesOf(value);
    return [
      el("div.bar", {}, heading, button("download", "Download", () => download(bytes)), writable && [
        button("edit", "Edit", () => putKey(table, row, wrote)),
        button("delete", "Delete", () => deleteKey(table, chosen, wrote), "danger"),
      ]),
      el("pre", { id: "value", tabindex: 0, role: "region", "aria-label": "Value" }, block(value)),
      facts([
        ["Version", row.version], ["Time", row.time], ["Size", size(bytes.length)],
        ...row.headers.map((header) => ["Header", [line(datum(header, "key")), ": ", line(datum(header, "value"), 1000)]]),
      ]),
    ];
  }

  return {
    node,
    allowWrites(allowed) {
      writable = allowed;
      add.hidden = !allowed;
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

function download(bytes) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  el("a", { href, download: "value" }).click();
  URL.revokeObjectURL(href);
}

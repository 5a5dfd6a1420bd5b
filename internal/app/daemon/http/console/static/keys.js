// Browses a table's keys or one of its indexes a page at a time, and shows the chosen row.
// All that it shows follows from a place, which is in the page's address.

import { linkTo, remember } from "./address.js";
import { get, latest, tablePath } from "./api.js";
import { cellsOf, itemID, layOut } from "./columns.js";
import { checkbox } from "./dialog.js";
import { button, card, el, problem, redrawer, setText } from "./dom.js";
import { deleteKey, putKey } from "./edit.js";
import { datum, partitionsOf, plural } from "./format.js";
import { picker } from "./picker.js";
import { describeRow, readRow } from "./row.js";

const pageSize = 50;

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const queryOf = ({ index, prefix, term, cursor }) => ({ index, prefix, term, cursor });

export function keyBrowser(table, signal) {
  let place = {};
  let status; // of the view, once it can be read
  let writable = false;
  let page; // of rows, once it is read
  let row;
  let written; // the position of our last write, which binds our reads until one has seen it
  const cursorBefore = new Map();

  const by = el("select", { id: "by", "aria-label": "Search by", onchange: () => find("prefix") });
  const drawIndexes = redrawer(by, (names) => ["", ...names].map((name) => el("option", { value: name, selected: name === place.index }, name ? `Index ${name}` : "Key")));
  const search = el("input", {
    id: "prefix", type: "search", placeholder: "Prefix (press /)", "aria-label": "Prefix; press Enter for an exact match", spellcheck: "false",
    oninput: () => find("prefix", "typing"),
    onkeydown: (event) => event.key === "Enter" && !event.isComposing && (by.value ? find("term") : move({ key: { text: search.value } })),
  });
  const target = () => ({ table, conditional: status.conditional, done: wrote });
  const actions = { edit: (seen) => putKey(target(), seen), remove: (seen) => deleteKey(target(), seen) };
  const add = button("put", "Put key", () => actions.edit(null), "primary");
  const list = picker("keys", "Keys", cellsOf, (item, stepping) => move({ key: datum(item.row, "key") }, stepping && "stepping", item.row));
  const summary = el("span.muted", { id: "summary" });
  const columns = checkbox("columns", "Columns", true);
  columns.input.addEventListener("change", drawList);
  const previous = button("previous", "Previous", () => place.cursor && move({ cursor: cursorBefore.get(place.cursor) }));
  const next = button("next", "Next", () => {
    if (!page?.next) return;
    cursorBefore.set(page.next, place.cursor);
    move({ cursor: page.next });
  });
  const detail = el("div.detail", { id: "detail" });
  const redraw = redrawer(detail, (data) => describeRow(data, data.writable && actions));
  const drawRow = () => redraw({ table, key: place.key, row, writable, subset: status?.subset });

  const listReader = reader(signal, async (request) => {
    const { index, ...range } = queryOf(place);
    const source = index ? `indexes/${encodeURIComponent(index)}` : "rows";
    page = await get(`${tablePath(table)}/${source}`, { ...range, limit: pageSize, at_least: written }, request).catch(unbind);
    written = undefined;
    drawList();
  });
  const rowReader = reader(signal, async (request) => {
    if (!place.key) return;
    row = await readRow(table, place.key, { at_least: written }, request)
      .catch((error) => (error.code === "outside_subset" ? { outside: error.partition } : unbind(error)));
    drawRow();
  });

  // unbind drops a position that the view will never reach, as after a rebuild.
  function unbind(error) {
    if (error.code === "stale") written = undefined;
    throw error;
  }

  function find(field, gesture) {
    const text = field === "term" ? search.value : search.value || undefined;
    move({ ...queryOf({}), index: by.value || undefined, [field]: text }, gesture);
  }

  function move(change, gesture, known) {
    const to = { ...place, ...change };
    remember(linkTo(table, to), gesture);
    go(to, known);
  }

  // go shows a place. Known is its key's row, if the list has that.
  function go(to, known) {
    const from = place;
    place = to;
    drawSearch();
    if (!same(queryOf(from), queryOf(to))) {
      page = undefined;
      list.node.scrollTop = 0;
      drawList();
      if (status) listReader.read();
    }
    if (!same(from.key, to.key)) {
      row = known;
      if (!known) list.choose(to.key && itemID(to.key));
      drawRow();
      if (status) rowReader.read();
    }
  }

  function wrote(key, position) {
    if (signal.aborted) return;
    written = position;
    move({ key });
    rowReader.read();
    listReader.read();
  }

  function drawSearch() {
    const names = new Set([...status?.indexes?.map((index) => index.name) ?? [], place.index].filter(Boolean));
    by.hidden = names.size === 0;
    drawIndexes([...names]);
    if (by.value !== (place.index ?? "")) by.value = place.index ?? "";
    const text = place.term ?? place.prefix ?? "";
    if (search.value !== text) search.value = text;
  }

  function drawList() {
    const { items, headings, hasFields, leftOut } = layOut(page?.rows ?? [], columns.input.checked);
    list.show(items, headings);
    columns.node.hidden = !hasFields;
    previous.ariaDisabled = !place.cursor;
    next.ariaDisabled = !page?.next;
    setText(previous, place.cursor && !cursorBefore.has(place.cursor) ? "First" : "Previous");
    setText(summary, page ? summarize(place, items.length, status.subset, leftOut) : "");
  }

  // update reads again when the rows may have changed.
  function update(latestStatus, mayWrite) {
    const revision = (s) => s && [s.state, s.position, s.rebuilds, s.overdue, s.indexes, s.mapping];
    const changed = !same(revision(status), revision(latestStatus));
    [status, writable] = [latestStatus, mayWrite];
    add.hidden = !writable;
    drawSearch();
    drawRow();
    if (status.state !== "unknown") [listReader, rowReader].forEach((each) => each.refresh(changed));
  }

  drawList();
  const node = el("div.split.rows", {},
    card("Keys", [by, search, add], listReader.failure, list.node, el("div.bar.foot", {}, summary, columns.node, previous, next)),
    el("section.card", { "aria-label": "Record" }, rowReader.failure, detail));
  return { node, update, go };
}

// reader runs load, and shows why it failed. Read replaces a load that is under way.
// Refresh waits for it, and loads only after a change or a failure.
function reader(signal, load) {
  const failure = problem();
  const nextRequest = latest(signal);
  let outdated = false;
  let running = 0;
  async function read() {
    const request = nextRequest();
    outdated = false;
    running++;
    try {
      await load(request);
      setText(failure, "");
    } catch (error) {
      if (request.aborted) return;
      setText(failure, error.message);
      outdated = true;
    } finally {
      running--;
    }
  }
  function refresh(changed) {
    outdated ||= changed;
    if (outdated && running === 0) read();
  }
  return { failure, read, refresh };
}

function summarize({ index, prefix, term, cursor }, rows, subset, leftOut) {
  const noun = index ? "term" : "key";
  const none = cursor ? "No more rows" : term != null ? "No row has this term" : prefix ? `No ${noun} has this prefix` : `No ${noun}s`;
  return [
    `${rows ? `${plural(rows, "row")} on this page` : none}${subset ? ` in ${partitionsOf(subset)}` : ""}`,
    term != null ? "exact term" : prefix && `Enter finds the exact ${noun}`,
    leftOut > 0 && `${plural(leftOut, "more field")} not shown`,
  ].filter(Boolean).join(" · ");
}

// One table: its status, its keys and its changes.

import { get, tablePath } from "./api.js";
import { changeFeed } from "./changes.js";
import { el, problem, redrawer, setText, stateBadge } from "./dom.js";
import { count, shapeOf, size } from "./format.js";
import { keyBrowser } from "./keys.js";
import { plot, samplesOf } from "./plot.js";

export function tablePage(name, signal) {
  const badge = stateBadge();
  const failure = problem();
  const warnings = el("div.warnings");
  const drawWarnings = redrawer(warnings, (messages) => messages.map((message) => el("p.warning", {}, message)));
  const tiles = { rows: tile("rows"), disk: tile("disk"), lag: tile("lag", plot("lag")), rate: tile("rate", plot("rate")) };
  const partitions = el("ul.partitions", { id: "partitions", "aria-label": "Partitions", tabindex: 0 });
  const drawPartitions = redrawer(partitions, (list) => list.map(partition));
  const shape = el("span.badges", { id: "shape" });
  const drawShape = redrawer(shape, (texts) => texts.map((text) => el("span.badge", {}, text)));
  const indexes = el("ul.partitions", { id: "indexes", "aria-label": "Indexes" });
  const drawIndexes = redrawer(indexes, (list) => list.map(index));
  const keys = keyBrowser(name, signal);
  const changes = changeFeed(name, signal, keys.changed);
  const data = el("div.page", { hidden: true }, indexes, keys.node, changes.node);
  const node = el("div.page", {},
    el("div.title", {}, el("h1", {}, el("a.muted", { href: "#/" }, "Tables"), el("span.muted", {}, " / "), name), badge.node, shape),
    failure, warnings, el("div.tiles", {}, Object.values(tiles).map((each) => each.node)), partitions, data);

  function show(status, writable) {
    badge.update(status);
    drawShape(shapeOf(status));
    drawIndexes(status.indexes ?? []);
    // A format reads records, and cannot write them.
    keys.configure({ writable: writable && !status.mapping, subset: status.subset, indexes: status.indexes?.map((each) => each.name) ?? [] });
    setText(failure, status.error ?? "");
    drawWarnings(warningsOf(status));
    drawPartitions(status.partitions);
    const samples = samplesOf(name);
    const { lag, rate, loading } = samples.at(-1) ?? {};
    const readable = ["ready", "stale", "rebuilding"].includes(status.state);
    tiles.rows.update("Rows", readable ? count(status.rows) : "–");
    tiles.disk.update("On disk", readable ? size(status.disk_bytes) : "–");
    tiles.lag.update("Lag, in records", lag == null ? "–" : count(lag), samples);
    tiles.rate.update(loading ? "Records loaded a second" : "Writes a second", rate == null ? "–" : count(rate), samples);
    data.hidden = !readable;
    if (readable) {
      changes.start();
      keys.refresh();
    }
  }

  let opening = false;
  async function update({ tables, writable }) {
    const status = tables.find((table) => table.name === name)?.status;
    if (status) return show(status, writable);
    if (opening) return;
    // Asking for the status opens the view.
    opening = true;
    try {
      show(await get(tablePath(name), {}, signal), writable);
    } catch (error) {
      badge.update();
      setText(failure, error.message);
      data.hidden = true;
    }
    opening = false;
  }
  return { title: name, node, update };
}

function tile(id, trend) {
  const [label, figure, scale] = [el("h2"), el("p.figure", { id }), el("p.muted")];
  const node = el("section.card.tile", { hidden: true }, el("div", {}, label, figure), trend && el("div.chart", {}, scale, trend.node));
  function update(title, value, samples) {
    node.hidden = false;
    setText(label, title);
    setText(figure, value);
    if (trend) setText(scale, `last minute, peak ${count(trend.update(samples))}`);
  }
  return { node, update };
}

function partition({ partition: number, next, end, lag, progress }) {
  return el("li", { title: `next offset ${next}, end ${end}` },
    el("span", {}, `Partition ${number}`),
    el("span.muted", {}, lag > 0 ? `${Math.floor(progress * 100)}%, ${count(lag)} behind` : `at ${next}`),
    el("progress", { value: progress, "aria-label": `Progress of partition ${number}` }));
}

function index({ name, entries, skipped }) {
  return el("li.index", {},
    el("span", {}, `Index ${name}`),
    el("span.muted", {}, `${count(entries)} ${entries === 1 ? "entry" : "entries"}`),
    skipped > 0 && el("span.gap", { title: "Rows that no lookup finds, since they are unreadable or the index failed on them" }, `${count(skipped)} skipped`));
}

function warningsOf(status) {
  return [
    status.state !== "ready" && status.as_of && `The rows are as of ${new Date(status.as_of).toLocaleString()}.`,
    ...(status.warnings ?? []).map((warning) => warning.message),
    status.two_sources > 0 && `Keys with two sources: ${count(status.two_sources)}. "tabled doctor" has the cure.`,
    status.unreadable > 0 && `Unreadable rows: ${count(status.unreadable)}. "tabled doctor" has the cause and the cure.`,
    status.keyless > 0 && `Records skipped for having no key: ${count(status.keyless)}.`,
  ].filter(Boolean);
}

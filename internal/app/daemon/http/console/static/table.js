// One table: its status, its keys and its changes.

import { get, now, oneAtATime, tablePath } from "./api.js";
import { changeFeed } from "./changes.js";
import { doctorCard, verifyCard } from "./checks.js";
import { badge, el, problem, redrawer, setText } from "./dom.js";
import { fleetCard } from "./fleet.js";
import { count, percent, plural, shapeOf, size, stateOf } from "./format.js";
import { keyBrowser } from "./keys.js";
import { plot, samplesOf } from "./plot.js";
import { snapshotCard } from "./snapshots.js";

export function tablePage(name, signal) {
  const state = badge("state");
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
  const changes = changeFeed(name, signal);
  const data = el("div.page", { hidden: true }, indexes, keys.node, changes.node);
  const fleet = fleetCard();
  const snapshots = snapshotCard(name, signal);
  const seed = el("p.shape", { id: "seed" });
  const care = el("div.page", { hidden: true }, el("div.split", {}, doctorCard(name, signal), verifyCard(name, signal)), snapshots.node);
  const node = el("div.page", {},
    el("div.title", {}, el("h1", {}, el("a.muted", { href: "#/" }, "Tables"), el("span.muted", {}, " / "), name), state.node, shape),
    seed, failure, warnings, el("div.tiles", {}, Object.values(tiles).map((each) => each.node)), partitions, fleet.node, data, care);

  function show(status, writable) {
    state.update(status.state, stateOf(status));
    drawShape(shapeOf(status));
    drawIndexes(status.indexes ?? []);
    setText(failure, status.error ?? "");
    drawWarnings(warningsOf(status));
    drawPartitions(status.partitions);
    setText(seed, status.seed ?? "");
    fleet.update(status);
    const here = status.shards ? ", on this host" : "";
    const samples = samplesOf(name);
    const { lag, rate, loading } = samples.at(-1) ?? {};
    if (status.state !== "unknown") data.hidden = !["ready", "stale", "rebuilding"].includes(status.state);
    tiles.rows.update("Rows", data.hidden ? "–" : count(status.rows));
    tiles.disk.update(`On disk${here}`, data.hidden ? "–" : size(status.disk_bytes));
    tiles.lag.update("Lag, in records", lag == null ? "–" : count(lag), samples);
    tiles.rate.update(`${loading ? "Records loaded" : "Changes"} a second${here}`, rate == null ? "–" : count(rate), samples);
    care.hidden = false;
    if (status.state !== "unknown") snapshots.update();
    if (data.hidden) return;
    changes.update(status);
    keys.update(status, writable && !status.mapping); // a format reads records, and cannot write them
  }

  // Asking for the status opens the view.
  const open = oneAtATime(async (writable) => {
    try {
      show(await get(tablePath(name), {}, signal), writable);
    } catch (error) {
      state.update("unknown");
      setText(failure, error.message);
      data.hidden = care.hidden = true;
    }
  });

  function update({ tables, writable, reachable }) {
    const status = tables.find((table) => table.name === name)?.status;
    if (status) show(status, writable);
    else if (reachable) open(writable);
    else state.update("unknown");
  }
  return { title: name, node, update, go: keys.go };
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
    el("span.muted", {}, lag > 0 ? `${percent(progress)}, ${count(lag)} behind` : `at ${next}`),
    el("progress", { value: progress, "aria-label": `Progress of partition ${number}` }));
}

function index({ name, entries, skipped, building }) {
  return el("li.index", {},
    el("span", {}, `Index ${name}`),
    el("span.muted", {}, plural(entries, "entry", "entries")),
    building && el("span.gap", {}, "building, so lookups wait"),
    skipped > 0 && el("span.gap", { title: "Rows that no lookup finds, since they are unreadable or the index failed on them" }, `${count(skipped)} skipped`));
}

function warningsOf(status) {
  return [
    status.state !== "ready" && status.as_of && `The rows are as of ${new Date(status.as_of).toLocaleString()}.`,
    ...(status.warnings ?? []).map((warning) => warning.message),
    status.two_sources > 0 && `Keys with two sources: ${count(status.two_sources)}. The doctor has the cure.`,
    status.unreadable > 0 && `Unreadable rows: ${count(status.unreadable)}. The doctor has the cause and the cure.`,
    status.overdue > 0 && now() - Date.parse(status.overdue_since) > 60_000 && `Overdue rows that nothing has swept: ${count(status.overdue)}. They are counted, and not listed.`,
    status.bad_deadlines > 0 && `Rows that never expire, since their deadline is malformed: ${count(status.bad_deadlines)}.`,
    status.keyless > 0 && `Records skipped for having no key: ${count(status.keyless)}.`,
  ].filter(Boolean);
}

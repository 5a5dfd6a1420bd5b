// Lists a table's snapshots.

import { get, now, oneAtATime, tablePath } from "./api.js";
import { button, card, el, fill, grid } from "./dom.js";
import { count, duration, partitionsOf, size } from "./format.js";

const refreshInterval = 30_000; // a list is several calls to the store

export function snapshotCard(table, signal) {
  const result = el("div", { id: "snapshot-list" });
  let due = 0;
  const load = oneAtATime(async () => {
    try {
      fill(result, describe(await get(`${tablePath(table)}/snapshots`, {}, signal)));
    } catch (error) {
      fill(result, el("div.result", {}, el("p.problem", {}, error.message)));
    }
    due = performance.now() + refreshInterval;
  });
  const node = card("Snapshots", button("list-snapshots", "Refresh", load), result);
  return { node, update: () => performance.now() >= due && !document.hidden && load() };
}

function describe({ to, snapshots }) {
  const where = to ? `${snapshots.length ? "They are" : "None yet"} in ${to}.` : 'This daemon writes none. "tabled serve --snapshot-to" turns them on.';
  return [el("div.result", {}, el("p.muted", {}, where)), snapshots.length > 0 && list(snapshots)];
}

function list(snapshots) {
  return grid("snapshots", ["Taken", "Rows", "Size", "ID"], snapshots.map(({ id, time, rows, bytes, subset }) => [
    [new Date(time).toLocaleString(), el("div.shape", {}, `${duration(Math.max(now() - Date.parse(time), 1))} ago`)],
    [count(rows), subset && el("div.shape", {}, partitionsOf(subset))],
    size(bytes),
    el("code", {}, id),
  ]));
}

// Maps the shards of a table to the hosts of its fleet.

import { card, el, grid, redrawer, setText } from "./dom.js";
import { count, partitionsOf, plural, stateOf } from "./format.js";

// unwellShards gives the shards that have a replica which is not ready.
export const unwellShards = ({ shards = [] }) => shards.filter(({ replicas }) => replicas.some((replica) => replica.state !== "ready"));

export function fleetCard() {
  const summary = el("span.muted", { id: "fleet-summary" });
  const map = el("div");
  const node = card("Fleet", summary, map);
  const draw = redrawer(map, describe);
  function update(status) {
    node.hidden = !status.shards;
    if (node.hidden) return;
    const known = status.state !== "unknown";
    const unwell = unwellShards(status).length;
    setText(summary, known ? `${plural(status.shards.length, "shard")}, ${unwell ? `${count(unwell)} with a replica that is not ready` : "all replicas ready"}` : "");
    draw({ shards: status.shards, known });
  }
  node.hidden = true;
  return { node, update };
}

function describe({ shards, known }) {
  const all = shards.flatMap((shard) => shard.replicas);
  const hosts = [...new Set(all.map((replica) => replica.host))].sort();
  const self = all.find((replica) => replica.self)?.host;
  return grid("fleet", ["Shard", ...hosts.map((host) => (host === self ? `${host} (this host)` : host))], shards.map(({ shard, partitions, replicas }) => [
    [String(shard), el("div.shape", {}, partitionsOf(partitions))],
    ...hosts.map((host) => replicas.filter((replica) => replica.host === host).map((replica) => cell(known ? replica : { state: "unknown" }))),
  ]));
}

function cell(replica) {
  const { state, rows, lag, error } = replica;
  return [
    el("span.badge", { "data-state": state }, stateOf(replica)),
    state === "ready" && el("div.shape", {}, `${plural(rows, "row")}${lag > 0 ? `, ${count(lag)} behind` : ""}`),
    error && el("div.trouble", {}, error),
  ];
}

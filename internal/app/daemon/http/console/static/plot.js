// Keeps the last minute of each table's lag and rate of changes, and draws it.

import { el } from "./dom.js";
import { isLoading } from "./format.js";

const span = 60_000;
const histories = new Map();

export const samplesOf = (name) => histories.get(name) ?? [];

// record adds a sample for each open table, and forgets the others.
export function record(tables) {
  const time = performance.now();
  const before = new Map(histories);
  histories.clear();
  for (const { name, status } of tables.filter((table) => table.status)) {
    const loading = isLoading(status);
    let samples = (before.get(name) ?? []).filter((sample) => sample.time > time - span);
    // A load is not writes, and would dwarf them. A count that fell is a restart.
    if (samples.at(-1)?.loading !== loading || samples.at(-1).records > status.records) samples = [];
    const last = samples.at(-1);
    const known = status.state !== "unknown";
    const rate = known && last?.known ? (status.records - last.records) * 1000 / Math.max(time - last.time, 1) : null;
    // A view that has lost its log does not know where that ends.
    const lag = loading || status.state === "ready" ? status.partitions.reduce((sum, partition) => sum + partition.lag, 0) : null;
    histories.set(name, [...samples, { time, known, loading, records: status.records, rate, lag }]);
  }
}

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// plot draws one measure, "lag" or "rate", from zero to its peak, which update returns.
export function plot(measure) {
  const [area, curve] = [svg("path", { class: "area" }), svg("path", { class: "curve" })];
  const image = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  image.append(area, curve);
  const node = el(`div.plot.${measure}`, { "aria-hidden": "true" }, image);

  function update(samples) {
    const peak = Math.max(0, ...samples.map((sample) => sample[measure]));
    // What was not measured stays a gap.
    const runs = [[]];
    for (const sample of samples) {
      if (sample[measure] === null) runs.push([]);
      else runs.at(-1).push([100 - (samples.at(-1).time - sample.time) * 100 / span, 100 - sample[measure] * 95 / (peak || 1)]);
    }
    const lines = runs.filter((run) => run.length > 1);
    curve.setAttribute("d", lines.map((run) => `M${run.join(" ")}`).join(""));
    area.setAttribute("d", lines.map((run) => `M${run[0][0]},100 ${run.join(" ")}V100`).join(""));
    return peak;
  }
  return { node, update };
}

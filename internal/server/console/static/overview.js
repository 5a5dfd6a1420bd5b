// Lists the tables, or shows how to make the first.

import { call, tablePath, token } from "./api.js";
import { ask, button, el, fill, redrawer, setText, stateBadge } from "./dom.js";
import { count, shapeOf, size } from "./format.js";
import { plot, samplesOf } from "./plot.js";

export function overviewPage() {
  const node = el("div.page");
  let rows = [];
  const draw = redrawer(node, ({ names, writable }) => {
    rows = names.map(tableRow);
    if (names.length === 0) return welcome(writable);
    const headings = ["Table", "State", "Rows", "On disk", "Lag", "Writes a second"];
    return [
      el("div.title", {}, el("h1", {}, "Tables"), writable && button("create", "New table", create, "primary")),
      el("div.card.scrolls", {}, el("table", { id: "tables" },
        el("thead", {}, el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading)))),
        el("tbody", {}, rows.map((row) => row.node)))),
    ];
  });
  function update({ tables, writable }) {
    draw({ names: tables.map((table) => table.name), writable });
    tables.forEach((table, i) => rows[i].update(table.status));
  }
  return { title: "Tables", node, update };
}

function tableRow(name) {
  const badge = stateBadge();
  const [rows, disk, shape, trouble] = [el("td"), el("td"), el("div.shape"), el("div.trouble")];
  const trends = ["lag", "rate"].map((measure) => ({ measure, figure: el("span"), plot: plot(measure) }));
  const node = el("tr", {},
    el("th", { scope: "row" }, el("a", { id: `table-${name}`, href: `#/tables/${name}` }, name), shape, trouble),
    el("td", {}, badge.node), rows, disk,
    trends.map((trend) => el("td", {}, el("div.trend", {}, trend.figure, trend.plot.node))));
  function update(status) {
    badge.update(status);
    const indexes = status?.indexes ? [`indexed by ${status.indexes.map((index) => index.name).join(", ")}`] : [];
    setText(shape, [...shapeOf(status ?? {}), ...indexes].join(" · "));
    const unreadable = status?.unreadable > 0 && `Unreadable rows: ${count(status.unreadable)}`;
    setText(trouble, status?.error || unreadable || status?.warnings?.[0]?.message || "");
    // A view that has never been ready does not know its rows. That is not zero.
    setText(rows, status?.as_of ? count(status.rows) : "–");
    setText(disk, status?.as_of ? size(status.disk_bytes) : "–");
    for (const trend of trends) {
      const now = samplesOf(name).at(-1)?.[trend.measure];
      setText(trend.figure, now == null ? "–" : count(now));
      trend.plot.update(samplesOf(name));
    }
  }
  return { node, update };
}

function welcome(writable) {
  const node = el("section.card.welcome", { id: "welcome" });
  const heading = el("h1", {}, "No tables yet");
  if (!writable) return fill(node, heading, el("p.muted", {}, "You may only read here. Tables appear as soon as someone makes them."));
  const base = new URL(".", location).href.replace(/\/$/, "");
  const [flag, header] = token.get() ? [' --token "$TOKEN"', ' -H "Authorization: Bearer $TOKEN"'] : ["", ""];
  return fill(node, heading,
    el("p.muted", {}, "A table holds the latest value of each key in a log. Write a key, and its table appears here."),
    el("h2", {}, "With the command line"),
    el("pre", {}, `tabled --log ${base}${flag} put users 42 alice`),
    el("h2", {}, "With any HTTP client"),
    el("pre", {}, `curl${header} -X PUT -d alice ${base}/v1/tables/users/keys/42`),
    el("p.muted", {}, "On Kafka or Pulsar, name the topics to serve: ", el("code", {}, "tabled --log URL serve users")),
    el("div.actions", {}, button("create", "New table", create, "primary")));
}

function create() {
  const name = el("input", { id: "table-name", required: true, maxlength: 249, pattern: "(?!\\.\\.?$)[\\w.\\-]+", title: "Letters, digits, dots, dashes and underscores" });
  const partitions = el("input", { type: "number", min: 1, value: 1, required: true });
  ask({
    title: "New table",
    fields: [el("label", {}, "Name", name), el("label", {}, "Partitions", partitions)],
    action: "Create",
    async submit() {
      const body = JSON.stringify({ partitions: partitions.valueAsNumber });
      await call("PUT", tablePath(name.value), { body, headers: { "Content-Type": "application/json" } });
      location.hash = `#/tables/${name.value}`;
    },
  });
}

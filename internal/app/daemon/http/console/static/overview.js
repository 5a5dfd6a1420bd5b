// Lists the tables, or shows how to make the first.

import { linkTo } from "./address.js";
import { get, oneAtATime, tablePath, token, write } from "./api.js";
import { ask } from "./dialog.js";
import { badge, button, el, fill, redrawer, setText } from "./dom.js";
import { unwellShards } from "./fleet.js";
import { count, shapeOf, size, stateOf } from "./format.js";
import { plot, samplesOf } from "./plot.js";

export function overviewPage(signal) {
  const node = el("div.page");
  let rows = new Map();
  const draw = redrawer(node, ({ names, writable }) => {
    rows = new Map(names.map((name) => [name, rows.get(name) ?? tableRow(name)]));
    if (names.length === 0) return welcome(writable, signal);
    const headings = ["Table", "State", "Rows", "On disk", "Lag", "Changes a second"];
    return [
      el("div.title", {}, el("h1", {}, "Tables"), writable && button("create", "New table", create, "primary")),
      el("div.card.scrolls", {}, el("table", { id: "tables" },
        el("thead", {}, el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading)))),
        el("tbody", {}, [...rows.values()].map((row) => row.node)))),
    ];
  });

  // Asking for a status opens the view, so only the tables on the screen are asked for.
  const failures = new Map();
  const openVisible = oneAtATime(async (tables) => {
    for (const { name } of tables.filter((table) => !table.status && rows.get(table.name)?.visible())) {
      rows.get(name)?.update(await get(tablePath(name), {}, signal).catch((error) => {
        failures.set(name, { state: "failed", error: error.message });
        return failures.get(name);
      }));
    }
  });

  function update({ tables, writable, reachable }) {
    draw({ names: tables.map((table) => table.name), writable });
    for (const { name, status } of tables) rows.get(name)?.update(status ?? failures.get(name) ?? { state: reachable ? "opening" : "unknown" });
    if (reachable) openVisible(tables);
  }
  return { title: "Tables", node, update };
}

function tableRow(name) {
  const state = badge();
  const [rows, disk, shape, trouble] = [el("td"), el("td"), el("div.shape"), el("div.trouble")];
  const trends = ["lag", "rate"].map((measure) => ({ measure, figure: el("span"), plot: plot(measure) }));
  const node = el("tr", {},
    el("th", { scope: "row" }, el("a", { id: `table-${name}`, href: linkTo(name) }, name), shape, trouble),
    el("td", {}, state.node), rows, disk,
    trends.map((trend) => el("td", {}, el("div.trend", {}, trend.figure, trend.plot.node))));
  function update(status) {
    state.update(status.state, stateOf(status));
    const indexes = status.indexes ? [`indexed by ${status.indexes.map((index) => index.name).join(", ")}`] : [];
    const fleet = status.shards ? ["in a fleet: disk and changes are this host's"] : [];
    setText(shape, [...shapeOf(status), ...indexes, ...fleet].join(" · "));
    const unreadable = status.unreadable > 0 && `Unreadable rows: ${count(status.unreadable)}`;
    const unwell = unwellShards(status).length;
    setText(trouble, status.error || (unwell > 0 && `Shards with a replica that is not ready: ${count(unwell)}`) || unreadable || status.warnings?.[0]?.message || "");
    // A view that has never been ready does not know its rows. That is not zero.
    setText(rows, status.as_of ? count(status.rows) : "–");
    setText(disk, status.as_of ? size(status.disk_bytes) : "–");
    for (const trend of trends) {
      const now = samplesOf(name).at(-1)?.[trend.measure];
      setText(trend.figure, now == null ? "–" : count(now));
      trend.plot.update(samplesOf(name));
    }
  }
  function visible() {
    const { top, bottom } = node.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  }
  return { node, update, visible };
}

function welcome(writable, signal) {
  const advice = el("div.page");
  if (!writable) fill(advice, el("p.muted", {}, "You may only read here. Tables appear as soon as someone makes them."));
  else {
    get(`${tablePath("users")}/shape`, {}, signal)
      .then(({ shape }) => fill(advice, shape?.format ? formatted(shape.format) : firstWrite()))
      .catch((error) => fill(advice, el("p.problem", {}, error.message)));
  }
  return el("section.card.welcome", { id: "welcome" }, el("h1", {}, "No tables yet"), advice);
}

const formatted = (format) => [
  el("p.muted", {}, `This daemon reads its tables in the format ${format}, so it takes no writes. Name the topic that another program fills:`),
  el("pre", {}, `tabled --log URL --format ${format} serve TOPIC`),
];

function firstWrite() {
  const base = new URL(".", location).href.replace(/\/$/, "");
  const [flag, header] = token.get() ? [' --token "$TOKEN"', ' -H "Authorization: Bearer $TOKEN"'] : ["", ""];
  return [
    el("p.muted", {}, "A table holds the latest value of each key in a log. Write a key, and its table appears here."),
    el("h2", {}, "With the command line"),
    el("pre", {}, `tabled --log ${base}${flag} put users 42 alice`),
    el("h2", {}, "With any HTTP client"),
    el("pre", {}, `curl${header} -X PUT -d alice ${base}/v1/tables/users/keys/42`),
    el("p.muted", {}, "On Kafka or Pulsar, name the topics to serve: ", el("code", {}, "tabled --log URL serve users")),
    el("div.actions", {}, button("create", "New table", create, "primary")),
  ];
}

function create() {
  const name = el("input", { id: "table-name", required: true, maxlength: 249, pattern: "(?!\\.\\.?$)[\\w.\\-]+", title: "Letters, digits, dots, dashes and underscores" });
  const partitions = el("input", { type: "number", min: 1, value: 1, required: true });
  ask({
    title: "New table",
    fields: [el("label", {}, "Name", name), el("label", {}, "Partitions", partitions)],
    action: "Create",
    async submit({ sending }) {
      sending();
      await write("PUT", tablePath(name.value), { partitions: partitions.valueAsNumber });
      return `The table ${name.value} was made.`;
    },
    onfinish: () => (location.hash = linkTo(name.value)),
  });
}

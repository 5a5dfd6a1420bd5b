// Reads one row, and shows it with its record.

import { linkTo } from "./address.js";
import { call, get, now, tablePath } from "./api.js";
import { button, el, facts } from "./dom.js";
import { block, bytesOf, datum, duration, identity, line, partitionsOf, size, whole } from "./format.js";

// readRow gives null for a key that is absent. The query says how current the row must be.
export async function readRow(table, key, query, signal) {
  try {
    return await get(`${tablePath(table)}/key`, { key_base64: identity(key), metadata: true, ...query }, signal);
  } catch (error) {
    if (error.code === "absent") return null;
    if (error.code !== "unreadable") throw error;
    // Only this route gives an unreadable row's record.
    const response = await call("POST", `${tablePath(table)}/get`, { body: JSON.stringify({ keys_base64: [identity(key)] }), signal });
    return (await response.json()).rows[0] ?? null;
  }
}

function remaining(expires) {
  const left = Date.parse(expires) - now();
  return left > 0 ? `${duration(left)} left` : "overdue";
}

export const timeLeft = (expires) => el("time.left", { datetime: expires, title: expires }, remaining(expires));

// countDown brings every timeLeft on the page up to date.
export function countDown() {
  // The text node stays, so that a click on it is not lost.
  for (const node of document.querySelectorAll("time.left")) node.firstChild.data = remaining(node.dateTime);
}

// describeRow takes a row that is undefined until it is read, null if it is absent, and
// {outside} with its partition if the view does not hold that. Actions has edit and remove.
export function describeRow({ table, key, row, subset }, actions) {
  if (!key) return el("p.hint", {}, "Choose a key to see its value and its record.");
  const bar = (...tools) => el("div.bar", {}, el("h2.key", {}, el("a", { id: "link", href: linkTo(table, { key }), title: "A link to this key" }, whole(key, 4096))), tools);
  const only = (text) => [bar(), el("p.hint", {}, text)];
  if (row === undefined) return only("Not read yet.");
  if (!row) return only(subset ? `This key is absent from ${partitionsOf(subset)}.` : "This key is absent.");
  if ("outside" in row) {
    const place = row.outside == null ? "may belong to a partition that" : `belongs to partition ${row.outside}, which`;
    return only(`This key ${place} is outside this daemon's subset. Ask one that holds it.`);
  }
  if (row.unreadable != null) return [bar(), el("p.problem", { id: "unreadable" }, "This row is unreadable: ", line({ text: row.unreadable }, 2000)), record(row)];
  const value = datum(row, "value");
  const bytes = bytesOf(value);
  return [
    bar(button("download", "Download", () => download(bytes)), actions && [
      button("edit", "Edit", () => actions.edit(row)),
      button("delete", "Delete", () => actions.remove(row), "danger"),
    ]),
    el("pre", { id: "value", tabindex: 0, role: "region", "aria-label": "Value" }, block(value)),
    record(row, ["Size", `${size(bytes.length)}, ${value.text == null ? "not text" : "UTF-8 text"}`]),
  ];
}

function record(row, ...more) {
  const logKey = datum(row, "log_key");
  return facts([
    ["Version", row.version], ["Time", row.time],
    row.expires && ["Expires", [timeLeft(row.expires), `, at ${row.expires}`]],
    ...more,
    logKey && ["Log key", whole(logKey, 4096)],
    ...row.headers.map((header) => ["Header", [line(datum(header, "key")), ": ", line(datum(header, "value"), 1000)]]),
  ].filter(Boolean));
}

function download(bytes) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  el("a", { href, download: "value" }).click();
  URL.revokeObjectURL(href);
}

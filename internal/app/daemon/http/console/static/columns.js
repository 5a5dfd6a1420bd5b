// Lays out a page of rows, with the fields of JSON objects as columns.

import { el } from "./dom.js";
import { datum, identity, line, preview, whole } from "./format.js";
import { fieldsOf } from "./json.js";
import { timeLeft } from "./row.js";

const mostColumns = 24;

// A row is listed by an index once for each of its terms.
export const itemID = (key, term) => (term ? `${identity(term)} ${identity(key)}` : identity(key));

// layOut gives the items and headings for a picker, whether fields could be columns,
// and how many of them were left out.
export function layOut(rows, asColumns) {
  const objects = rows.map((row) => fieldsOf(row.value));
  const names = [...new Set(objects.flatMap((fields) => [...fields?.keys() ?? []]))];
  const columns = asColumns ? names.slice(0, mostColumns) : [];
  const expiring = rows.some((row) => row.expires);
  const items = rows.map((row, i) => ({
    id: itemID(datum(row, "key"), datum(row, "term")),
    data: { row, expiring, span: Math.max(columns.length, 1), fields: columns.length > 0 && objects[i] && columns.map((name) => objects[i].get(name)) },
  }));
  const headings = rows.length > 0 && [
    datum(rows[0], "term") && "Term", "Key", expiring && "Expires", ...(columns.length ? columns.map((text) => line({ text })) : ["Value"]),
  ].filter(Boolean);
  return { items, headings, hasFields: names.length > 0, leftOut: asColumns ? names.length - columns.length : 0 };
}

export function cellsOf({ row, expiring, span, fields }) {
  const term = datum(row, "term");
  return [
    term && el("td.term", {}, el("div", {}, whole(term))),
    el("td.key", {}, el("div", {}, whole(datum(row, "key")))),
    expiring && el("td.muted", {}, row.expires && timeLeft(row.expires)),
    fields ? fields.map(fieldCell) : el("td.value.muted", { colspan: span }, preview(row)),
  ];
}

function fieldCell(json) {
  if (json == null) return el("td");
  return json[0] === '"' ? el("td.json-string", {}, line({ text: JSON.parse(json) })) : el("td.json-literal", {}, line({ text: json }));
}

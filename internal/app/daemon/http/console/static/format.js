// Shows numbers, and keys and values of any bytes.

import { el } from "./dom.js";
import { isJSON, tokensOf } from "./json.js";

export const count = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), units.length - 1);
  return `${count(bytes / 1024 ** power)} ${units[power]}`;
}

// duration gives a time in its two largest units: "4m 5s".
export function duration(milliseconds) {
  const s = Math.ceil(milliseconds / 1000);
  const parts = [[s / 86400, "d"], [s / 3600 % 24, "h"], [s / 60 % 60, "m"], [s % 60, "s"]].map(([n, unit]) => Math.floor(n) + unit);
  return parts.slice(parts.findIndex((part) => !part.startsWith("0"))).slice(0, 2).join(" ");
}

export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

export const percent = (part) => `${Math.floor(part * 100)}%`;

export const isLoading = ({ state }) => state === "loading" || state === "rebuilding";

export const stateOf = (status) => (isLoading(status) ? `${status.state} ${percent(status.progress)}` : status.state);

// partitionsOf names a subset as the command line does: "partitions 0, 2, 4-7".
export function partitionsOf(subset) {
  const runs = [];
  for (const p of subset) {
    if (runs.at(-1)?.to === p - 1) runs.at(-1).to = p;
    else runs.push({ from: p, to: p });
  }
  return `partition${subset.length > 1 ? "s" : ""} ${runs.map(({ from, to }) => (from === to ? from : `${from}-${to}`)).join(", ")}`;
}

// shapeOf tells how a view differs from a plain copy of its whole log.
export const shapeOf = ({ mapping, subset }) => [mapping && `format ${mapping}`, subset && `only ${partitionsOf(subset)}`].filter(Boolean);

export const fromBase64 = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
export const toBase64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));

// A datum is a key or a value: {text} if it is UTF-8, {base64} if not, null if deleted.
export function datum(row, field) {
  if (row[`${field}_base64`] != null) return { base64: row[`${field}_base64`] };
  return row[field] == null ? null : { text: row[field] };
}

export const bytesOf = ({ text, base64 }) => (text == null ? fromBase64(base64) : new TextEncoder().encode(text));

export function asDatum(bytes) {
  try {
    return { text: new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes) };
  } catch {
    return { base64: toBase64(bytes) };
  }
}

// identity is equal for equal bytes.
export const identity = (key) => toBase64(bytesOf(key));

// Characters that would hide, or reorder their neighbours. Joiners are part of ordinary text.
const unseen = /((?:(?![\u200c\u200d])[\p{Cc}\p{Cf}\u2028\u2029])+)/u;
const escapes = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function visible(text, keep = "") {
  const escape = (c) => (keep.includes(c) ? c : escapes[c] ?? `\\u{${c.codePointAt(0).toString(16)}}`);
  return text.split(unseen).map((part, i) => (i % 2 === 0 ? part : el("span.escape", {}, Array.from(part, escape).join(""))));
}

export const note = (text) => el("span.note", {}, text);
export const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

// line shows the start of a datum.
export function line(data, limit = 200) {
  if (data === null) return note("null");
  if (data.text === "") return note("empty");
  if (data.text != null) return [visible(data.text.slice(0, limit)), data.text.length > limit && "…"];
  return [note("bytes"), " ", hex(fromBase64(data.base64.slice(0, limit * 4)).slice(0, limit)), data.base64.length * 0.75 > limit + 2 && "…"];
}

// whole shows all of a key. One that would fill the screen keeps both of its ends.
export function whole(data, limit = 400) {
  const all = data.text ?? bytesOf(data);
  if (all.length <= limit) return line(data, limit);
  const end = all.slice(-limit / 2);
  return [line(data, limit / 2), data.text == null ? hex(end) : visible(end)];
}

// preview shows the start of a row's value, or why it has none.
export const preview = (row) => (row.unreadable == null ? line(datum(row, "value")) : el("span.unreadable", {}, note("unreadable"), " ", line({ text: row.unreadable })));

const blockLimit = 64 * 1024;

// block shows a value in full, up to a limit that keeps the page quick.
export function block(data) {
  const all = data.text ?? bytesOf(data);
  if (all.length === 0) return note("empty");
  const cut = all.length > blockLimit && ["\n", note("The rest is not shown.")];
  const start = all.slice(0, blockLimit);
  if (data.text == null) return [note("bytes"), "\n", hex(start).replace(/(.{47}) /g, "$1\n"), cut];
  return !cut && isJSON(start) ? indented(start) : [visible(start, "\n\t"), cut];
}

// indented lays out valid JSON.
function indented(json) {
  const tokens = tokensOf(json);
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, 32))}`;
  return tokens.map((token, i) => {
    if (token === "{" || token === "[") {
      depth++;
      return token + newline();
    }
    if (token === "}" || token === "]") {
      depth--;
      return newline() + token;
    }
    if (token === ",") return token + newline();
    if (token === ":") return ": ";
    if ("{[".includes(token[0])) return token.replace(/\s/g, "");
    const kind = tokens[i + 1] === ":" ? "name" : token[0] === '"' ? "string" : "literal";
    return el(`span.json-${kind}`, {}, visible(token));
  });
}

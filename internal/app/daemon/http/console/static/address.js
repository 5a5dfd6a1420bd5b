// Reads and writes the page's address: #/tables/NAME?PLACE. A place is {key, index,
// prefix, term, cursor}, all optional. Its key is a datum, and the rest are text.

import { asDatum, fromBase64 } from "./format.js";

const texts = ["index", "prefix", "term", "cursor"];

export function address() {
  const [, path, query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash);
  const parameters = new URLSearchParams(query);
  const place = Object.fromEntries(texts.map((name) => [name, parameters.get(name) ?? undefined]));
  try {
    if (parameters.has("key")) place.key = { text: parameters.get("key") };
    if (parameters.has("key_base64")) place.key = asDatum(fromBase64(parameters.get("key_base64").replaceAll(" ", "+")));
    return { path, place, table: decodeURIComponent(/^\/tables\/(.+)$/.exec(path)?.[1] ?? "") };
  } catch {
    return { path: "/", place: {} }; // a link that was cut short leads to the list
  }
}

export function linkTo(table, place = {}) {
  const pairs = [...texts.map((name) => [name, place[name]]), ["key", place.key?.text], ["key_base64", place.key?.base64]];
  const query = new URLSearchParams(pairs.filter(([, value]) => value != null));
  return `#/tables/${encodeURIComponent(table)}${query.size ? "?" : ""}${query}`;
}

let lastGesture;
addEventListener("popstate", () => (lastGesture = undefined));

// remember puts a link in the history. A run of one gesture, such as typing, is one step for Back.
export function remember(link, gesture) {
  if (link === location.hash) return;
  history[gesture && gesture === lastGesture ? "replaceState" : "pushState"](null, "", link);
  lastGesture = gesture;
}

// A list to choose from, which takes one Tab, and the arrow keys inside.

import { el, fill } from "./dom.js";
import { betweenClicks } from "./pointer.js";

// picker shows items of {id, data}, each as the cells that draw makes of its data. An
// item keeps its element for as long as it is listed. onpick is also told whether the
// choice was only a step of the arrow keys.
export function picker(id, label, draw, onpick) {
  const head = el("thead");
  const body = el("tbody", { id, onkeydown, onclick: (event) => pick(event.target.closest("tr"), false) });
  const node = el("div.picker", {}, el("table", { role: "grid", "aria-label": label }, head, body));
  let listed = new Map();
  let chosen;

  function choose(itemID) {
    chosen = itemID;
    const stop = listed.get(chosen)?.row ?? body.firstElementChild;
    for (const row of body.children) {
      row.ariaSelected = row.dataset.id === chosen;
      row.tabIndex = row === stop ? 0 : -1;
    }
    return stop;
  }

  function pick(row, stepping) {
    if (!row) return;
    choose(row.dataset.id).focus();
    onpick(listed.get(chosen).data, stepping);
  }

  function onkeydown(event) {
    const { key, target } = event;
    const step = {
      ArrowDown: target.nextElementSibling ?? target,
      ArrowUp: target.previousElementSibling ?? target,
      Home: body.firstElementChild,
      End: body.lastElementChild,
    }[key];
    if (!step && key !== "Enter" && key !== " ") return;
    event.preventDefault();
    pick(step ?? target, Boolean(step));
  }

  function entryOf({ id: itemID, data }) {
    const old = listed.get(itemID);
    const entry = { data, signature: JSON.stringify(data), row: old?.row ?? el("tr", { "data-id": itemID }) };
    if (entry.signature !== old?.signature) fill(entry.row, draw(data));
    return [itemID, entry];
  }

  const redraw = betweenClicks(({ items, headings }) => {
    const focused = body.contains(document.activeElement);
    fill(head, headings && el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading))));
    listed = new Map(items.map(entryOf));
    for (const row of [...body.children]) if (!listed.has(row.dataset.id)) row.remove();
    [...listed.values()].forEach(({ row }, i) => body.children[i] !== row && body.insertBefore(row, body.children[i]));
    const stop = choose(chosen);
    if (focused && !body.contains(document.activeElement)) stop?.focus({ preventScroll: true });
  }, node);

  return { node, choose, show: (items, headings) => redraw({ items, headings }) };
}

// Follows a table's changes, and shows the newest.

import { events, Problem, sleep, tablePath } from "./api.js";
import { button, card, el, setText } from "./dom.js";
import { datum, line, preview } from "./format.js";

const kept = 100;

// changeFeed calls changed with each key, and with none when any may have changed.
export function changeFeed(table, signal, changed) {
  const list = el("ol.changes", { id: "changes", tabindex: 0, "aria-label": "Changes, newest first" });
  const state = el("span.muted", { id: "watch-state" });
  let paused = false;
  const pause = button("pause", "Pause", () => {
    paused = !paused;
    setText(pause, paused ? "Resume" : "Pause");
    draw();
  });
  const node = card("Live changes", [state, pause], list);

  // A busy table has more changes than frames, so only those that will be seen are built.
  let pending = [];
  function add(entry) {
    if (pending.push({ ...entry, time: new Date() }) > kept) pending.shift();
    if (pending.length === 1) requestAnimationFrame(draw);
  }
  function draw() {
    if (paused) return;
    list.prepend(...pending.reverse().map(item));
    pending = [];
    while (list.children.length > kept) list.lastChild.remove();
  }

  let position;
  async function watch(stop) {
    const request = position ? { headers: { "Last-Event-ID": position } } : { query: { changes_only: true } };
    for await (const { name, id, data } of events(`${tablePath(table)}/watch`, { ...request, signal: stop })) {
      if (name === "error") throw new Problem(data.status, data);
      position = id || position;
      if (name === "caught_up") {
        setText(state, "watching");
        changed();
      } else {
        add({ change: data });
        changed(datum(data, "key"));
      }
    }
  }

  // A browser has few connections for all its tabs, so a hidden tab gives up its own.
  async function follow() {
    let shown;
    document.addEventListener("visibilitychange", () => shown?.abort(), { signal });
    while (!signal.aborted) {
      shown = new AbortController();
      let reason = "";
      try {
        if (!document.hidden) await watch(AbortSignal.any([signal, shown.signal]));
      } catch (error) {
        if (error.name !== "AbortError") reason = ` (${error.message})`;
        if (position && error instanceof Problem && error.status < 500 && error.status !== 429) {
          position = undefined;
          add({ gap: "Some changes are not shown: the watch could not resume." });
        }
      }
      setText(state, `reconnecting${reason}`);
      await sleep(1000);
    }
  }

  let following;
  return { node, start: () => (following ??= follow()) };
}

function item({ time, change, gap }) {
  const clock = el("time.muted", { title: "When this page saw it" }, time.toLocaleTimeString("en-GB"));
  if (gap) return el("li", {}, clock, el("span.gap", {}, gap));
  const kind = datum(change, "value") || change.unreadable != null ? "put" : "delete";
  return el("li", {}, clock, el(`span.${kind}`, {}, kind), el("span.key", {}, line(datum(change, "key"))), el("span.muted", {}, kind === "put" && preview(change)));
}

// Follows a table's changes, shows the newest, and marks wherever some may be missing.

import { linkTo } from "./address.js";
import { events, Problem, sleep, tablePath } from "./api.js";
import { badge, button, card, el, setText } from "./dom.js";
import { unwellShards } from "./fleet.js";
import { datum, plural, preview, whole } from "./format.js";
import { betweenClicks } from "./pointer.js";
import { streamShare } from "./streams.js";

const kept = 100;
const longestPoll = 5000;

const explanations = {
  polling: "Other windows hold the live streams, so this one gets merged changes until you use it.",
  stale: "The view does not follow its log, so no changes arrive.",
  rebuilding: "The view is being rebuilt, so no changes arrive.",
};

export function changeFeed(table, signal) {
  const list = changeList(table);
  const state = badge("watch-state");
  const reason = el("span.muted", { id: "watch-reason" });
  const node = card("Live changes", [reason, state.node, list.pause], list.node);
  let view; // its last status
  let connection = { state: "connecting" };
  let position;
  let broken = false; // whether the list ends in a mark that the connection was lost

  function show(next = connection) {
    connection = next;
    const connected = connection.state === "watching" || connection.state === "polling";
    const shown = connected && view.state !== "ready" ? view.state : connection.state;
    state.update(shown, shown === "disconnected" ? "disconnected, reconnecting" : shown);
    const inRounds = view.shards && view.partitioner === "mixed";
    setText(reason, connection.reason ?? explanations[shown] ?? (inRounds ? "Under mixed routing, a fleet merges changes that come close together." : ""));
  }

  // watch returns after catching up, unless it is live.
  async function watch(live, stop) {
    const request = position ? { headers: { "Last-Event-ID": position } } : { query: { changes_only: true } };
    let merged = 0;
    let caughtUp = false;
    for await (const { name, id, data } of events(`${tablePath(table)}/watch`, { ...request, signal: stop })) {
      if (name === "error") throw new Problem(data.status, data);
      position = id || position;
      if (name !== "caught_up") {
        list.add({ change: data, merged: !caughtUp });
        merged++;
        continue;
      }
      if (live && merged > 0) list.mark(`Resumed. ${plural(merged, "key")} changed meanwhile, and only the last change of each is shown.`);
      else if (broken) list.mark("Resumed.");
      [caughtUp, broken] = [true, false];
      show({ state: live ? "watching" : "polling" });
      if (!live) return;
    }
    throw new Error("The stream ended.");
  }

  function failed(error, tooSlow) {
    const refused = error instanceof Problem && error.status < 500 && error.status !== 429;
    if (position && (refused || tooSlow)) {
      position = undefined;
      list.mark(`Changes are missing here, since the watch could not resume. ${tooSlow ? "It took too long." : error.message}`);
    } else if (position && !broken) {
      list.mark("The connection was lost.");
    }
    broken = true;
    show({ state: "disconnected", reason: error instanceof Problem ? error.message : "The daemon does not answer." });
  }

  async function follow() {
    let turn = new AbortController();
    const mayStream = streamShare(signal, () => turn.abort());
    while (!signal.aborted) {
      turn = new AbortController();
      const live = mayStream();
      const limit = live ? signal : AbortSignal.timeout(longestPoll);
      const began = performance.now();
      try {
        if (!document.hidden) await watch(live, AbortSignal.any([signal, turn.signal, limit]));
      } catch (error) {
        if (signal.aborted || turn.signal.aborted) continue;
        failed(error, limit.aborted);
      }
      // Resuming is work for the daemon, so a slow poll is followed by a longer rest.
      await Promise.race([sleep(1000 + (live ? 0 : 4 * (performance.now() - began))), new Promise((resolve) => (turn.signal.onabort = resolve))]);
    }
  }

  function update(status) {
    const before = view;
    view = status;
    if (!before) follow();
    else if (status.rebuilds > before.rebuilds) list.mark("The view was rebuilt. The changes next to this mark are merged: only the last of each key is shown.");
    else if (status.state === "stale" && before.state !== "stale") list.mark("The view stopped following its log.");
    else if (status.state === "ready" && before.state === "stale") list.mark("The view follows its log again.");
    else if (unwellShards(status).length > unwellShards(before).length) list.mark("A replica stopped being ready. The changes of its shard next to this mark may be merged.");
    show();
  }
  return { node, update };
}

function changeList(table) {
  const node = el("ol.changes", { id: "changes", tabindex: 0, "aria-label": "Changes, newest first" });
  let paused = false;
  const pause = button("pause", "Pause", () => {
    paused = !paused;
    setText(pause, paused ? "Resume" : "Pause");
    draw();
  });

  // A busy table has more changes than frames, so only those that will be seen are built.
  let pending = [];
  function add(entry) {
    if (pending.push({ ...entry, time: new Date() }) > kept) pending.shift();
    if (pending.length === 1) requestAnimationFrame(draw);
  }
  const draw = betweenClicks(() => {
    if (paused) return;
    node.prepend(...pending.reverse().map((entry) => item(table, entry)));
    pending = [];
    while (node.children.length > kept) node.lastChild.remove();
  }, node);
  return { node, pause, add, mark: (mark) => add({ mark }) };
}

function item(table, { time, change, merged, mark }) {
  const clock = el("time.muted", { title: "When this page saw it" }, time.toLocaleTimeString("en-GB"));
  if (mark) return el("li", {}, clock, el("span.gap", {}, mark));
  const key = datum(change, "key");
  const kind = datum(change, "value") || change.unreadable != null ? "put" : change.expired ? "expired" : "delete";
  return el("li", {}, clock, el(`span.${kind}`, {}, kind),
    el("span.key", {}, el("a", { href: linkTo(table, { key }), tabindex: -1 }, whole(key))),
    el("span.muted", {}, merged && el("span.merged", { title: "The key may have had other changes before this one" }, "merged"), kind === "put" && preview(change)));
}

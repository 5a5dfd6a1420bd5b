// Shows component state, in both scopes.

import { get, latest, oneAtATime } from "./api.js";
import { card, el, facts, problem, redrawer, setText } from "./dom.js";
import { block, bytesOf, identity, whole } from "./format.js";
import { picker } from "./picker.js";

const scopes = { cluster: "Cluster scope", local: "Local scope" };

const escaped = (name) => Array.from(bytesOf(name), (byte) => `%${byte.toString(16).padStart(2, "0")}`).join("");

export function statePage(signal) {
  const failure = problem();
  const detail = el("div.detail", { id: "detail" });
  const draw = redrawer(detail, describe);
  const nextRequest = latest(signal);
  let chosen;

  async function load() {
    const request = nextRequest();
    try {
      draw({ ...chosen, ...await get(`state/${chosen.scope}/${escaped(chosen.component)}`, {}, request) });
      setText(failure, "");
    } catch (error) {
      if (request.aborted) return;
      draw();
      setText(failure, error.message);
    }
  }

  const lists = Object.keys(scopes).map((scope) => components(scope, signal, (component) => {
    chosen = { scope, component };
    lists.filter((list) => list.scope !== scope).forEach((list) => list.choose());
    load();
  }));
  draw();
  const node = el("div.page", {}, el("div.title", {}, el("h1", {}, "Component state")),
    el("div.split.state", {},
      el("div.page", {}, lists.map((list) => list.node)),
      el("section.card", { "aria-label": "State" }, failure, detail)));

  const refresh = oneAtATime(async () => chosen && load());
  function update({ reachable }) {
    if (!reachable) return;
    lists.forEach((list) => list.refresh());
    refresh();
  }
  return { title: "Component state", node, update };
}

function components(scope, signal, onpick) {
  const list = picker(`components-${scope}`, scopes[scope], (name) => el("td.key", {}, whole(name)), onpick);
  const hint = el("p.hint", {}, "Loading…");
  const refresh = oneAtATime(async () => {
    try {
      const body = await get(`state/${scope}`, {}, signal);
      const names = [...body.components.map((text) => ({ text })), ...(body.components_base64 ?? []).map((base64) => ({ base64 }))];
      setText(hint, names.length ? "" : 'No components. "tabled state set" makes one.');
      list.show(names.map((name) => ({ id: identity(name), data: name })));
    } catch (error) {
      setText(hint, error.message);
    }
  });
  return { scope, node: card(scopes[scope], null, list.node, hint), choose: list.choose, refresh };
}

function describe(data) {
  if (!data) return el("p.hint", {}, "Choose a component to see its state.");
  const entries = [
    ...Object.entries(data.state).map(([key, value]) => [{ text: key }, { text: value }]),
    ...Object.entries(data.state_base64 ?? {}).map(([key, value]) => [{ base64: key }, { base64: value }]),
  ];
  return [
    el("div.bar", {}, el("h2.key", {}, whole(data.component)), el("span.badge", {}, data.version < 0 ? "not set" : `version ${data.version}`)),
    entries.length ? facts(entries.map(([key, value]) => [whole(key), el("pre", {}, block(value))])) : el("p.hint", {}, "No entries."),
  ];
}

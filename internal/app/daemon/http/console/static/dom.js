// Builds elements. A string always becomes a text node, never markup.

import { betweenClicks } from "./pointer.js";

// el("a.brand", {href}, "text") makes an element with classes, attributes and
// children. An attribute named on... is a listener. False and null are left out.
export function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren();
  // One at a time: a large value has more parts than a call may have arguments.
  for (const child of children.flat(Infinity)) {
    if (child !== false && child != null) node.append(child);
  }
  return node;
}

// setText leaves equal text alone, which keeps a selection and spares a screen reader.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// keepPlace hands the focus and the scrolling on to the elements of the same ids that change makes.
function keepPlace(node, change) {
  const focused = node.contains(document.activeElement) && document.activeElement.id;
  const scrolled = [...node.querySelectorAll("[id]")].filter((box) => box.scrollTop || box.scrollLeft).map((box) => [box.id, box.scrollLeft, box.scrollTop]);
  change();
  for (const [id, left, top] of scrolled) document.getElementById(id)?.scrollTo(left, top);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

// redrawer returns a function that fills the node only when its data has changed.
export function redrawer(node, draw) {
  let drawn;
  return betweenClicks((data) => {
    const signature = JSON.stringify([data]);
    if (signature === drawn) return;
    drawn = signature;
    keepPlace(node, () => fill(node, draw(data)));
  });
}

export const button = (id, label, onclick, kind = "plain") => el(`button.${kind}`, { id, type: "button", onclick }, label);

export const problem = () => el("p.problem", { role: "alert" });

export const card = (title, tools, ...children) =>
  el("section.card", { "aria-label": title }, el("div.bar", {}, el("h2", {}, title), tools), children);

export const facts = (pairs) => el("dl.facts", {}, pairs.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));

export const grid = (id, headings, rows) => el("div.scrolls", { id: `${id}-box`, tabindex: 0 }, el("table.list", { id },
  el("thead", {}, el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading)))),
  el("tbody", {}, rows.map((cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell)))))));

export function badge(id) {
  const node = el("span.badge", { id });
  function update(state, text = state) {
    node.dataset.state = state;
    setText(node, text);
  }
  return { node, update };
}

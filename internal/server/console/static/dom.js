// Builds elements. A string always becomes a text node, never markup.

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

// redrawer returns a function that fills the node only when its data has changed.
export function redrawer(node, draw) {
  let drawn;
  return (data) => {
    const signature = JSON.stringify([data]);
    if (signature === drawn) return;
    drawn = signature;
    const focused = node.contains(document.activeElement) && document.activeElement.id;
    fill(node, draw(data));
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  };
}

export const button = (id, label, onclick, kind = "plain") => el(`button.${kind}`, { id, type: "button", onclick }, label);

export const problem = () => el("p.problem", { role: "alert" });

export const card = (title, tools, ...children) =>
  el("section.card", { "aria-label": title }, el("div.bar", {}, el("h2", {}, title), tools), children);

export const facts = (pairs) => el("dl.facts", {}, pairs.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));

export function stateBadge() {
  const node = el("span.badge");
  const update = (status) => {
    node.dataset.state = status?.state ?? "";
    const loading = status?.state === "loading" || status?.state === "rebuilding";
    setText(node, loading ? `${status.state} ${Math.floor(status.progress * 100)}%` : status?.state ?? "not loaded");
  };
  return { node, update };
}

// picker is a list that takes one Tab, and the arrow keys inside. Its items are
// {id, cells}, and show keeps the choice and the focus on the same id.
export function picker(id, label, onpick) {
  const node = el("div.picker", { id, role: "listbox", "aria-label": label, onkeydown });
  let chosen;

  function choose(itemID) {
    chosen = itemID;
    const options = [...node.children];
    const stop = options.find((option) => option.dataset.id === chosen) ?? options[0];
    for (const option of options) {
      option.ariaSelected = option.dataset.id === chosen;
      option.tabIndex = option === stop ? 0 : -1;
    }
    return stop;
  }

  function onkeydown(event) {
    const { key, target } = event;
    const next = {
      ArrowDown: target.nextElementSibling ?? target,
      ArrowUp: target.previousElementSibling ?? target,
      Home: node.firstElementChild,
      End: node.lastElementChild,
      Enter: target,
      " ": target,
    }[key];
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  }

  function show(items) {
    const focused = node.contains(document.activeElement);
    fill(node, items.map((item) => {
      const onclick = () => {
        choose(item.id);
        onpick(item);
      };
      return el("div", { role: "option", "data-id": item.id, onclick }, item.cells);
    }));
    const stop = choose(chosen);
    if (focused) stop?.focus({ preventScroll: true });
  }

  return { node, show, choose };
}

// ask opens a form in a dialog, which stays open, with the reason, if submit fails.
export function ask({ title, fields, action, kind = "primary", submit }) {
  const failure = problem();
  let busy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = confirm.ariaDisabled = true;
    try {
      await submit();
      dialog.close();
    } catch (error) {
      setText(failure, error.message);
    }
    busy = confirm.ariaDisabled = false;
  }
  const confirm = el(`button.${kind}`, { id: "confirm" }, action);
  const dialog = el("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    el("form", { onsubmit }, el("h2", {}, title), fields, failure,
      el("div.actions", {}, button("cancel", "Cancel", () => dialog.close()), confirm)));
  document.querySelector("main").append(dialog);
  dialog.showModal();
}

// Asks before a write, and tells its outcome even if the dialog was closed meanwhile.

import { button, el, fill, problem, setText } from "./dom.js";

let unanswered = 0;
addEventListener("beforeunload", (event) => unanswered > 0 && event.preventDefault());

// ask opens a form in a dialog, which stays open, with the reason, if submit fails.
// Closing it aborts submit's signal. Submit calls sending just before its write, which
// cannot be taken back, and returns a sentence about its success.
export function ask({ title, fields, action, kind = "primary", submit, onfinish }) {
  const failure = problem();
  const waiting = el("p.warning", { id: "pending", role: "status", hidden: true }, "The write is on its way, and cannot be taken back. If you close this, its outcome will still be shown.");
  const cancel = button("cancel", "Cancel", () => dialog.close());
  const confirm = el(`button.${kind}`, { id: "confirm" }, action);
  const dialog = el("dialog", { "aria-label": title, onclose },
    el("form", { onsubmit }, el("h2", {}, title), fields, failure, waiting, el("div.actions", {}, cancel, confirm)));
  const notice = el("div");
  let attempt; // aborts the submit that is under way
  let sent = false;

  function setSent(value) {
    unanswered += value - sent;
    sent = value;
    waiting.hidden = !sent;
    setText(cancel, sent ? "Close" : "Cancel");
  }

  function tell(tone, text, ...buttons) {
    notice.className = tone;
    document.getElementById("notices").append(fill(notice, el("span", {}, text), buttons));
  }

  function onclose() {
    dialog.remove();
    attempt?.abort();
    if (sent) tell("warning", `${title}: the write is still on its way.`);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (attempt) return;
    attempt = new AbortController();
    confirm.ariaDisabled = true;
    setText(failure, "");
    const { signal } = attempt;
    const dismiss = button(null, "Dismiss", () => notice.remove());
    function sending() {
      if (!dialog.open) throw new Error("Cancelled.");
      setSent(true);
    }
    try {
      const success = await submit({ signal, sending });
      if (dialog.open) onfinish?.();
      else tell("good", success, dismiss);
      dialog.close();
    } catch (error) {
      setText(failure, error.message);
      if (sent && !dialog.open) tell("problem", `${title}: ${error.message}`, button(null, "Reopen", open), dismiss);
    }
    setSent(false);
    attempt = undefined;
    confirm.ariaDisabled = false;
  }

  function open() {
    notice.remove();
    document.body.append(dialog);
    dialog.showModal();
  }

  open();
  return { rename: (label) => setText(confirm, label) };
}

export function checkbox(id, label, checked = false) {
  const input = el("input", { id, type: "checkbox", checked });
  return { input, node: el("label.check", {}, input, el("span", {}, label)) };
}

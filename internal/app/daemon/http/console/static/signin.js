// Asks for a token.

import { token } from "./api.js";
import { el, problem, setText } from "./dom.js";

export function signInPage() {
  const failure = problem();
  if (token.get()) setText(failure, "The daemon does not know that token.");
  token.forget();
  const input = el("input", {
    id: "token", type: "password", autocomplete: "off", required: true, autofocus: true,
    pattern: "[ -~]+", title: "A token has only ASCII letters, digits and punctuation.",
  });
  function onsubmit(event) {
    event.preventDefault();
    token.set(input.value.trim());
    location.reload();
  }
  const node = el("form.card.welcome", { onsubmit },
    el("h1", {}, "This daemon needs a token"),
    el("p.muted", {}, "A read token shows the tables. A write token also lets you change them. It is kept until you close this tab."),
    el("label", {}, "Token", input), failure,
    el("div.actions", {}, el("button.primary", {}, "Sign in")));
  return { title: "Sign in", node };
}

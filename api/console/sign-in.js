// The form that asks for a token.

import { setToken } from "./api.js";
import { h } from "./dom.js";

/** @param {boolean} wasRefused */
export function signInForm(wasRefused) {
  const onsubmit = (/** @type {Event & {target: HTMLFormElement}} */ event) => {
    event.preventDefault();
    setToken(event.target.token.value.trim());
    location.reload();
  };
  const token = { id: "token", type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" };
  return h(
    "form",
    { class: "card sign-in", onsubmit },
    h("h1", "", "Sign in to usher"),
    h(
      "p",
      "muted",
      "Any role may use the console. An admin makes a token with ",
      h("code", "", "usher token create"),
      ".",
    ),
    h("label", "", "Token", h("input", { ...token, ref: (box) => box?.focus() })),
    wasRefused && h("p", { class: "bad", role: "alert" }, "That token is unknown, or has been revoked."),
    h("button", "primary", "Sign in"),
  );
}

export function signOut() {
  setToken(null);
  location.reload();
}

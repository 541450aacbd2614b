import { key } from "../api.js";
import { h } from "../dom.js";
import { field } from "../parts/controls.js";
import { failure } from "../parts/notices.js";
import { hint } from "../parts/sections.js";

export function signInPage(error) {
  const input = h("input", { type: "password", name: "key", required: true, autofocus: true, pattern: "[ -~]+" });
  function onsubmit(event) {
    event.preventDefault();
    key.set(input.value.trim());
    dispatchEvent(new Event("hashchange"));
  }
  return h(
    "form",
    { class: "card stack narrow", onsubmit },
    h("h1", {}, "Sign in"),
    hint("Open the link that ", h("code", {}, "latentia serve"), " printed, or paste the key that ", h("code", {}, "latentia key"), " prints."),
    error && failure(error),
    field("API key", input),
    h("button", { class: "primary" }, "Sign in"),
    hint("This browser keeps the key until you sign out."),
  );
}

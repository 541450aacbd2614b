// Labelled inputs and buttons.
import { download, request } from "../api.js";
import { h } from "../dom.js";
import { attempt } from "./notices.js";

export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);
export const tick = (label, box) => h("label", { class: "tick" }, box, label);
export const button = (label, onclick, look) => h("button", { type: "button", class: look, onclick }, label);
export const linkButton = (label, href, look = "") => h("a", { class: `button ${look}`, href }, label);

/** Each choice is a `[value, label]`, or one string for both. */
export function select(name, choices, chosen) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return h("select", { name }, pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
}

/** A slider with a box for an exact value, which may lie beyond the slider's ends. */
export function slider(name, label, { min, max, step, value }, limits = {}) {
  const box = h("input", { type: "number", name, value, step: "any", required: true, ...limits });
  const range = h("input", { type: "range", "aria-label": label, "data-for": name, min, max, step, value });
  range.addEventListener("input", () => (box.value = range.value));
  box.addEventListener("input", () => (range.value = box.value));
  return { element: h("div", { class: "slider" }, h("label", {}, h("span", {}, label), box), range), input: box, range };
}

export const downloadButton = (label, path, name, outcome) =>
  button(label, attempt(outcome, () => download(path, name), `Preparing ${name}…`));

export function deleteButton(resource, id, name, outcome) {
  async function remove() {
    if (!confirm(`Delete ${name}? This cannot be undone.`)) return;
    await request(`${resource}/${id}`, { method: "DELETE" });
    location.replace(`#/${resource}`);
  }
  return button("Delete", attempt(outcome, remove), "danger");
}

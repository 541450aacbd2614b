// The fields of each family. Each form is `{element, read()}`, where `read` gives its part of the model's spec.
import { h } from "../dom.js";
import { field, select, tick } from "./controls.js";
import { editor } from "./editor.js";
import { hint, row } from "./sections.js";

const METHODS = [["", "Automatic"], "focei", "laplace", "importance", "variational"];
const DISTRIBUTIONS = ["normal", "lognormal", "bernoulli", "categorical"];
const INPUTS = { inputs: "Input", molecules: "Input, as SMILES", images: "Input, as a picture" };

export function populationForm(library, spec) {
  const codeOf = (name) => library.find((entry) => entry.name === name)?.code;
  const chosen = spec.code ? "" : (spec.library ?? "oral-1cmt");
  const ready = select("library", [["", "My own text"], ...library.map(({ name, title }) => [name, title])], chosen);
  const method = select("method", METHODS, spec.method);
  let ownText = spec.code ?? "";
  const text = editor(codeOf(chosen) ?? ownText);
  ready.onchange = () => text.write(codeOf(ready.value) ?? ownText);
  function oninput() {
    ownText = text.read();
    ready.value = "";
  }
  return {
    element: [
      row(field("Library model", ready), field("Method", method)),
      hint("A library model takes its start values from the data. Once edited it is your own, and starts from the values written."),
      h("div", { class: "stack", oninput }, text.element),
    ],
    read: () => ({ ...(ready.value ? { library: ready.value } : { code: text.read() }), method: method.value || undefined }),
    markLine: text.markLine,
  };
}

const unlessEmpty = (names) => (names.length ? names : undefined);

export function generativeForm(columns, spec) {
  const boxes = columns.map((value) => h("input", { type: "checkbox", value, checked: spec.columns?.includes(value) }));
  const legend = h("legend", {}, "Columns to model. With none ticked, all but identifiers and free text.");
  return {
    element: h("fieldset", {}, legend, row(boxes.map((box) => tick(box.value, box)))),
    read: () => ({ columns: unlessEmpty(boxes.filter((box) => box.checked).map((box) => box.value)) }),
  };
}

export function supervisedForm(columns, spec) {
  const targets = new Map(Object.entries(spec.targets ?? {}));
  const distributionOf = (column) => targets.get(column)?.distribution ?? targets.get(column);
  const choices = [["", "–"], ...Object.entries(INPUTS), ...DISTRIBUTIONS.map((name) => [name, `Predict, as ${name}`])];
  const roleOf = (column) => distributionOf(column) ?? Object.keys(INPUTS).find((role) => spec[role]?.includes(column));
  const roles = new Map(columns.map((column, at) => [column, select(`role-${at}`, choices, roleOf(column))]));
  const having = (...wanted) => columns.filter((column) => wanted.includes(roles.get(column).value));
  // A target of an earlier model keeps the settings that the form does not show.
  function target(column) {
    const chosen = roles.get(column).value;
    return [column, chosen === distributionOf(column) ? targets.get(column) : chosen];
  }
  const legend = h("legend", {}, "Choose what to predict. If no column is an input, the service chooses them.");
  return {
    element: h("fieldset", {}, legend, h("div", { class: "roles" }, [...roles].map(([column, role]) => field(column, role)))),
    read() {
      if (!having(...DISTRIBUTIONS).length) throw new Error("Nothing is to be predicted. Set at least one column to “Predict”.");
      const inputs = Object.keys(INPUTS).map((role) => [role, unlessEmpty(having(role))]);
      return { targets: Object.fromEntries(having(...DISTRIBUTIONS).map(target)), ...Object.fromEntries(inputs) };
    },
  };
}

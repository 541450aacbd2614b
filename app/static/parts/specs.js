// The fields of each family. Each form is `{element, read()}`, where `read` gives its part of the model's spec.
import { h } from "../dom.js";
import { field, select, tick } from "./controls.js";
import { editor } from "./editor.js";
import { hint, row } from "./sections.js";

const METHODS = [["", "Automatic"], "focei", "laplace", "importance", "variational"];
const DISTRIBUTIONS = ["normal", "lognormal", "bernoulli", "categorical"];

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

function columnPicker(legend, columns, chosen) {
  const boxes = columns.map((value) => h("input", { type: "checkbox", value, checked: chosen?.includes(value) }));
  function read() {
    const ticked = boxes.filter((box) => box.checked).map((box) => box.value);
    return ticked.length ? ticked : undefined;
  }
  return { element: h("fieldset", {}, h("legend", {}, legend), row(boxes.map((box) => tick(box.value, box)))), read };
}

export function generativeForm(columns, spec) {
  const picker = columnPicker("Columns to model. With none ticked, all but identifiers and free text.", columns, spec.columns);
  return { element: picker.element, read: () => ({ columns: picker.read() }) };
}

export function supervisedForm(columns) {
  const target = select("target", columns, columns.at(-1));
  const distribution = select("distribution", DISTRIBUTIONS);
  const inputs = columnPicker("Inputs. With none ticked, the service chooses.", columns);
  return {
    element: [row(field("Column to predict", target), field("Its distribution", distribution)), inputs.element],
    read: () => ({ targets: { [target.value]: distribution.value }, inputs: inputs.read() }),
  };
}

import { all, get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { FAMILIES, datasetChoice } from "../format.js";
import { field, select } from "../parts/controls.js";
import { attempt } from "../parts/notices.js";
import { card, heading, row } from "../parts/sections.js";
import { generativeForm, populationForm, supervisedForm } from "../parts/specs.js";
import { dropZone } from "../parts/upload.js";

const OWN_FIELDS = ["family", "code", "library", "method", "columns", "targets", "inputs", "molecules", "images"];

/** The settings of an earlier model that no field of the form shows, so that a refit keeps them. */
function otherSettings(spec) {
  const kept = Object.entries(spec).filter(([name, value]) => value != null && !OWN_FIELDS.includes(name));
  return kept.length ? JSON.stringify(Object.fromEntries(kept)) : "";
}

function parseSettings(text) {
  try {
    return JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`The other settings are not valid JSON: ${error.message}.`);
  }
}

export async function fitPage({ query, signal }) {
  const [datasets, library, earlier] = await Promise.all([
    all("datasets", signal),
    get("library", signal),
    query.has("model") ? get(`models/${encodeURIComponent(query.get("model"))}`, signal) : null,
  ]);
  // Going back from a fit that failed brings its request back.
  const draft = history.state ?? { dataset: query.get("dataset") ?? earlier?.dataset, model: earlier?.spec, where: earlier?.provenance.where };
  const { dataset: wanted, model: spec = {} } = draft;
  // Lists leave out the shared examples.
  if (wanted && !datasets.some(({ id }) => id === wanted)) datasets.push(await get(`datasets/${encodeURIComponent(wanted)}`, signal));
  if (!datasets.length) return [heading("Fit a model", "A fit needs data first."), dropZone()];

  const dataset = select("dataset", datasets.map(datasetChoice), wanted);
  const family = select("family", Object.entries(FAMILIES), spec.family);
  const where = h("input", { name: "where", placeholder: "All, or such as WT > 60", value: draft.where });
  const settings = h("input", { name: "settings", class: "code", placeholder: '{"epochs": 200}', value: otherSettings(spec) });
  const [fields, outcome] = [h("div", { class: "stack" }), h("div")];
  const population = populationForm(library.items, spec);
  let form;

  function showFields() {
    const { columns } = datasets[dataset.selectedIndex];
    if (family.value === "nlme") form = population;
    else form = family.value === "supervised" ? supervisedForm(columns, spec) : generativeForm(columns, spec);
    fill(fields, form.element);
  }

  async function fit() {
    const model = { family: family.value, ...form.read(), ...parseSettings(settings.value) };
    const request = { dataset: dataset.value, model, where: where.value.trim() || undefined };
    history.replaceState(request, "");
    try {
      const job = await post("fit", request);
      location.hash = `#/jobs/${job.id}`;
    } catch (error) {
      form.markLine?.(error.line);
      throw error;
    }
  }

  dataset.onchange = showFields;
  family.onchange = () => {
    settings.value = family.value === spec.family ? otherSettings(spec) : "";
    showFields();
  };
  showFields();
  return h(
    "form",
    { class: "stack", onsubmit: attempt(outcome, fit, "Checking the model against the data…") },
    heading("Fit a model"),
    card(null, row(field("Data", dataset), field("Rows", where), field("Family", family))),
    card(null, fields, field("Other settings of the model, as JSON. They override the fields above.", settings)),
    outcome,
    row(h("button", { class: "primary" }, "Fit")),
  );
}

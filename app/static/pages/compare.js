import { get, post } from "../api.js";
import { h } from "../dom.js";
import { modelName, number, percent } from "../format.js";
import { servedChart, tabs } from "../parts/gallery.js";
import { eventually, notices } from "../parts/notices.js";
import { card, heading, hint, table } from "../parts/sections.js";
import { headlines, parametersOf } from "../parts/summary.js";
import { modelLink } from "./lists.js";

const TESTS = {
  estimated_parameters: "Parameters",
  ofv: "OFV",
  delta_aic: "ΔAIC",
  delta_bic: "ΔBIC",
  likelihood_ratio: "Likelihood ratio",
  df: "df",
  p_value: "p",
};

async function tests(models, signal) {
  const { rows } = await post("models/compare", { models: models.map(({ id }) => id) }, signal);
  const columns = [
    { title: "Model", cell: (row) => modelLink(models.find(({ id }) => id === row.model)) },
    ...Object.entries(TESTS).map(([name, title]) => ({ title, numeric: true, cell: (row) => row[name] })),
  ];
  return [
    table("Likelihood tests", columns, rows),
    hint("Each is tested against the first. The p-value holds only if one of the two is nested in the other."),
  ];
}

/** A column for each model, and a row for each name that `pairsOf` gives for any of them. */
function sideBySide(title, models, pairsOf) {
  const values = models.map((model) => new Map(pairsOf(model)));
  const names = new Set(values.flatMap((own) => [...own.keys()]));
  const columns = models.map((model, at) => ({ title: modelLink(model), numeric: true, cell: (name) => values[at].get(name) }));
  return names.size > 0 && card(title, table(title, [{ title: "", cell: (name) => name }, ...columns], [...names]));
}

const estimatesOf = (model) =>
  Object.entries(parametersOf(model)).map(([name, { estimate, rse, fixed }]) => [name, `${number(estimate)} (${fixed ? "fixed" : percent(rse)})`]);

async function sharedCharts(models, signal) {
  const offered = await Promise.all(models.map(async ({ id }) => (await get(`models/${id}/charts`, signal)).items));
  const shared = offered[0].filter(({ name }) => offered.every((items) => items.some((item) => item.name === name)));
  const panel = (model, name) => h("div", {}, h("h3", {}, modelName(model)), servedChart(`models/${model.id}`, name, signal));
  return tabs(shared, (name) => h("div", { class: "halves" }, models.map((model) => panel(model, name))));
}

export async function comparePage({ query, signal }) {
  const ids = new Set(query.get("models")?.match(/[\w-]+/g));
  if (ids.size < 2) throw new Error("A comparison needs two models or more. Tick them in the list of models.");
  const models = await Promise.all([...ids].map((id) => get(`models/${id}`, signal)));
  const fittedTo = new Set(models.map(({ dataset, provenance }) => JSON.stringify([dataset, provenance.where])));
  return [
    heading("Compare models"),
    notices([
      ...(fittedTo.size > 1 ? ["These models name different datasets or filters. Likelihoods and losses compare only on the same rows."] : []),
      ...models.flatMap((model) => (model.summary.warnings ?? []).map((warning) => `${modelName(model)}: ${warning}`)),
    ]),
    models.every(({ family }) => family === "nlme") && card("Likelihood tests", eventually(() => tests(models, signal))),
    card(null, eventually(() => sharedCharts(models, signal))),
    sideBySide("Estimates (RSE)", models, estimatesOf),
    sideBySide("Summaries", models, headlines),
  ];
}

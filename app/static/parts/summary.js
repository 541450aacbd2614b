// What a fit found, read from a model's summary.
import { percent, words } from "../format.js";
import { hint, table } from "./sections.js";

const LEADING = ["method", "converged", "ofv", "aic", "bic", "log_likelihood", "validation_loss"];

/** Its single values, as `[label, value]`, the most telling first. */
export function headlines({ summary }) {
  const names = new Set([...LEADING, ...Object.keys(summary)]);
  const isSingle = (name) => ["number", "string", "boolean"].includes(typeof summary[name]) && !name.endsWith("sha256");
  return [...names].filter(isSingle).map((name) => [words(name), summary[name]]);
}

export const parametersOf = (model) => (model.family === "nlme" ? model.summary.parameters : {});

export function estimates(model) {
  const shrinkage = Object.entries(model.summary.shrinkage?.eta ?? {});
  const ofVariance = new Map(shrinkage.map(([latent, share]) => [`var(${latent})`, percent(share)]));
  const columns = [
    { title: "Parameter", cell: ([name]) => name },
    { title: "Estimate", numeric: true, cell: ([, found]) => found.estimate },
    { title: "Standard error", numeric: true, cell: ([, found]) => (found.fixed ? "fixed" : found.se) },
    { title: "RSE", numeric: true, cell: ([, found]) => percent(found.rse) },
    { title: "Shrinkage", numeric: true, cell: ([name]) => ofVariance.get(name) ?? "" },
  ];
  return [
    !model.dataset && hint("This model has no training data here."),
    table("Estimates", columns, Object.entries(parametersOf(model))),
  ];
}

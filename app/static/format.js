// Numbers, dates and names as people read them.

export const FAMILIES = {
  nlme: "Population model",
  supervised: "Supervised network",
  gmm: "Gaussian mixture",
  ppca: "Probabilistic PCA",
  vae: "Variational autoencoder",
  gan: "Adversarial network",
};
const NAMES = { ofv: "OFV", aic: "AIC", bic: "BIC", log_likelihood: "Log-likelihood" };

/** Four significant digits, and at least two decimals, since objectives are read by their differences. */
export function number(value) {
  if (Number.isInteger(value) && Math.abs(value) < 1e15) return String(value);
  const size = Math.abs(value);
  if (size < 1e-4 || size >= 1e9) return value.toExponential(3);
  return size >= 100 ? value.toFixed(2) : value.toPrecision(4);
}

export function text(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "number" ? number(value) : (value ?? "–");
}

export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const moment = (iso) => new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const words = (name) => NAMES[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const datasetName = (dataset) => dataset.name ?? dataset.id;
export const datasetChoice = (dataset) => [dataset.id, `${datasetName(dataset)} (${counted(dataset.row_count, "row")}, ${moment(dataset.created_at)})`];
export const modelName = (model) => `${FAMILIES[model.family]} · ${model.id.slice(-6)}`;

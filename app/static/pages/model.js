import { get } from "../api.js";
import { h } from "../dom.js";
import { modelName, moment } from "../format.js";
import { deleteButton, downloadButton, linkButton } from "../parts/controls.js";
import { gallery } from "../parts/gallery.js";
import { eventually, notices } from "../parts/notices.js";
import { card, facts, heading, row } from "../parts/sections.js";
import { estimates, headlines } from "../parts/summary.js";
import { datasetLink } from "./lists.js";

async function tableDownloads(id, signal) {
  const { items } = await get(`models/${id}/tables`, signal);
  const outcome = h("div");
  const save = ({ name, title }) => downloadButton(title, `models/${id}/tables/${name}.csv`, `${name}.csv`, outcome);
  return [row(items.map(save)), outcome];
}

const disclosure = (title, text) => h("details", {}, h("summary", {}, title), h("pre", { tabindex: 0 }, text));

export async function modelPage({ id, signal }) {
  const model = await get(`models/${id}`, signal);
  const dataset = model.dataset && (await get(`datasets/${model.dataset}`, signal));
  const { spec, summary, provenance } = model;
  const isPopulation = model.family === "nlme";
  const outcome = h("div");
  return [
    heading(
      modelName(model),
      [dataset && ["Fitted to ", datasetLink(dataset), provenance.where && ` where ${provenance.where}`, " · "], moment(model.created_at)],
      deleteButton("models", id, modelName(model), outcome),
      linkButton("Edit and refit", `#/fit?model=${id}`),
      downloadButton("Download report", `models/${id}/report.html`, `report-${id}.html`, outcome),
      isPopulation && linkButton("Explore doses", `#/models/${id}/doses`, "primary"),
    ),
    outcome,
    notices(summary.warnings),
    headlines(model).length > 0 && card(null, facts(headlines(model))),
    card(null, gallery(`models/${id}`, signal)),
    isPopulation && card("Estimates", estimates(model)),
    card("Tables, as CSV", eventually(() => tableDownloads(id, signal))),
    card(
      "Details",
      spec.code && disclosure("Model text", spec.code),
      disclosure("Settings, summary and provenance", JSON.stringify({ id, spec, summary, provenance }, null, 2)),
    ),
  ];
}

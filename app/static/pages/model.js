import { all, get } from "../api.js";
import { h } from "../dom.js";
import { datasetChoice, modelName, moment } from "../format.js";
import { deleteButton, downloadButton, field, linkButton, select } from "../parts/controls.js";
import { gallery } from "../parts/gallery.js";
import { eventually, notices } from "../parts/notices.js";
import { card, facts, heading, row } from "../parts/sections.js";
import { estimates, headlines } from "../parts/summary.js";
import { datasetLink } from "./lists.js";

async function tableDownloads(id, shown, signal) {
  const { items } = await get(`models/${id}/tables?${shown}`, signal);
  const outcome = h("div");
  const save = ({ name, title }) => downloadButton(title, `models/${id}/tables/${name}.csv?${shown}`, `${name}.csv`, outcome);
  return [row(items.map(save)), outcome];
}

const disclosure = (title, text) => h("details", {}, h("summary", {}, title), h("pre", { tabindex: 0 }, text));

/** The choice goes in the address, so that it can be bookmarked. */
async function dataChooser(model, shown, signal) {
  const choices = [["", model.dataset ? "Its training data" : "None"], ...(await all("datasets", signal)).map(datasetChoice)];
  function onsubmit(event) {
    event.preventDefault();
    location.hash = `#/models/${model.id}?${new URLSearchParams(new FormData(event.target))}`;
  }
  return h(
    "form",
    { class: "row chooser", onsubmit },
    field("Data for the charts, tables and report", select("dataset", choices, shown.get("dataset"))),
    field("Rows", h("input", { name: "where", placeholder: "All, or such as WT > 60", value: shown.get("where") })),
    h("button", {}, "Show"),
  );
}

export async function modelPage({ id, query, signal }) {
  const shown = new URLSearchParams([...query].filter(([, value]) => value));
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
      downloadButton("Download report", `models/${id}/report.html?${shown}`, `report-${id}.html`, outcome),
      isPopulation && linkButton("Explore doses", `#/models/${id}/doses`, "primary"),
    ),
    outcome,
    notices(summary.warnings),
    headlines(model).length > 0 && card(null, facts(headlines(model))),
    card(null, gallery(`models/${id}`, signal, shown), eventually(() => dataChooser(model, shown, signal))),
    isPopulation && card("Estimates", estimates(model)),
    card("Tables, as CSV", eventually(() => tableDownloads(id, shown, signal))),
    card(
      "Details",
      spec.code && disclosure("Model text", spec.code),
      disclosure("Settings, summary and provenance", JSON.stringify({ id, spec, summary, provenance }, null, 2)),
    ),
  ];
}

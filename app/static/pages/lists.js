// The lists of datasets, models and jobs.
import { get } from "../api.js";
import { h } from "../dom.js";
import { datasetName, modelName, moment, words } from "../format.js";
import { button, linkButton } from "../parts/controls.js";
import { badge, card, heading, hint, pager, table } from "../parts/sections.js";
import { dropZone } from "../parts/upload.js";

const PAGE_SIZE = 50;
const CREATED = { title: "Created", cell: (item) => moment(item.created_at) };

export const datasetLink = (dataset) => h("a", { href: `#/datasets/${dataset.id}` }, datasetName(dataset));
export const modelLink = (model) => h("a", { href: `#/models/${model.id}` }, modelName(model));

async function listing(resource, { query, signal }, tableOf) {
  const offset = Number(query.get("offset"));
  const { items, total } = await get(`${resource}?offset=${offset}&limit=${PAGE_SIZE}`, signal);
  if (!total) return card(null, hint(`There are no ${resource} yet. `, h("a", { href: "#/" }, "Start with a file or an example.")));
  return card(null, await tableOf(items), pager(`#/${resource}`, offset, PAGE_SIZE, total));
}

export async function modelTable(models, signal, ...leading) {
  const ids = new Set(models.map((model) => model.dataset).filter(Boolean));
  const datasets = new Map(await Promise.all([...ids].map(async (id) => [id, await get(`datasets/${id}`, signal)])));
  const columns = [
    ...leading,
    { title: "Model", cell: modelLink },
    { title: "Data", cell: (model) => model.dataset && datasetLink(datasets.get(model.dataset)) },
    { title: "Method", cell: (model) => model.summary.method },
    { title: "Converged", cell: (model) => model.summary.converged },
    { title: "OFV", numeric: true, cell: (model) => model.summary.ofv },
    { title: "Warnings", numeric: true, cell: (model) => model.summary.warnings?.length ?? 0 },
    CREATED,
  ];
  return table("Models", columns, models);
}

export async function modelsPage(visit) {
  const chosen = new Set();
  const compare = button("Compare", () => (location.hash = `#/models/compare?models=${[...chosen]}`));
  compare.disabled = true;
  function box(model) {
    function onchange({ target }) {
      chosen[target.checked ? "add" : "delete"](model.id);
      compare.disabled = chosen.size < 2;
    }
    return h("input", { type: "checkbox", "aria-label": `Compare ${modelName(model)}`, onchange });
  }
  return [
    heading("Models", "Tick two or more to compare them. The first ticked is the reference.", compare, linkButton("New fit", "#/fit", "primary")),
    await listing("models", visit, (models) => modelTable(models, visit.signal, { title: "", cell: box })),
  ];
}

export async function datasetsPage(visit) {
  const columns = [
    { title: "Name", cell: datasetLink },
    { title: "Rows", numeric: true, cell: (dataset) => dataset.row_count },
    { title: "Columns", numeric: true, cell: (dataset) => dataset.columns.length },
    CREATED,
  ];
  return [heading("Data"), dropZone(), await listing("datasets", visit, (items) => table("Datasets", columns, items))];
}

export function resultLink({ model, dataset }) {
  if (model) return h("a", { href: `#/models/${model}` }, "Open the model");
  return dataset && h("a", { href: `#/datasets/${dataset}` }, "Open the dataset");
}

export async function jobsPage(visit) {
  const columns = [
    { title: "Job", cell: (job) => h("a", { href: `#/jobs/${job.id}` }, `${words(job.kind)} · ${job.id.slice(-6)}`) },
    { title: "Status", cell: (job) => badge(job.status) },
    { title: "Result", cell: resultLink },
    CREATED,
  ];
  return [heading("Jobs"), await listing("jobs", visit, (items) => table("Jobs", columns, items))];
}

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, datasetName, moment } from "../format.js";
import { button, deleteButton, linkButton } from "../parts/controls.js";
import { gallery } from "../parts/gallery.js";
import { eventually, failure, notices } from "../parts/notices.js";
import { card, heading, hint, row, table } from "../parts/sections.js";

const PAGE_SIZE = 15;
const LONGEST_CELL = 120;

/** Unrounded: this is the place to see what was read. */
function cellContent(value) {
  const whole = String(value ?? "");
  if (/^data:image\/(png|jpeg);base64,/.test(whole)) return h("img", { src: whole, alt: "A picture", height: 32 });
  return whole.length > LONGEST_CELL ? `${whole.slice(0, LONGEST_CELL)}…` : whole;
}

async function preview(dataset, signal) {
  const [cells, place] = [h("div"), hint()];
  let offset = 0;
  const turner = (label, step) =>
    button(label, () => show(offset + step).catch((error) => fill(cells, failure(error))));
  const [previous, next] = [turner("Previous", -PAGE_SIZE), turner("Next", PAGE_SIZE)];
  async function show(from) {
    const { rows } = await get(`datasets/${dataset.id}/rows?offset=${from}&limit=${PAGE_SIZE}`, signal);
    const columns = dataset.columns.map((name) => ({
      title: name,
      numeric: rows.some((record) => typeof record[name] === "number"),
      cell: (record) => cellContent(record[name]),
    }));
    offset = from;
    previous.disabled = !offset;
    next.disabled = offset + PAGE_SIZE >= dataset.row_count;
    fill(cells, table("Rows", columns, rows));
    fill(place, `${offset + 1} to ${offset + rows.length} of ${dataset.row_count}`);
  }
  await show(0);
  return [cells, row(previous, next, place)];
}

export async function datasetPage({ id, signal }) {
  const dataset = await get(`datasets/${id}`, signal);
  const outcome = h("div");
  return [
    heading(
      datasetName(dataset),
      `${counted(dataset.row_count, "row")} · ${counted(dataset.columns.length, "column")} · ${moment(dataset.created_at)}`,
      deleteButton("datasets", id, datasetName(dataset), outcome),
      linkButton("Fit a model", `#/fit?dataset=${id}`, "primary"),
    ),
    outcome,
    notices(dataset.notes, "note"),
    card(null, gallery(`datasets/${id}`, signal)),
    card("Rows as they were read", eventually(() => preview(dataset, signal))),
  ];
}

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { FAMILIES } from "../format.js";
import { button } from "../parts/controls.js";
import { attempt } from "../parts/notices.js";
import { card, heading, hint } from "../parts/sections.js";
import { dropZone } from "../parts/upload.js";
import { modelTable } from "./lists.js";

function exampleCard({ name, title, description, credit, family }) {
  const outcome = h("div");
  async function fit() {
    location.hash = `#/jobs/${(await post(`examples/${name}`)).id}`;
  }
  const start = button("Fit this example", attempt(outcome, fit, "Starting…"), "primary");
  start.ariaLabel = `Fit this example: ${title}`;
  return h(
    "section",
    { class: "card stack example", "data-example": name },
    h("div", {}, hint(FAMILIES[family]), h("h3", {}, title)),
    h("p", {}, description),
    h("small", {}, credit),
    outcome,
    start,
  );
}

export async function startPage({ signal }) {
  const [examples, models] = await Promise.all([get("examples", signal), get("models?limit=5", signal)]);
  return [
    heading("Start", "Bring your own data, or fit an example in one click."),
    dropZone(),
    models.total > 0 && card("Latest models", await modelTable(models.items, signal)),
    h("h2", {}, "Examples"),
    h("div", { class: "cards" }, examples.items.map(exampleCard)),
  ];
}

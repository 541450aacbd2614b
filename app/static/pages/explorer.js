import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { axisTop, bandSpec, percentiles } from "../explorer/band.js";
import { scenarioForm } from "../explorer/form.js";
import { PEOPLE, bandRequest, bandText, exposureRequest, lastInterval, regimenText } from "../explorer/scenario.js";
import { percent } from "../format.js";
import { latestOnly } from "../latest.js";
import { chart } from "../parts/chart.js";
import { failure, notices, waiting } from "../parts/notices.js";
import { card, heading, hint, table } from "../parts/sections.js";
import { modelLink } from "./lists.js";

const MEASURES = { auc: "AUC", peak: "Peak", trough: "Trough (lowest)" };
const PERCENTILES = { p05: "5th percentile", median: "Median", p95: "95th percentile" };

function exposureCard(scenario, { rows: [found] }) {
  const [from, to] = lastInterval(scenario).map((time) => Number(time.toPrecision(12)));
  const columns = [
    { title: "Measure", cell: (measure) => MEASURES[measure] },
    ...Object.entries(PERCENTILES).map(([name, title]) => ({ title, numeric: true, cell: (measure) => found[`${measure}_${name}`] })),
  ];
  return card(
    `${scenario.variable} from time ${from} to ${to}, among ${PEOPLE.exposure} simulated people`,
    table("Exposure", columns, Object.keys(MEASURES)),
    scenario.target && h("p", {}, h("strong", {}, percent(found.attainment)), " meet ", h("code", {}, scenario.target)),
  );
}

export async function explorerPage({ id, signal }) {
  const [model, start] = await Promise.all([get(`models/${id}`, signal), get(`models/${id}/explorer`, signal)]);
  const form = scenarioForm(start);
  const results = h("div", { class: "stack results" }, waiting("Simulating…"));
  const tops = new Map();
  const simulate = (body) => post(`models/${id}/simulate`, body, signal);

  // Words, band and table come from one scenario and are replaced together, so that none is ever stale.
  async function resultsOf(scenario) {
    const { variable } = scenario;
    const [curves, exposure] = await Promise.all([
      simulate(bandRequest(scenario)),
      // A target that is half typed should not take the band away.
      simulate(exposureRequest(scenario)).catch((error) => ({ error })),
    ]);
    const band = percentiles(curves.rows, variable);
    tops.set(variable, axisTop(band, tops.get(variable)));
    return [
      notices([...new Set([scenario.doubts, curves.warnings ?? [], exposure.warnings ?? []].flat())]),
      card(regimenText(scenario), await chart(bandSpec(band, variable, tops.get(variable))), hint(bandText(scenario))),
      exposure.error ? failure(exposure.error) : exposureCard(scenario, exposure),
    ];
  }

  async function update() {
    try {
      fill(results, await resultsOf(form.read()));
    } catch (error) {
      fill(results, failure(error));
    }
  }

  const redraw = latestOnly(update, (isBusy) => (results.ariaBusy = isBusy));
  form.element.addEventListener("input", redraw);
  redraw();
  return [
    heading("Dose explorer", modelLink(model)),
    notices(model.summary.warnings),
    h("div", { class: "explorer" }, form.element, results),
  ];
}

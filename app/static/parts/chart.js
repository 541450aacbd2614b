// Vega-Lite specs as SVG, which the style sheet recolours for the dark theme.
import { h } from "../dom.js";

// The colours of the service's own charts.
export const [INK, MUTED, BLUE, ORANGE] = ["#1c2733", "#66727f", "#4b93d1", "#f0a03c"];
const THEME = {
  font: "system-ui, sans-serif",
  view: { stroke: null },
  axis: {
    domainColor: "#b8c1ca",
    tickColor: "#b8c1ca",
    gridColor: "#e9edf1",
    labelColor: MUTED,
    labelFontSize: 12,
    titleColor: INK,
    titleFontSize: 13,
    titleFontWeight: 500,
    titlePadding: 10,
    tickCount: 7,
  },
  legend: { orient: "top", title: null, labelColor: INK, labelFontSize: 12, labelLimit: 400 },
};

export const loadVega = () => import("../vega.js");

export async function chart(spec) {
  await loadVega();
  const drawing = h("div");
  // `ast` has expressions interpreted, since the page may not `eval`; nor may Vega add styles of its own.
  const options = { renderer: "svg", ast: true, actions: false, defaultStyle: false, tooltip: false };
  const { finalize } = await vegaEmbed(drawing, { config: THEME, ...spec, background: "transparent" }, options);
  finalize();
  return h("figure", { class: "chart" }, drawing.querySelector("svg"));
}

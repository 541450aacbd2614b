// Vega-Lite specs as SVG, in the colours of the page's theme.
import { h } from "../dom.js";
import { THEME, THEMED } from "../palette.js";

export const loadVega = () => import("../vega.js");

function followTheme(svg) {
  // Vega's own default is black.
  for (const [name, colour] of [...Object.entries(THEMED), ["ink", "#000"], ["ink", "black"]]) {
    for (const paint of ["fill", "stroke"]) {
      for (const element of svg.querySelectorAll(`[${paint}="${colour}"]`)) element.style[paint] = `var(--${name})`;
    }
  }
  return svg;
}

export async function chart(spec) {
  await loadVega();
  const drawing = h("div");
  // `ast` has expressions interpreted, since the page may not `eval`; nor may Vega add styles of its own.
  const options = { renderer: "svg", ast: true, actions: false, defaultStyle: false, tooltip: false };
  const { finalize } = await vegaEmbed(drawing, { config: THEME, ...spec, background: "transparent" }, options);
  finalize();
  return h("figure", { class: "chart" }, followTheme(drawing.querySelector("svg")));
}

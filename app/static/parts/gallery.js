// The charts that the service offers for a model or a dataset, one tab each.
import { get, request, warningsOf } from "../api.js";
import { fill, h } from "../dom.js";
import { chart } from "./chart.js";
import { downloadButton } from "./controls.js";
import { eventually, notices } from "./notices.js";
import { hint, row } from "./sections.js";

const MOVES = { ArrowLeft: -1, ArrowRight: 1 };

/** Each item has a `name` and a `title`. Its panel is made when it is first chosen. */
export function tabs(items, panelOf) {
  if (!items.length) return hint("There is no chart to show.");
  const panel = h("div", { role: "tabpanel" });
  const made = [];
  const buttons = items.map(({ name, title }, at) => {
    function onkeydown({ key }) {
      if (key in MOVES) buttons.at((at + MOVES[key]) % items.length).focus();
    }
    return h("button", { role: "tab", "data-chart": name, onclick: () => choose(at), onkeydown }, title);
  });
  function choose(chosen) {
    buttons.forEach((button, at) => Object.assign(button, { ariaSelected: at === chosen, tabIndex: at === chosen ? 0 : -1 }));
    panel.ariaLabel = items[chosen].title;
    fill(panel, (made[chosen] ??= panelOf(items[chosen].name)));
  }
  choose(0);
  return [h("div", { role: "tablist" }, buttons), panel];
}

/** `owner` is the path of a model or a dataset, and `query` names the data to draw. */
export function servedChart(owner, name, signal, query = "") {
  const path = (format) => `${owner}/charts/${name}.${format}?${query}`;
  return eventually(async () => {
    const reply = await request(path("json"), { signal });
    const outcome = h("div");
    const save = (format) => downloadButton(format.toUpperCase(), path(format), `${name}.${format}`, outcome);
    const downloads = h("div", { class: "downloads" }, row(hint("Download"), ["svg", "png", "json"].map(save)));
    const [warnings, spec] = [warningsOf(reply), await reply.json()];
    // The service also writes warnings on the chart, for those who see nothing else.
    if ([spec.title?.text].flat().join(" ") === warnings.join(" ")) delete spec.title;
    return [notices(warnings), await chart(spec), downloads, outcome];
  }, "Drawing…");
}

export function gallery(owner, signal, query = "") {
  return eventually(async () => {
    const { items } = await get(`${owner}/charts?${query}`, signal);
    return tabs(items, (name) => servedChart(owner, name, signal, query));
  });
}

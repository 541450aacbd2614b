// Model text with line numbers, which the service checks as it is typed.
import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { button } from "./controls.js";
import { failure } from "./notices.js";
import { hint } from "./sections.js";

const PAUSE_MS = 350;

export function editor(text) {
  const area = h("textarea", { name: "code", "aria-label": "Model text", wrap: "off", spellcheck: "false" }, text);
  const gutter = h("div", { class: "gutter", "aria-hidden": "true" });
  const verdict = h("div", { class: "verdict stack", "aria-live": "polite" });
  let timer;
  let checking = new AbortController();

  function numberLines(faulty) {
    const lines = area.value.split("\n");
    // One spare line leaves room for a scroll bar.
    area.rows = Math.max(lines.length + 1, 12);
    fill(gutter, lines.map((_, at) => h("div", { class: at + 1 === faulty ? "faulty" : null }, at + 1)));
  }

  function goTo(line) {
    const lines = area.value.split("\n").slice(0, line);
    const end = lines.join("\n").length;
    area.focus();
    area.setSelectionRange(end - lines.at(-1).length, end);
  }

  function showFault(error) {
    numberLines(error.line);
    fill(verdict, failure(error), error.line && h("div", {}, button(`Go to line ${error.line}`, () => goTo(error.line))));
  }

  async function check({ signal }) {
    try {
      const found = await post("models/check", { model: { family: "nlme", code: area.value } }, signal);
      const parts = ["parameters", "states", "covariates"].filter((part) => found[part].length);
      fill(verdict, hint("✓ The text is valid. ", parts.map((part) => `Its ${part}: ${found[part].join(", ")}. `)));
    } catch (error) {
      if (!signal.aborted) showFault(error);
    }
  }

  function changed() {
    clearTimeout(timer);
    checking.abort();
    numberLines();
    fill(verdict, hint(area.value.trim() ? "Checking…" : "Write one statement to a line."));
    if (area.value.trim()) timer = setTimeout(check, PAUSE_MS, (checking = new AbortController()));
  }

  function write(code) {
    area.value = code;
    changed();
  }

  area.addEventListener("input", changed);
  changed();
  return { element: [h("div", { class: "editor" }, gutter, area), verdict], read: () => area.value, write, markLine: numberLines };
}

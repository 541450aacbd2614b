// The explorer's controls, laid out from the service's starting point.
import { h } from "../dom.js";
import { field, select, slider, tick } from "../parts/controls.js";
import { hint } from "../parts/sections.js";

const MOST_DOSES = 30;
const POSITIVE = { min: 1e-9 };

/** A slider on round steps, of which there are 10 to 100 in `span`. */
function roundRange(min, max, value, span = max - min) {
  const step = Number(`1e${Math.floor(Math.log10(span || 1)) - 1}`);
  const rounded = (steps) => Number((steps * step).toPrecision(12));
  return { min: rounded(Math.ceil(min / step)), max: rounded(Math.floor(max / step)), step, value };
}

/** A value that is typed moves the slider's ends, so that doses far from the data's can be tuned too. */
function sliderAround(name, label, typical, limits) {
  const around = (value) => roundRange(value / 10, 4 * value, value, value / 2);
  const made = slider(name, label, around(typical), limits);
  made.input.addEventListener("change", () => {
    if (made.input.valueAsNumber > 0) Object.assign(made.range, around(made.input.valueAsNumber));
  });
  return made;
}

function covariateControl({ name, levels, min, max, median }, at) {
  if (levels) {
    const input = select(`covariate-${at}`, levels.map(String));
    return { name, element: field(name, input), read: () => levels[input.selectedIndex] };
  }
  if (median == null) {
    const input = h("input", { type: "number", name: `covariate-${at}`, step: "any", required: true });
    return { name, element: field(name, input), read: () => input.valueAsNumber };
  }
  const { element, input } = slider(`covariate-${at}`, name, roundRange(min, max, median));
  const doubt = (value) => (value < min || value > max) && `${name} = ${value} is outside the data, which run from ${min} to ${max}.`;
  return { name, element, read: () => input.valueAsNumber, doubt };
}

export function scenarioForm(start) {
  const isDosed = start.states.length > 0;
  const variable = select("variable", start.variables);
  const state = select("state", start.states);
  const amount = sliderAround("amount", "Dose", start.dose, { min: 0 });
  const interval = sliderAround("interval", isDosed ? "Interval" : "Time span", start.interval, POSITIVE);
  const counts = { min: 1, max: MOST_DOSES, step: 1 };
  const count = slider("count", "Number of doses", { ...counts, value: isDosed ? 5 : 1 }, counts);
  const duration = h("input", { type: "number", name: "duration", value: start.duration, step: "any", placeholder: "None", ...POSITIVE });
  const [steady, uncertain] = ["steady", "uncertain"].map((name) => h("input", { type: "checkbox", name }));
  const target = h("input", { name: "target", placeholder: "Such as trough > 2" });
  const covariates = start.covariates.map(covariateControl);

  const element = h(
    "form",
    { class: "card stack", onsubmit: (event) => event.preventDefault() },
    field("Variable", variable),
    isDosed ? [amount.element, interval.element, count.element] : interval.element,
    covariates.map((covariate) => covariate.element),
    isDosed && [
      h("div", { class: "halves" }, field("Into", state), field("Infusion time", duration)),
      hint("With no infusion time, a dose is a bolus, unless the model sets its rate or duration."),
      tick("Start at steady state", steady),
    ],
    tick("Add the estimates' uncertainty", uncertain),
    field("Target, in auc, peak and trough", target),
  );

  function read() {
    const faulty = element.querySelector("input:invalid");
    if (faulty) throw new Error(`${faulty.closest("label").textContent}: ${faulty.validationMessage}`);
    return {
      variable: variable.value,
      state: state.value || undefined,
      amount: amount.input.valueAsNumber,
      interval: interval.input.valueAsNumber,
      count: count.input.valueAsNumber,
      duration: duration.valueAsNumber || undefined,
      isSteady: steady.checked,
      isUncertain: uncertain.checked,
      target: target.value.trim() || undefined,
      covariates: Object.fromEntries(covariates.map(({ name, read }) => [name, read()])),
      doubts: covariates.map(({ read, doubt }) => doubt?.(read())).filter(Boolean),
    };
  }
  return { element, read };
}

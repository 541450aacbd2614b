// A scenario, as the controls give it: its requests to `simulate`, and its description in words.
import { counted } from "../format.js";

export const PEOPLE = { band: 300, exposure: 1000 };
// One seed, so that the same people meet every regimen and only the controls move the band.
const SEED = 1;
const TIMES_IN_ALL = 100;
const FEWEST_TIMES_TO_A_DOSE = 12;

/** Closer together after each dose. One at a dose's time is a trough, so another follows at once for a bolus's peak. */
function timesOf({ interval, count, duration }) {
  const steps = Math.max(FEWEST_TIMES_TO_A_DOSE, Math.ceil(TIMES_IN_ALL / count));
  const offsets = Array.from({ length: steps }, (_, step) => interval * Math.max((step / steps) ** 2, 1e-6));
  if (duration) offsets.push(duration % interval);
  const ofDose = (dose) => [...offsets.map((offset) => dose * interval + offset), (dose + 1) * interval];
  return [0, ...Array.from({ length: count }, (_, dose) => ofDose(dose)).flat()];
}

function trial({ amount, interval, count, state, duration, isSteady, isUncertain, covariates }) {
  const regimens = state && { explored: { amount, interval, count, state, duration, steady_state: isSteady } };
  return { seed: SEED, regimens, covariates: { values: covariates }, uncertainty: isUncertain };
}

export const lastInterval = ({ interval, count }) => [(count - 1) * interval, count * interval];

export const bandRequest = (scenario) => ({ ...trial(scenario), n: PEOPLE.band, times: timesOf(scenario), outputs: [scenario.variable] });

export function exposureRequest(scenario) {
  const metrics = { variable: scenario.variable, window: lastInterval(scenario), target: scenario.target };
  return { ...trial(scenario), n: PEOPLE.exposure, metrics };
}

export function regimenText({ variable, amount, interval, count, state, duration, isSteady }) {
  if (!state) return `${variable} over time`;
  const repeats = count > 1 || isSteady ? `, every ${interval}` : "";
  const infusion = duration ? `, infused over ${duration}` : "";
  return `${variable} with ${counted(count, "dose")} of ${amount} into ${state}${repeats}${infusion}${isSteady ? ", at steady state" : ""}`;
}

export function bandText({ variable, covariates, isUncertain }) {
  const held = Object.entries(covariates).map(([name, value]) => `${name} = ${value}`);
  return [
    `The median and the 5th to 95th percentiles of ${variable} at each time, among ${PEOPLE.band} simulated people`,
    held.length ? ` who all have ${held.join(", ")}. ` : ". ",
    isUncertain
      ? "The band holds the variation between people and the uncertainty of the estimates, but no measurement error. "
      : "The band holds the variation between people, but no measurement error and no uncertainty of the estimates. ",
    "Amounts and times are in the units of the data.",
  ].join("");
}

// The objective or the learning curve of a running job, gathered from its reports.
import { words } from "../format.js";
import { BLUE, ORANGE, THEMED } from "../palette.js";

const MOST_POINTS = 1000;
const isMeasure = (name) => /^objective$|loss$/.test(name);

export class Curve {
  points = [];

  /** Whether the report added a point. A new stage or network, or a count that starts again, begins a new curve. */
  add(progress) {
    const unit = "epoch" in progress ? "epoch" : "iteration";
    const [step, last] = [progress[unit], this.points.at(-1)?.step];
    const names = Object.keys(progress).filter((name) => isMeasure(name) && typeof progress[name] === "number");
    if (step == null || !names.length || step === last) return false;
    const run = `${progress.stage} ${progress.member}`;
    if (step < last || run !== this.run) this.points = [];
    Object.assign(this, { unit, run });
    const added = names.map((name) => ({ step, measure: words(name), value: progress[name] }));
    this.points = [...this.points, ...added].slice(-MOST_POINTS);
    return true;
  }

  spec() {
    return {
      description: "Progress of the fit",
      width: 900,
      height: 300,
      // Vega marks the objects that it is given.
      data: { values: structuredClone(this.points) },
      mark: { type: "line", point: this.points.length < 60 },
      encoding: {
        x: { field: "step", type: "quantitative", title: words(this.unit), axis: { tickMinStep: 1, grid: false } },
        y: { field: "value", type: "quantitative", title: null, scale: { zero: false } },
        color: { field: "measure", type: "nominal", scale: { range: [BLUE, ORANGE, THEMED.muted] } },
      },
    };
  }
}

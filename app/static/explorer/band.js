// Simulated people's curves as a band.
import { BLUE, THEMED } from "../palette.js";

const [BAND, MEDIAN] = ["5th to 95th percentile", "Median"];

function quantile(sorted, share) {
  const place = share * (sorted.length - 1);
  const [below, above] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
  return below + (place % 1) * (above - below);
}

export function percentiles(rows, variable) {
  return [...Map.groupBy(rows, (row) => row.TIME)].map(([time, atTime]) => {
    // A person has a row for each response.
    const people = new Map(atTime.map((row) => [row.ID, row[variable]]));
    if (atTime.some((row) => typeof row[variable] !== "number")) {
      throw new Error(`The model gives no finite ${variable} for some people at time ${time}, so there is no band. Change the regimen or the variable.`);
    }
    if (atTime.some((row) => row[variable] !== people.get(row.ID))) {
      throw new Error(`${variable} differs between the responses at one time, so it has no single band. Choose another variable.`);
    }
    const sorted = Float64Array.from(people.values()).sort();
    const [lower, median, upper] = [0.05, 0.5, 0.95].map((share) => quantile(sorted, share));
    return { time, lower, median, upper };
  });
}

/** The top of the axis stays put while it can: an axis that followed the band would hide a change of dose. */
export function axisTop(band, previous) {
  const highest = Math.max(0, ...band.map(({ upper }) => upper));
  return highest <= previous && highest > previous / 5 ? previous : 1.3 * highest;
}

export function bandSpec(band, variable, top) {
  const y = (field) => ({ field, type: "quantitative", title: variable, scale: { domainMax: top } });
  const keyed = (datum, colour, symbolType) => ({ datum, scale: { range: [colour] }, legend: { symbolType, symbolSize: 200 } });
  return {
    description: `Population band of ${variable}`,
    width: 760,
    height: 320,
    data: { values: band },
    encoding: { x: { field: "time", type: "quantitative", title: "Time", scale: { nice: false }, axis: { grid: false } } },
    layer: [
      { mark: { type: "area", opacity: 0.4 }, encoding: { y: y("lower"), y2: { field: "upper" }, fill: keyed(BAND, BLUE, "square") } },
      { mark: { type: "line", strokeWidth: 2 }, encoding: { y: y("median"), stroke: keyed(MEDIAN, THEMED.ink, "stroke") } },
    ],
  };
}

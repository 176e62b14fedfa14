// One site's results over time.

import { mainOutput } from "../answer/verdict.js";
import { el } from "../lib/dom.js";
import { isScale, labelWithUnit, valueText } from "../lib/names.js";
import { amountScale, extent, linearScale } from "../lib/scale.js";
import { Chart } from "./chart.js";

const DAY = 86_400_000;

/** The task's headline, from rows of /v1/requests. What-ifs are not the site's history. */
export function siteChart(task, site, rows) {
  const output = mainOutput(task, rows);
  const answered = rows.filter((row) => row[output.name] != null && !row.scenario && !row.withdrawn_at);
  if (answered.length < 2 || (output.labels && !isScale(task, output))) return null;
  const points = answered.map((row) => ({
    when: Date.parse(row.valid_at ?? row.received_at),
    value: output.labels ? output.labels.indexOf(row[output.name]) : row[output.name],
    low: row[`${output.name}_low`],
    high: row[`${output.name}_high`],
    outside: !row.in_range,
  }));
  const amounts = points.flatMap(({ value, low, high }) => [value, low ?? value, high ?? value]);
  const y = output.labels ? rankScale(task, output) : amountScale(amounts);
  const title = `${labelWithUnit(output)} at ${site}`;
  const chart = new Chart(`${title}, over time`, timeScale(points.map(({ when }) => when)), { ...y, title });
  for (const point of points) chart.dot(point.when, point.value, point);
  const key = "A whisker is an interval, and a hollow diamond is out of range. What-ifs are left out.";
  return el("div.panel.stack", chart.node, el("p.hint", key));
}

function rankScale(task, output) {
  const { at } = linearScale(-0.5, output.labels.length - 0.5, { round: false });
  return {
    at,
    ticks: [...output.labels.keys()],
    print: (rank) => valueText(task, output, output.labels[rank]),
  };
}

function timeScale(times) {
  const [first, last] = extent(times);
  const margin = 0.08 * (last - first) + 1000;
  const { at } = linearScale(first - margin, last + margin, { round: false });
  const style = last - first > 2 * DAY ? { dateStyle: "medium" } : { timeStyle: "medium" };
  return {
    at,
    ticks: [first, (first + last) / 2, last],
    print: new Intl.DateTimeFormat("en-GB", style).format,
  };
}

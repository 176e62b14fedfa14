// The ground and the answers along it, with the stop marked, and the numbers at any place.

import { Field } from "../form/field.js";
import { el, fill } from "../lib/dom.js";
import { exact, number, percent, withUnit } from "../lib/format.js";
import { boundsText, label, labelWithUnit, valueWithUnit } from "../lib/names.js";
import { extent, linearScale } from "../lib/scale.js";
import { Chart } from "./chart.js";

const ENDS = ["", "_low", "_high"];

export function profileCharts(task, { points, curve, outputs, level }) {
  const { place, point_outputs, stop } = task.profile;
  const [distance, elevation] = place;
  const series = (rows, ...names) =>
    rows.map((row) => [distance.name, ...names].map((name) => row[name] ?? null));
  const [first, last] = extent(series(points).flat());
  const x = { ...linearScale(first, last, { round: false }), title: labelWithUnit(distance) };
  const [stopsAt, earliest, latest] = ENDS.map((end) => outputs[stop + end]);

  function chart(field, values, stopText) {
    const known = values.filter((value) => value !== null);
    const y = {
      ...linearScale(...extent(known.length ? known : [0]), { steps: 4 }),
      title: labelWithUnit(field),
    };
    const plot = new Chart(`${label(field)} along the profile`, x, y);
    if (earliest != null) plot.span(earliest, latest ?? last, null, "stops");
    if (stopsAt != null) plot.rule(stopsAt, stopText, "stop");
    return plot;
  }

  function outputChart(output) {
    const rows = series(curve ?? points, ...ENDS.map((end) => output.name + end));
    const plot = chart(
      output,
      rows.flatMap((row) => row.slice(1)),
    );
    // A line between surveyed points alone would show motion where there is none.
    if (!curve) {
      for (const [at, value, low, high] of rows) if (value !== null) plot.dot(at, value, { low, high });
      return plot;
    }
    plot.band(rows.map(([at, , low, high]) => [at, low, high ?? plot.y.ticks.at(-1)]));
    return plot.line(rows.map(([at, value]) => [at, value]));
  }

  const ground = series(points, elevation.name);
  const stopText = `Stops at ${withUnit(number(stopsAt), distance.unit)}`;
  const charts = [
    chart(
      elevation,
      ground.map(([, height]) => height),
      stopText,
    ).line(ground, "ground"),
    ...point_outputs.map(outputChart),
  ];
  const key =
    `The dashed line is the stop, and the grey stretch its ${percent(level)} interval. ` +
    "Blue is the interval of each curve; where it fills to the top, it has no upper bound.";
  return el(
    "section.along",
    charts.map(({ node }) => node),
    el("p.hint", key),
    curve && readout(task, curve, charts, [first, last]),
  );
}

/** The numbers at a distance that is typed, or clicked on a chart. */
function readout(task, curve, charts, [first, last]) {
  const { place, point_outputs } = task.profile;
  const limits = `from ${exact(first)} to ${exact(last)}`;
  const on = { minimum: first, minimum_allowed: true, maximum: last, limits };
  const field = new Field({
    ...place[0],
    ...on,
    title: "Read off at",
    meaning: "Or click a chart.",
    required: false,
  });
  const numbers = el("dl.facts", { "aria-live": "polite" });
  const cursors = charts.map((chart) => chart.cursor());

  function show() {
    field.fault(field.check());
    const at = field.check() ? undefined : field.value;
    for (const move of cursors) move(at);
    const row = at === undefined ? null : between(curve, place[0].name, at);
    const line = (output) => {
      const bounds = boundsText(task, output, row);
      const value = row[output.name] == null ? "Not reached" : valueWithUnit(task, output, row[output.name]);
      return el("div", el("dt", label(output)), el("dd", el("strong", value), bounds && ` (${bounds})`));
    };
    fill(numbers, row && point_outputs.map(line));
  }

  // The field's own listener, further out, would clear the fault again.
  field.node.addEventListener("input", show);
  for (const chart of charts) {
    chart.area.addEventListener("click", (event) => {
      field.value = Math.min(
        last,
        Math.max(first, Math.round(first + chart.shareAt(event) * (last - first))),
      );
      show();
    });
  }
  return el("div.readout", field.node, numbers);
}

/** The row at a place, from its two neighbours on the curve. */
function between(curve, along, at) {
  const next = curve.findIndex((row) => row[along] >= at);
  const [before, after] = [curve[next - 1], curve[next]];
  if (after[along] === at) return after;
  const share = (at - before[along]) / (after[along] - before[along]);
  const mixed = (one, other) => (one == null || other == null ? null : one + share * (other - one));
  return Object.fromEntries(Object.keys(after).map((name) => [name, mixed(before[name], after[name])]));
}

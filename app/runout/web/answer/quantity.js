// A number with its interval, drawn on an axis.

import { el, spaceOut } from "../lib/dom.js";
import { number, percent, unit } from "../lib/format.js";
import { boundsText, isChance, label, prose, valueText, valueWithUnit } from "../lib/names.js";
import { along, amountScale } from "../lib/scale.js";

const CHANCES = { at: (share) => share, ticks: [0, 0.25, 0.5, 0.75, 1], print: percent };

export function quantity(task, output, { outputs, level, in_range }) {
  const [value, low, high] = ["", "_low", "_high"].map((end) => outputs[output.name + end]);
  const bounds = boundsText(task, output, outputs, valueWithUnit);
  return el(
    "div.result",
    { "data-output": output.name },
    el(
      "div",
      headline(label(output), in_range, valueText(task, output, value), value != null && unit(output.unit)),
      bounds && el("p.bounds", `${percent(level)} interval: `, el("strong", bounds)),
      !bounds &&
        output.interval &&
        el("p.bounds", "No interval: this model cannot say how far off it may be."),
    ),
    value != null && low != null && high > low && bar(amountScale([low, value, high]), low, value, high),
    !bounds && isChance(output) && bar(CHANCES, value, value, value),
    el("p.hint", prose(task, output.meaning)),
  );
}

/** A result's name and value. No value stands without its mark if it is out of range. */
export const headline = (title, inRange, text, symbol) => [
  el("h3", title),
  el(
    "p.value",
    el("span.number", text),
    symbol && el("span.unit", ` ${symbol}`),
    !inRange && el("span.tag.outside", "Out of range"),
  ),
];

// The same figures stand beside it as text.
function bar({ at, ticks, log, print = number }, low, value, high) {
  const labels = ticks.map((tick) => el("span.tick", { style: { left: along(at(tick)) } }, print(tick)));
  const axis = el(
    "div.interval",
    { "aria-hidden": "true" },
    el("span.band", { style: { left: along(at(low)), width: along(at(high) - at(low)) } }),
    el("span.point", { style: { left: along(at(value)) } }),
    labels,
    log && el("span.scale-name", "log scale"),
  );
  return spaceOut(axis, labels);
}

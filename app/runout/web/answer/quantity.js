// A number with its interval, drawn on an axis.

import { el } from "../lib/dom.js";
import { number, percent, unit, withUnit } from "../lib/format.js";
import { boundsText, isChance, label, prose, valueText } from "../lib/names.js";
import { along, amountScale } from "../lib/scale.js";

const CHANCES = { at: (share) => share, ticks: [0, 0.25, 0.5, 0.75, 1], print: percent };

export function quantity(task, output, { outputs, level, in_range }) {
  const [value, low, high] = ["", "_low", "_high"].map((end) => outputs[output.name + end]);
  const bounds = boundsText(task, output, outputs);
  return el(
    "div.result",
    { "data-output": output.name },
    el(
      "div",
      el("h3", label(output)),
      el(
        "p.value",
        el("span.number", valueText(task, output, value)),
        value != null && el("span.unit", ` ${unit(output.unit)}`),
        !in_range && el("span.tag.outside", "Out of range"),
      ),
      bounds && el("p.bounds", `${percent(level)} interval: `, el("strong", withUnit(bounds, output.unit))),
      !bounds &&
        output.interval &&
        el("p.bounds", "No interval: this model cannot say how far off it may be."),
    ),
    value != null && low != null && high > low && bar(amountScale([low, value, high]), low, value, high),
    !bounds && isChance(output) && bar(CHANCES, value, value, value),
    el("p.hint", prose(task, output.meaning)),
  );
}

// The same figures stand beside it as text.
function bar({ at, ticks, log, print = number }, low, value, high) {
  return el(
    "div.interval",
    { "aria-hidden": "true" },
    el("span.band", { style: { left: along(at(low)), width: along(at(high) - at(low)) } }),
    el("span.point", { style: { left: along(at(value)) } }),
    ticks.map((tick) => el("span.tick", { style: { left: along(at(tick)) } }, print(tick))),
    log && el("span.scale-name", "log scale"),
  );
}

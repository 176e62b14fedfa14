// Every output of a long answer in a few lines, so that none lies below the first screen.

import { el } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { boundsText, label, valueWithUnit } from "../lib/names.js";

// So many results, each with its bar, fit a laptop's screen.
const MOST_WITHOUT = 5;

export function glance(task, given, { outputs, level }) {
  if (given.length <= MOST_WITHOUT) return null;
  const item = (output) =>
    el(
      "div",
      { "data-glance": output.name },
      el("dt", label(output)),
      el(
        "dd",
        el("span.number", valueWithUnit(task, output, outputs[output.name])),
        " ",
        el("span.hint", boundsText(task, output, outputs)),
      ),
    );
  const bounded = given.some((output) => boundsText(task, output, outputs));
  return el(
    "div.glance",
    el("dl", { "aria-label": "At a glance" }, given.map(item)),
    bounded && el("p.hint", `The small figures are ${percent(level)} intervals.`),
  );
}

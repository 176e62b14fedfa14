// A class among its neighbours, with the probability of each where the task gives them.

import { el } from "../lib/dom.js";
import { chance, percent } from "../lib/format.js";
import { isScale, label, prose, valueText } from "../lib/names.js";
import { along } from "../lib/scale.js";
import { classSymbol, symbolIcon } from "../lib/symbols.js";
import { headline } from "./quantity.js";
import { isIncomplete } from "./verdict.js";

/** The outputs that get a picture of their own. A class's probabilities are part of its picture. */
export function drawnOutputs(task) {
  const chances = task.outputs.flatMap((output) => output.probabilities);
  return task.outputs.filter(({ name }) => !chances.includes(name));
}

export function category(task, output, { outputs, in_range }, chances) {
  const chosen = outputs[output.name];
  chances ??= output.probabilities.map((name) => outputs[name]);
  const title = `${label(output)}${output.name === task.verdict && isIncomplete(outputs) ? ", at most" : ""}`;
  const heading = headline(title, in_range, valueText(task, output, chosen));
  return classResult(task, output, heading, chosen, chances);
}

export const sum = (shares) => shares.reduce((total, share) => total + share, 0);

/** The classes that an interval reaches. The likeliest alone would say "no" to a risk of 49%. */
export function classSpan(task, output, { level, in_range }, chances) {
  const tail = (1 - level) / 2;
  const lowest = chances.findIndex((_, rank) => sum(chances.slice(0, rank + 1)) > tail);
  const highest = chances.findLastIndex((_, rank) => sum(chances.slice(rank)) > tail);
  const ends = [...new Set([lowest, highest])].map((rank) => output.labels[rank]);
  const text = ends.map((name) => valueText(task, output, name)).join(" to ");
  const heading = headline(`${label(output)}, ${percent(level)} interval`, in_range, text);
  return classResult(task, output, heading, ends.length === 1 ? ends[0] : null, chances);
}

function classResult(task, output, heading, chosen, chances) {
  return el(
    "div.result",
    { "data-output": output.name },
    el("div", heading),
    isScale(task, output) && classScale(task, output, chosen, chances),
    el("p.hint", prose(task, output.meaning)),
  );
}

export const meter = (share) =>
  el("span.meter", el("span", { style: { width: along(Math.min(1, Math.max(0, share))) } }));

function classScale(task, output, chosen, chances) {
  const steps = output.labels.map((name, rank) =>
    el(
      "li",
      { "aria-current": name === chosen ? "true" : null },
      symbolIcon(classSymbol(rank, output.labels.length)),
      el("span", valueText(task, output, name)),
      chances[rank] != null && [meter(chances[rank]), el("span.chance", chance(chances[rank]))],
    ),
  );
  return el("ol.classes", { "aria-label": `${label(output)}, from lowest to highest` }, steps);
}

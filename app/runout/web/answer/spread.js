// The answer to inputs that are ranges: its spread, and what the spread comes from.

import { Chart } from "../charts/chart.js";
import { el } from "../lib/dom.js";
import { chance, exact, withUnit } from "../lib/format.js";
import { declared, isChance, isScale, label, labelWithUnit } from "../lib/names.js";
import { extent, linearScale } from "../lib/scale.js";
import { answerFrame } from "./answer.js";
import { category, classSpan, drawnOutputs, meter } from "./classes.js";
import { headline, quantity } from "./quantity.js";

const MOST_FACTORS = 12;

export function spreadPicture(task, answer) {
  const subject = task.outputs.find(({ name }) => name === answer.output) ?? { name: answer.output };
  const others = drawnOutputs(task).filter((output) => output !== subject);
  const results = [subject, ...others].map((output) =>
    (output.labels ? classOdds : spread)(task, output, answer),
  );
  const { p1, p99 } = answer.outputs[answer.output].quantiles;
  return answerFrame(
    task,
    answer,
    `The spread of ${label(subject).toLowerCase()} is ready.`,
    el("p.muted", `From ${exact(answer.samples)} cases. Amounts are their medians, and chances their means.`),
    el("div.results", results[0], exceedance(subject, answer), reach(answer), results.slice(1)),
    p1 === p99
      ? el(
          "p",
          `${label(subject)} is the same in at least 98% of the cases, so there is no spread to share out.`,
        )
      : [answer.sobol && shares(task, subject, answer.sobol), curves(task, subject, answer.one_at_a_time)],
  );
}

function spread(task, output, answer) {
  if (!answer.outputs[output.name]) return null;
  const { name, meaning = "" } = output;
  const { mean, median, low, high, includes_model_error } = answer.outputs[name];
  if (isChance(output)) return quantity(task, output, { ...answer, outputs: { [name]: mean } });
  const caveat = includes_model_error
    ? ""
    : " This interval leaves out some or all of the model’s error, so it is too narrow.";
  const outputs = { [name]: median, [`${name}_low`]: low, [`${name}_high`]: high };
  return quantity(task, { ...output, meaning: meaning + caveat }, { ...answer, outputs });
}

function classOdds(task, output, answer) {
  if (!answer.classes[output.name]) return null;
  const chances = output.labels.map((name) => answer.classes[output.name][name]);
  if (isScale(task, output)) return classSpan(task, output, answer, chances);
  const likeliest = output.labels[chances.indexOf(Math.max(...chances))];
  const renamed = { ...output, name: `likeliest_${output.name}` };
  return category(task, renamed, { ...answer, outputs: { [renamed.name]: likeliest } }, chances);
}

function exceedance(subject, { threshold, exceedance_probability, in_range }) {
  if (threshold == null) return null;
  const title = `Chance that ${label(subject).toLowerCase()} passes ${withUnit(exact(threshold), subject.unit)}`;
  return el("div.result.whole", el("div", headline(title, in_range, chance(exceedance_probability))));
}

function reach({ reach_probability, in_range }) {
  if (reach_probability == null) return null;
  const title = "Chance that the slide reaches the place";
  return el("div.result.whole", el("div", headline(title, in_range, chance(reach_probability))));
}

function shares(task, subject, indices) {
  const line = ({ factor, first_order, total }) =>
    el(
      "tr",
      el("th", { scope: "row" }, label(declared(task, factor) ?? { name: factor })),
      el("td.bar", meter(total)),
      [total, first_order].map((share) => el("td.numeric", chance(share))),
    );
  const headings = [
    el("td", { colspan: 2 }),
    ["In all", "Alone"].map((text) => el("th.numeric", { scope: "col" }, text)),
  ];
  return el(
    "section",
    el("h3", `What the spread of ${label(subject).toLowerCase()} comes from`),
    el(
      "table.shares",
      el("thead", el("tr", headings)),
      el("tbody", indices.slice(0, MOST_FACTORS).map(line)),
    ),
    el(
      "p.hint",
      "Shares of the variance (Sobol indices). “Alone” is what knowing that factor exactly would remove.",
    ),
  );
}

function curves(task, subject, all) {
  const drawn = all.filter(({ values }) => typeof values[0] === "number").slice(0, MOST_FACTORS);
  const reached = drawn.flatMap(({ outputs }) => outputs.filter((value) => value !== null));
  if (!reached.length) return null;
  const y = linearScale(...extent(reached), { steps: 3 });
  const charts = drawn.map(({ input, values, outputs }) => {
    const title = labelWithUnit(declared(task, input) ?? { name: input });
    const x = { ...linearScale(...extent(values), { steps: 4, round: false }), title };
    return new Chart(`${label(subject)} against ${title}`, x, y).line(
      values.map((value, at) => [value, outputs[at]]),
    ).node;
  });
  return el(
    "section",
    el("h3", `${labelWithUnit(subject)}, as one input varies`),
    el("p.hint", "The best estimate, with the other inputs at their medians."),
    el("div.curves", charts),
  );
}

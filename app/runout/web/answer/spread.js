// The answer to inputs that are ranges: its spread, and what the spread comes from.

import { Chart } from "../charts/chart.js";
import { folded } from "../form/field.js";
import { el } from "../lib/dom.js";
import { chance, exact, percent, withUnit } from "../lib/format.js";
import { declared, isChance, isScale, label, labelWithUnit, valueText, valueWithUnit } from "../lib/names.js";
import { extent, linearScale } from "../lib/scale.js";
import { answerFrame } from "./answer.js";
import { category, classSpan, drawnOutputs, meter, sum } from "./classes.js";
import { headline, quantity } from "./quantity.js";
import { criteriaOf, verdictOf } from "./verdict.js";

const MOST_FACTORS = 12;
const MODEL_ERROR = "model_error";

export function spreadPicture(task, answer, asked) {
  const subject = task.outputs.find(({ name }) => name === answer.output) ?? { name: answer.output };
  const picture = (output) => (output.labels ? classOdds : spread)(task, output, answer);
  const outputs = drawnOutputs(task);
  const main = [...new Set([subject, ...outputs.filter(isChance), verdictOf(task)])].filter(Boolean);
  const others = outputs
    .filter((output) => !main.includes(output))
    .map(picture)
    .filter(Boolean);
  const { quantiles, includes_model_error } = answer.outputs[answer.output];
  const isFlat = quantiles.p1 === quantiles.p99;
  // A model that gives no bounds has an error all the same, so its share is unknown and not small.
  const factors = (isFlat ? [] : (answer.sobol ?? [])).filter(
    ({ factor, total }) => factor !== MODEL_ERROR || includes_model_error || total >= 0.01,
  );
  const isNoisy = answer.warnings.some(({ code }) => code === "noisy_sobol_indices");
  const studied = `${label(subject).toLowerCase()}${answer.sensitivity === "log" ? ", on a log scale" : ""}`;
  const detail = isNoisy ? null : mattersMost(task, studied, factors);
  return answerFrame(
    task,
    answer,
    { text: chanceText(task, subject, answer, asked), detail },
    el("div.results", main.map(picture), reach(answer)),
    isFlat
      ? el(
          "p",
          `${label(subject)} is the same in at least 98% of the cases, so there is no spread to share out.`,
        )
      : [
          factors.length > 0 && shares(task, studied, factors, isNoisy),
          curves(task, subject, answer.one_at_a_time),
        ],
    others.length > 0 && folded("Other results", el("div.results.lesser", others)),
    el("p.hint", `From ${exact(answer.samples)} cases. Amounts are their medians, and chances their means.`),
  );
}

/** The chance that was asked for, or else that of the verdict. Without either, the interval. */
function chanceText(task, subject, answer, asked) {
  const { threshold, exceedance_probability, outputs, classes, level } = answer;
  const name = label(subject).toLowerCase();
  if (threshold != null) {
    const limit = isChance(subject) ? percent(threshold) : withUnit(exact(threshold), subject.unit);
    return `The chance that ${name} passes ${limit} is ${chance(exceedance_probability)}.`;
  }
  const verdict = verdictOf(task);
  const own = drawnOutputs(task).find((output) => isChance(output) && outputs[output.name]);
  if (own) return `${label(own)} is ${chance(outputs[own.name].mean)}${judgedAgainst(task, asked)}.`;
  if (classes[verdict?.name]) {
    const chances = verdict.labels.map((rank) => classes[verdict.name][rank]);
    const worst = chances.findLastIndex((_, rank) => sum(chances.slice(rank)) > (1 - level) / 2);
    const reached = valueText(task, verdict, verdict.labels[worst]).toLowerCase();
    const above = worst < chances.length - 1 ? " or above" : "";
    const odds = chance(sum(chances.slice(worst)));
    return `The chance that the ${label(verdict).toLowerCase()} is ${reached}${above} is ${odds}.`;
  }
  return `${label(subject)} is about ${valueWithUnit(task, subject, outputs[subject.name].median)}.`;
}

function judgedAgainst(task, asked) {
  const given = criteriaOf(task).filter(({ name }) => typeof asked[name] === "number");
  const named = given.map(
    (input) => `${label(input).toLowerCase()} ${withUnit(exact(asked[input.name]), input.unit)}`,
  );
  return named.length ? `, with ${named.join(" and ")}` : "";
}

const factorName = (task, factor) => label(declared(task, factor) ?? { name: factor });

function mattersMost(task, studied, [first]) {
  if (!first) return null;
  const share = `${chance(first.total)} of the spread in ${studied}`;
  return `${factorName(task, first.factor)} matters most: it takes part in ${share}.`;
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

function reach({ reach_probability, in_range }) {
  if (reach_probability == null) return null;
  const title = "Chance that the slide reaches the place";
  return el("div.result.whole", el("div", headline(title, in_range, chance(reach_probability))));
}

function shares(task, studied, indices, isNoisy) {
  const line = ({ factor, first_order, total }) =>
    el(
      "tr",
      el("th", { scope: "row" }, factorName(task, factor)),
      el("td.bar", meter(total)),
      [total, first_order].map((share) => el("td.numeric", chance(share))),
    );
  const headings = [
    el("td", { colspan: 2 }),
    ["In all", "Alone"].map((text) => el("th.numeric", { scope: "col" }, text)),
  ];
  return el(
    "section",
    el("h3", `${isNoisy ? "Rough shares" : "Shares"} of the spread in ${studied}`),
    el(
      "table.shares",
      el("thead", el("tr", headings)),
      el("tbody", indices.slice(0, MOST_FACTORS).map(line)),
    ),
    el(
      "p.hint",
      "Shares of the variance (Sobol indices). “Alone” is what knowing that factor exactly would remove.",
      !indices.some(({ factor }) => factor === MODEL_ERROR) &&
        " The model’s own error is unknown, and left out.",
    ),
  );
}

function curves(task, subject, all) {
  const drawn = all.filter(({ values }) => typeof values[0] === "number").slice(0, MOST_FACTORS);
  const reached = drawn.flatMap(({ outputs }) => outputs.filter((value) => value !== null));
  if (!reached.length) return null;
  const y = { ...linearScale(...extent(reached), { steps: 3 }), print: isChance(subject) ? percent : null };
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

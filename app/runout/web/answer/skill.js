// How one model version did on one measured column: a verdict, observed against predicted, and its scores.

import { Chart } from "../charts/chart.js";
import { el } from "../lib/dom.js";
import { count, exact, number, percent } from "../lib/format.js";
import { declared, label, labelWithUnit, prose, valueText } from "../lib/names.js";
import { notice } from "../lib/notices.js";
import { taskLink } from "../lib/routes.js";
import { amountScale } from "../lib/scale.js";
import { servedModel } from "./evidence.js";

const MOST_PLOTTED = 500;
// With fewer outcomes than this, the server's tests can find only a gross fault.
const FEW = 20;
const factor = (value) => `× ${number(value)}`;
const MEASURES = [
  ["coverage", "Within the intervals", percent],
  ["median_factor", "Typical error, as a factor", factor],
  ["bias_ln", "Predicted over observed, on average", (value) => factor(Math.exp(value))],
  ["rmse_ln", "Root mean square error of the logarithm", number],
  ["r2", "R²", number],
  ["catch", "Events that had a warning", percent],
  ["accuracy", "Classed correctly", percent],
  ["brier", "Brier score (lower is better)", number],
  ["auc", "Area under the ROC curve", number],
];

/** One of a task's `measured` columns, described as an output is. */
export const measuredField = (task, { name, labels }) => (labels ? { name, labels } : declared(task, name));

/** `skill` is a row of the task's skill, and `observations` are all of the task's. */
export function skillPicture(task, skill, observations) {
  const column = task.measured.find(({ name }) => name === skill.output);
  const [field, output] = [measuredField(task, column), declared(task, column.output)];
  const pairs = observations
    .filter((row) => row.model === skill.model && row.model_version === skill.model_version)
    .map((row) => {
      const [predicted, low, high] = ["", "_low", "_high"].map(
        (end) => row[`predicted_${output.name}${end}`],
      );
      return { observed: row[field.name], predicted, low, high, outside: row.in_range === false };
    })
    .filter(({ observed, predicted }) => observed != null && predicted != null);
  const name = servedModel(task, skill)
    ? el("a", { href: taskLink(task.name, "models", skill.model) }, skill.model)
    : skill.model;
  const basis = `${count(skill.observations, "outcome")} at ${count(skill.sites, "site")}.`;
  const hindsight =
    skill.hindcasts > 0 && ` ${count(skill.hindcasts, "hindcast")} among them may flatter it.`;
  return el(
    "article.panel.stack",
    { "data-skill": skill.output },
    el(
      "div.buttons",
      el("h2.muted.small", `${label(field)}: model `, name, `, version ${skill.model_version}`),
      skill.default && el("span.badge", "The default now"),
    ),
    el(
      "div",
      el("p.sentence", skill.flagged && "Flagged. ", sentence(skill)),
      el("p.detail", basis, hindsight),
    ),
    skill.flagged
      ? notice(
          "error",
          "This model does worse here than chance explains",
          el("p", prose(task, skill.warning)),
        )
      : notice(
          "note",
          "Not flagged",
          skill.observations < FEW && el("p", "On so few outcomes, that proves little."),
        ),
    el(
      "div.skill",
      pairs.length > 0 &&
        (field.labels ? crossTable(task, field, output, pairs, column.probability) : scatter(field, pairs)),
      scores(task, skill),
    ),
  );
}

function sentence({
  hits,
  misses,
  false_alarms,
  accuracy,
  observations,
  coverage,
  bounded,
  level,
  median_factor,
}) {
  if (hits != null) {
    const caught =
      hits + misses ? `It warned of ${exact(hits)} of ${count(hits + misses, "event")}` : "No event yet";
    return `${caught}, with ${count(false_alarms, "false alarm")}.`;
  }
  if (accuracy != null)
    return `It classed ${exact(Math.round(accuracy * observations))} of ${exact(observations)} correctly.`;
  const inside =
    coverage != null &&
    `${exact(Math.round(coverage * bounded))} of ${count(bounded, "outcome")} lay within its ${percent(level)} intervals.`;
  const error = median_factor != null && `It is typically off by a factor of ${number(median_factor)}.`;
  return [inside, error].filter(Boolean).join(" ") || "Its errors cannot be given as factors.";
}

function scores(task, skill) {
  const hasCard = skill.card_rows != null;
  const cell = (value, print) => el("td.numeric", value == null ? "–" : print(value));
  const lines = MEASURES.filter(([name]) => (skill[name] ?? skill[`card_${name}`]) != null).map(
    ([name, title, print]) =>
      el(
        "tr",
        el("th", { scope: "row" }, title),
        cell(skill[name], print),
        hasCard && cell(skill[`card_${name}`], print),
      ),
  );
  const titles = ["At your sites", hasCard && "On its card"].map(
    (text) => text && el("th.numeric", { scope: "col" }, text),
  );
  const card = hasCard
    ? `The card’s figures are from ${count(skill.card_rows, "held-out case")} (${prose(task, skill.card_scope).toLowerCase()}).`
    : "This version has no held-out figures to set beside these.";
  return el(
    "div.stack",
    el("table", el("thead", el("tr", el("td"), titles)), el("tbody", lines)),
    el("p.hint", card),
  );
}

function scatter(field, pairs) {
  const shown = pairs.slice(-MOST_PLOTTED);
  const scale = amountScale(
    shown.flatMap(({ observed, predicted, low, high }) => [
      observed,
      predicted,
      low ?? predicted,
      high ?? predicted,
    ]),
  );
  const what = labelWithUnit(field).replace(/^./, (first) => first.toLowerCase());
  const chart = new Chart(
    `Observed against predicted ${what}`,
    { ...scale, title: `Observed ${what}` },
    { ...scale, title: `Predicted ${what}` },
  );
  chart.line(
    [scale.ticks[0], scale.ticks.at(-1)].map((end) => [end, end]),
    "equal",
  );
  for (const pair of shown) chart.dot(pair.observed, pair.predicted, pair);
  const key =
    "Below the dashed line, the model said too little. A whisker is an interval, and a hollow diamond is out of range.";
  return el(
    "div",
    chart.node,
    el("p.hint", key, shown.length < pairs.length && ` The last ${MOST_PLOTTED} are drawn.`),
  );
}

/** Counts by observed and predicted class. Where the model said too little, they are marked. */
function crossTable(task, field, output, pairs, isEvent) {
  function cell(seen, said) {
    const some = pairs.filter(
      ({ observed, predicted }) => observed === field.labels[seen] && predicted === output.labels[said],
    ).length;
    const meaning =
      isEvent &&
      [
        ["Rightly quiet", "False alarms"],
        ["Missed", "Caught"],
      ][seen][said];
    return el(
      "td.numeric",
      { class: seen === said ? "agreed" : some && said < seen ? "missed" : null },
      exact(some),
      meaning && el("p.hint", meaning),
    );
  }
  const title = (of, name) => (isEvent ? `${label(of)}: ${name}` : valueText(task, of, name));
  return el(
    "div.scroller",
    el(
      "table",
      el("caption", "Observed (rows) against predicted (columns)"),
      el(
        "thead",
        el(
          "tr",
          el("td"),
          output.labels.map((name) => el("th.numeric", { scope: "col" }, title(output, name))),
        ),
      ),
      el(
        "tbody",
        field.labels.map((name, seen) =>
          el(
            "tr",
            el("th", { scope: "row" }, title(field, name)),
            output.labels.map((_, said) => cell(seen, said)),
          ),
        ),
      ),
    ),
  );
}

// The sentence that an answer leads with.

import { el } from "../lib/dom.js";
import { exact, powers, withUnit } from "../lib/format.js";
import { declared, label, valueText, valueWithUnit } from "../lib/names.js";

const NAMED = /\{(\w+)\}/g;

export const verdictOf = (task) => task.outputs.find(({ name }) => name === task.verdict);

export const isGiven = (outputs, name) => ["", "_low", "_high"].some((end) => outputs[name + end] != null);

/** A task that takes unknown inputs says so in `incomplete`, with `lowest_grade` and `survey_next`. */
export const isIncomplete = (outputs) => outputs.incomplete === "yes";

/** The amount that the task is asked for, of those that this case has. */
export const headlineOf = (task, outputs) =>
  [...task.headline.map((name) => declared(task, name)), ...task.outputs].find(({ name }) =>
    isGiven(outputs, name),
  );

/** The first headline that any of these rows has, or else the task's first output. */
export const mainOutput = (task, rows) =>
  declared(
    task,
    task.headline.find((name) => rows.some((row) => row[name] != null)),
  ) ?? task.outputs[0];

/** The verdict in the task's own words, which name what it was judged against. Without one, the headline. */
export function verdictLead(task, { outputs }, inputs) {
  const verdict = verdictOf(task);
  const rank = verdict?.labels.indexOf(outputs[verdict.name]) ?? -1;
  if (rank < 0)
    return { text: [unjudged(task, verdict, inputs), headlineText(task, outputs)].join(" ").trim() };
  if (isIncomplete(outputs)) return incompleteLead(task, verdict, outputs);
  const value = (_, name) =>
    name in outputs
      ? valueWithUnit(task, declared(task, name), outputs[name])
      : withUnit(exact(inputs[name]), declared(task, name).unit);
  const plain = `${label(verdict)}: ${valueText(task, verdict, outputs[verdict.name]).toLowerCase()}.`;
  return { text: powers(verdict.sentences[rank] ?? plain).replace(NAMED, value) };
}

function incompleteLead(task, verdict, outputs) {
  const [highest, lowest, next] = [verdict.name, "lowest_grade", "survey_next"].map((name) =>
    valueText(task, declared(task, name), outputs[name]).toLowerCase(),
  );
  const span =
    lowest === highest
      ? `is ${highest}, whatever the unknown inputs are`
      : `could be anything from ${lowest} to ${highest}`;
  return {
    text: `Incomplete: the ${label(verdict).toLowerCase()} ${span}.`,
    detail: `Survey next: ${next}.`,
  };
}

/** The inputs that the verdict is judged against. */
export const criteriaOf = (task) =>
  task.inputs.filter(({ name }) => verdictOf(task)?.sentences[0]?.includes(`{${name}}`));

function unjudged(task, verdict, inputs) {
  if (!verdict) return "";
  const absent = criteriaOf(task).filter(({ name }) => inputs[name] == null);
  return absent.length
    ? `No verdict without the ${absent.map(label).join(" and ").toLowerCase()}.`
    : "No verdict.";
}

function headlineText(task, outputs) {
  const output = headlineOf(task, outputs);
  if (outputs[output?.name] == null) return "";
  return `${label(output)} is about ${valueWithUnit(task, output, outputs[output.name])}.`;
}

/** No verdict stands without the marks of its doubts. */
export function leadPicture({ text, detail }, { in_range, evidence }) {
  return el(
    "div.lead-verdict",
    el("p.sentence", text),
    detail && el("p.detail", detail),
    el(
      "p.buttons",
      in_range ? el("span.badge.inside", "✓ In range") : el("span.tag.outside", "! Out of range"),
      evidence,
    ),
  );
}

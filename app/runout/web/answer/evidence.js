// What stands behind an answer, in plain words.

import { el } from "../lib/dom.js";
import { count, percent, powers } from "../lib/format.js";
import { declared, label, words } from "../lib/names.js";
import { notice } from "../lib/notices.js";
import { taskLink } from "../lib/routes.js";

const NAMES = {
  measured: "Measured data",
  published: "Published equation",
  simulated: "Simulated data",
  expert_index: "Expert index",
};

export const evidenceName = (evidence) => NAMES[evidence] ?? words(evidence);
export const evidenceBadge = (evidence) =>
  evidence && el("span.badge", { class: evidence }, evidenceName(evidence));

/** Goes above any number that rests on simulated data. */
export function simulatedNotice(evidence) {
  const advice = "Its scores and intervals say nothing about the field. Do not design with these numbers.";
  return evidence === "simulated" && notice("simulated", "Trained on simulated data", el("p", advice));
}

/** A recorded answer may come from a version that is gone, whose description must not be today's. */
export const servedModel = (task, { model, model_version }) =>
  task.models.find(({ name, version }) => name === model && version === model_version);

export function evidenceSection(task, answer) {
  const model = servedModel(task, answer);
  return el(
    "section.evidence",
    el("h3", "What stands behind it"),
    model
      ? el("p", `${model.evidence_meaning} ${powers(model.summary)}`)
      : el("p", "The model that gave this answer has since been changed or removed."),
    answer.explanation?.validation.map((validation) => el("p", heldOut(task, validation, answer.evidence))),
    el(
      "p.muted",
      `Model ${answer.model}, version ${answer.model_version}. `,
      model && el("a", { href: taskLink(task.name, "models", model.name) }, "Read its card"),
    ),
  );
}

function heldOut(task, { output, scheme, groups, coverage, comparisons }, evidence) {
  const noun = evidence === "simulated" ? "simulated case" : "case";
  const cases = comparisons.length ? ` on ${count(comparisons[0].rows, noun)}` : "";
  const tested = `${label(declared(task, output) ?? { name: output })} was tested${cases}`;
  const covered = coverage == null ? "" : ` Its 90% intervals held ${percent(coverage)} of them.`;
  return `${tested} in ${count(groups, "group")}: ${scheme}.${covered}`;
}

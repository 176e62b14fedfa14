// What every question can be told: the model, the interval's level and a scenario.

import { evidenceName } from "../answer/evidence.js";
import { json } from "../lib/api.js";
import { fill } from "../lib/dom.js";
import { percent, powers } from "../lib/format.js";
import { Field } from "./field.js";

const LEVELS = [0.5, 0.8, 0.9, 0.95, 0.99];
const USUAL_LEVEL = 0.9;

const titleOf = (model) => `${model.name} · ${evidenceName(model.evidence).toLowerCase()}`;

export function modelField(task) {
  const hasDefault = task.models.some((model) => model.name === task.default_model);
  const field = new Field({
    name: "model",
    required: true,
    choices: task.models.map((model) => [model.name, titleOf(model)]),
    blank: hasDefault ? "" : "Choose a model…",
    missing: "Choose a model: this task has no default.",
  });
  const describe = () => {
    const model = task.models.find(({ name }) => name === field.value);
    fill(
      field.hint,
      model ? powers(model.summary) : "No model is safe to use unasked here. Read its card first.",
    );
  };
  field.control.addEventListener("change", describe);
  addEventListener("models", () => {
    // A removed model stays while it is chosen, so that the server refuses it and no other answers unasked.
    const { control } = field;
    const chosen = control.selectedOptions[0];
    const others = task.models.filter(({ name }) => name !== chosen.value);
    for (const option of [...control.options]) if (option !== chosen && option.value) option.remove();
    control.append(...others.map((model) => new Option(titleOf(model), model.name)));
  });
  field.node.classList.add("wide");
  describe();
  return field;
}

export function levelField() {
  const field = new Field({
    name: "level",
    title: "Interval",
    meaning: "The chance that the truth lies between the bounds.",
    choices: LEVELS.map((level) => [level, percent(level)]),
    blank: "",
  });
  field.value = USUAL_LEVEL;
  return field;
}

export const scenarioField = () =>
  new Field({ name: "scenario", meaning: "Name a what-if to keep it off the map of real results." });

/** A choice among the scenarios on record, of one task or of all. */
export async function scenarioChoice(task, blank, chosen) {
  const names = new Set(
    [...(await json("v1/console/scenarios", { task: task?.name })), chosen].filter(Boolean),
  );
  return new Field({ name: "scenario", choices: [...names].map((name) => [name, name]), blank });
}

// One case: the form, and its answer as a picture.

import { answerPicture } from "../answer/answer.js";
import { flaggedInputs } from "../answer/ranges.js";
import { folded, grid, valuesOf } from "../form/field.js";
import { fieldsOf, inputsSection, isLong, siteFields } from "../form/inputs.js";
import { levelField, modelField, scenarioField } from "../form/options.js";
import { workbench } from "../form/workbench.js";
import { json } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { empty, notice } from "../lib/notices.js";
import { taskLink } from "../lib/routes.js";

export function caseView(task, state) {
  const [inputs, site] = [fieldsOf(task, task.inputs), siteFields(task)];
  const [model, ...options] = [modelField(task), levelField(), scenarioField()];
  const record = el("a", { href: taskLink(task.name, "record") }, "a seismic record");
  return workbench({
    task,
    state,
    fields: [...inputs, model, ...site, ...options],
    content: [
      task.waveforms &&
        isLong(inputs) &&
        notice("note", null, el("p", "Runout can measure these inputs in ", record, ".")),
      inputsSection(inputs, task.example, site),
      grid([model]),
      folded("Site, interval and scenario", grid([...site, ...options])),
    ],
    verb: "Predict",
    placeholder: empty(
      "No answer yet",
      el("p", "Put in your values, or fill in the example, and press Predict."),
    ),
    async ask(job) {
      const [query, body] = [valuesOf([model, ...options]), valuesOf([...inputs, ...site])];
      const answer = await json(`v1/predict/${task.name}`, { ...query, explain: true }, body, job);
      const flags = flaggedInputs(answer);
      for (const field of inputs) field.flag(flags.get(field.name));
      return answerPicture(task, answer, { ...query, ...body });
    },
  });
}

// A task asked along a surveyed line of ground.

import { answerPicture } from "../answer/answer.js";
import { profileCharts } from "../charts/profile.js";
import { FileField } from "../form/drop.js";
import { Field, folded, grid, valuesOf } from "../form/field.js";
import { fieldsOf, inputsSection, siteFields } from "../form/inputs.js";
import { levelField, modelField, scenarioField } from "../form/options.js";
import { workbench } from "../form/workbench.js";
import { json, upload } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { parseNumber } from "../lib/format.js";
import { labelWithUnit } from "../lib/names.js";
import { empty } from "../lib/notices.js";

/** Two columns of numbers, typed or pasted. Under a header they are a table, which the server reads. */
class PointsField extends Field {
  get hasHeader() {
    return /\p{L}{2}|^\W*[a-df-z]/iu.test(this.text.split("\n")[0]);
  }

  /** Each filled line's numbers. Beside a space, a tab or a semicolon, a comma is no separator. */
  get lines() {
    const numbers = (line) => line.split(/[;\s]/.test(line) ? /\s*[;\s]\s*|, +/ : ",").map(parseNumber);
    return this.text.split("\n").map((line) => line.trim() && numbers(line.trim()));
  }

  check() {
    if (!this.text) return this.file.files.length ? null : "Give the points, here or in a file.";
    if (this.file.files.length) return "Give the points here or in a file, not both.";
    const bad = this.lines.findIndex((pair) => pair && (pair.length !== 2 || pair.some(Number.isNaN)));
    if (this.hasHeader || bad < 0) return null;
    return `Line ${bad + 1} is not two numbers. Use a point for decimals, and no separator for thousands.`;
  }
}

/** The task as a profile asks it: its models, with the profile's inputs and outputs. */
export function along(task) {
  const { inputs, outputs, headline, verdict } = task.profile;
  return { ...task, inputs, outputs, headline, verdict };
}

export const pointsText = (pairs) => pairs.map((pair) => pair.join(" ")).join("\n");

export function profileView(task, state) {
  const { summary, example, place, example_points } = task.profile;
  const [inputs, site] = [fieldsOf(along(task), task.profile.inputs), siteFields(task)];
  const [model, ...options] = [modelField(task), levelField(), scenarioField()];
  const points = new PointsField({
    name: "points",
    title: place.map(labelWithUnit).join(" and "),
    meaning: "A point on each line, from the top down. You can paste CSV, or two columns of a spreadsheet.",
    required: true,
    lines: 6,
  });
  points.file = new FileField({
    name: "file",
    title: "Or a file of points",
    meaning: "CSV or Excel, with headers such as “Distance (m)” and “Elevation (m)”.",
  });
  points.file.control.addEventListener("change", () => {
    points.value = null;
    points.control.dispatchEvent(new Event("input", { bubbles: true }));
  });
  return workbench({
    task: along(task),
    state,
    fields: [points, points.file, ...inputs, model, ...site, ...options],
    content: [
      inputsSection([points, ...inputs], { ...example, points: pointsText(example_points) }, [], points.file),
      grid([model]),
      folded("Site, interval and scenario", grid([...site, ...options])),
    ],
    verb: "Predict",
    placeholder: empty("No answer yet", el("p", summary)),
    async ask(job) {
      const path = `v1/profile/${task.name}`;
      const [query, given] = [
        { ...valuesOf([model, ...options]), curve: true },
        valuesOf([...inputs, ...site]),
      ];
      const asked = { ...query, ...given };
      const table = points.hasHeader ? new File([points.text], "pasted.csv") : points.file.files[0];
      if (table)
        return profilePicture(task, (await upload(path, asked, [["file", table]], job)).answer, asked);
      const surveyed = points.lines
        .filter(Boolean)
        .map(([x, z]) => ({ [place[0].name]: x, [place[1].name]: z }));
      return profilePicture(task, await json(path, query, { ...given, points: surveyed }, job), asked);
    },
  });
}

export const profilePicture = (task, answer, asked) =>
  answerPicture(along(task), answer, asked, profileCharts(task, answer));

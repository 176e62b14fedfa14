// A survey: a file in; a table, a map and downloads out.

import { ColumnPicker } from "../form/columns.js";
import { FileField, partsOf } from "../form/drop.js";
import { folded, grid, valuesOf } from "../form/field.js";
import { levelField, modelField, readingFields, scenarioField } from "../form/options.js";
import { workbench } from "../form/workbench.js";
import { download, json, upload } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { action } from "../lib/notices.js";
import { tableResults } from "../table/results.js";
import { Rows } from "../table/rows.js";

export function surveyView(task, state) {
  const file = new FileField({
    name: "file",
    title: "Survey file",
    required: true,
    meaning: "CSV, Excel or a GIS file, with a row for each site. Add latitude and longitude to get a map.",
  });
  const options = [modelField(task), scenarioField(), levelField()];
  const reading = readingFields("decimal", "encoding", "sheet", "crs");
  const [, encoding, sheet] = reading;
  const picker = new ColumnPicker(task, file, () => valuesOf([encoding, sheet]));
  for (const { control } of [encoding, sheet]) control.addEventListener("change", () => picker.read());
  const template = () => download(`${task.name}.csv`, `v1/tasks/${task.name}/template.csv`);
  return workbench({
    task,
    state,
    fields: [file, ...picker.rows, ...options, ...reading],
    content: [
      el(
        "div.heading",
        el("h2", "Many sites at once"),
        action("Download a template", template, { class: "quiet" }),
      ),
      file.node,
      picker.node,
      grid(options),
      folded("If the file is not read as it should be", grid(reading)),
    ],
    verb: "Score the survey",
    stacked: true,
    async ask(job) {
      const query = { ...valuesOf([...options, ...reading]), ...(await picker.query()) };
      const { id } = await upload(`v1/batch/${task.name}`, query, partsOf([file]), { ...job, idOnly: true });
      return surveyResults(task, await json(`v1/requests/${id}`));
    },
  });
}

/** `state`, if given, keeps the table's filters. */
export async function surveyResults(task, record, state) {
  return tableResults(task, record, await Rows.ofRecord(record.id), { state });
}

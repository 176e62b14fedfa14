// A survey: a file in; a table, a map and downloads out.

import { FileField, partsOf } from "../form/drop.js";
import { Field, folded, grid, valuesOf } from "../form/field.js";
import { fieldsOf, isLong } from "../form/inputs.js";
import { levelField, modelField, scenarioField } from "../form/options.js";
import { workbench } from "../form/workbench.js";
import { download, json } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { action } from "../lib/notices.js";
import { tableResults } from "../table/results.js";
import { Rows } from "../table/rows.js";

const READING = [
  { name: "columns", meaning: "Headers that are not recognised, as INPUT=HEADER, separated by commas." },
  { name: "decimal", title: "Decimal mark", labels: ["point", "comma"], blank: "From the file" },
  { name: "encoding", meaning: "If it is not UTF-8: windows-1252, gbk and so on." },
  { name: "sheet", meaning: "For a workbook with several." },
  {
    name: "crs",
    title: "Coordinate system",
    meaning: "For columns of eastings and northings, as in EPSG:2056.",
  },
];

export function surveyView(task) {
  const file = new FileField({
    name: "file",
    title: "Survey file",
    required: true,
    submits: true,
    meaning: "CSV, Excel or GeoJSON, with a row for each site. Add latitude and longitude to get a map.",
  });
  const shared = fieldsOf(task, isLong(task.inputs) ? [] : task.inputs, {
    required: false,
    blank: "From the file",
  });
  // A survey seldom has a column for a choice such as its setting, so those stay in sight.
  const [choices, numbers] = [true, false].map((isChoice) =>
    shared.filter(({ input }) => Boolean(input.labels) === isChoice),
  );
  const model = modelField(task);
  const options = [levelField(), scenarioField()];
  const reading = READING.map((option) => new Field(option));
  const template = () => download(`${task.name}.csv`, `v1/tasks/${task.name}/template.csv`);
  return workbench({
    fields: [file, model, ...shared, ...options, ...reading],
    content: [
      el(
        "div.heading",
        el("h2", "Many sites at once"),
        action("Download a template", template, { class: "quiet" }),
      ),
      file.node,
      grid([model, ...choices]),
      folded(
        "More options",
        grid(options),
        el("fieldset", el("legend", "If the file is not read as it should be"), grid(reading)),
        numbers.length > 0 &&
          el(
            "fieldset",
            el("legend", "The same for every row, if the file has no such column"),
            grid(numbers),
          ),
      ),
    ],
    verb: "Score the survey",
    stacked: true,
    async ask() {
      const query = valuesOf([model, ...shared, ...options, ...reading]);
      const rows = await Rows.ofTable(`v1/batch/${task.name}`, query, partsOf([file]));
      return tableResults(task, await json(`v1/requests/${rows.tally.id}`), rows);
    },
  });
}

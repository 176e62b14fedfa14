// What every question can be told (the model, the interval's level and a scenario), and how to read a file.

import { evidenceName } from "../answer/evidence.js";
import { json } from "../lib/api.js";
import { fill } from "../lib/dom.js";
import { percent, powers } from "../lib/format.js";
import { label } from "../lib/names.js";
import { Field, folded, grid, valuesOf } from "./field.js";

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

export const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const READING = {
  decimal: { title: "Decimal mark", labels: ["point", "comma"], blank: "From the file" },
  encoding: { meaning: "If it is not UTF-8: windows-1252, gbk and so on." },
  sheet: { meaning: "For a workbook with several, or a GIS file with several layers." },
  crs: { title: "Coordinate system", meaning: "For columns of eastings and northings, as in EPSG:2056." },
  timezone: {
    title: "Time zone",
    meaning: "For the file’s times that state none.",
    labels: [...new Set([OWN_ZONE, "UTC", ...Intl.supportedValuesOf("timeZone")])],
    blank: "From the file",
  },
  date_order: {
    meaning: "For dates such as 03/04/2026.",
    choices: [
      ["dmy", "Day, month, year"],
      ["mdy", "Month, day, year"],
      ["ymd", "Year, month, day"],
    ],
    blank: "From the file",
  },
};

export const readingFields = (...names) => names.map((name) => new Field({ name, ...READING[name] }));

/** How to read a file of sites and times. `columns` are those whose headers the user may have to name. */
export function timedReading(columns) {
  const [zone, ...others] = readingFields("timezone", "date_order", "decimal", "encoding", "sheet");
  const headers = columns.map(
    (column) =>
      new Field({ name: `column-${column.name}`, title: `Header of ${column.title ?? label(column)}` }),
  );
  // Commas and equals signs would split the option, and no match needs them.
  const named = ({ text }, at) => (text ? [`${columns[at].name}=${text.replace(/[,=]/g, " ")}`] : []);
  return {
    zone,
    fields: [zone, ...others, ...headers],
    node: folded("If the file is not read as it should be", grid(others), grid(headers)),
    query: () => ({ ...valuesOf([zone, ...others]), columns: headers.flatMap(named).join() }),
  };
}

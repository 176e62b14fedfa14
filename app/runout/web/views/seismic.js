// A seismic record: files in; the traces with their picked events, and a row for each event, out.

import { tracesPicture } from "../charts/traces.js";
import { FileField, partsOf } from "../form/drop.js";
import { folded, grid, valuesOf } from "../form/field.js";
import { fieldsOf, isLong, siteFields } from "../form/inputs.js";
import { levelField, modelField, scenarioField } from "../form/options.js";
import { workbench } from "../form/workbench.js";
import { json, upload } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { prose } from "../lib/names.js";
import { notice } from "../lib/notices.js";
import { tableResults } from "../table/results.js";
import { Rows } from "../table/rows.js";

// The most that the server gives, which leaves detail to zoom in on.
const PREVIEW_SPANS = 4000;
const MOST_WARNINGS = 5;

export function seismicView(task, state) {
  const [record, stations, windows] = [
    {
      name: "file",
      title: "Seismic record",
      meaning: "miniSEED, SAC, SEG-2 or CSV, in one file or several.",
      required: true,
      multiple: true,
    },
    {
      name: "stations",
      meaning: "StationXML, or a table of each station’s sensitivity and its position or distance.",
    },
    {
      name: "windows",
      meaning: "A table of each window’s start and end, in seconds. Without one, the events are picked.",
    },
  ].map((input) => new FileField(input));
  const files = [record, stations, windows];
  // What the task itself needs stays in sight, though a stations table may give it instead.
  const isNeeded = ({ name }) => task.inputs.some((input) => input.name === name && input.required);
  const [sensitivity, ...numbers] = fieldsOf(task, task.waveforms.options);
  const needed = numbers.filter(isNeeded);
  for (const { hint } of needed) hint.prepend(el("strong", "Required, unless the stations’ file gives it. "));
  sensitivity.hint.prepend(el("strong", "Required, unless a file gives it. "));
  const [model, scenario, [site]] = [modelField(task), scenarioField(), siteFields(task)];
  const options = [site, levelField(), ...numbers.filter((field) => !isNeeded(field))];
  const settings = [model, sensitivity, ...needed, scenario, ...options];
  return workbench({
    task,
    state,
    fields: [...files, ...settings],
    content: [
      record.node,
      grid([model, sensitivity, ...needed, stations, scenario]),
      folded("More options", grid([windows, ...options])),
    ],
    verb: "Find the events",
    stacked: true,
    async ask(job) {
      const query = { ...valuesOf(settings), preview: PREVIEW_SPANS };
      const { id, answer } = await upload(`v1/waveforms/${task.name}`, query, partsOf(files), job);
      // A retry that the record answers has the events, but no traces.
      const picture = answer.traces && tracesPicture(answer);
      return eventResults(task, await json(`v1/requests/${id}`), null, picture);
    },
  });
}

/** What was measured is rounded as outputs are. A long list of features is left to the downloads. */
export async function eventResults(task, record, state, picture) {
  const measured = [...task.waveforms.extras, ...(isLong(task.inputs) ? [] : task.inputs)];
  const rows = await Rows.ofRecord(record.id);
  await rows.numberInOrder("Event");
  const hidden = isLong(task.inputs) ? task.inputs.map(({ name }) => name) : [];
  rows.tally.filled = rows.tally.filled.filter((name) => !hidden.includes(name));
  const quiet = !record.rows && el("p", "No event stands out from the noise of this record.");
  return tableResults({ ...task, outputs: [...task.outputs, ...measured] }, record, rows, {
    state,
    noun: "event",
    leading: ["site_id", "start_s", "end_s"],
    picture: [await eventWarnings(task, record, rows), picture, quiet],
  });
}

/** The events' own warnings, which in the table lie far to the right. */
async function eventWarnings(task, record, rows) {
  await rows.dropNotes(record.answer.notes.map(({ message }) => message));
  const texts = (await rows.distinct("warnings")).filter(Boolean);
  const item = async (warnings) =>
    el("li", `${count(await rows.countOf({ warnings }), "event")}: `, prose(task, warnings));
  const items = await Promise.all(texts.slice(0, MOST_WARNINGS).map(item));
  const more = texts.length > items.length && el("p", "The table’s Warnings column has the rest.");
  return items.length > 0 && notice("caution", "Warnings on events", el("ul", items), more);
}

// A seismic record: files in; the traces with their picked events, and a row for each event, out.

import { tracesPicture } from "../charts/traces.js";
import { FileField, partsOf } from "../form/drop.js";
import { folded, grid, valuesOf } from "../form/field.js";
import { fieldsOf, isLong, siteFields } from "../form/inputs.js";
import { levelField, modelField, scenarioField } from "../form/options.js";
import { workbench } from "../form/workbench.js";
import { json, request } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { formOf } from "../lib/http.js";
import { tableResults } from "../table/results.js";
import { Rows } from "../table/rows.js";

// About one for each pixel of a wide screen.
const PREVIEW_SPANS = 1200;

export function recordView(task) {
  const [record, stations, windows] = [
    {
      name: "file",
      title: "Seismic record",
      meaning: "miniSEED, SAC, SEG-2 or CSV, in one file or several.",
      required: true,
      multiple: true,
      submits: true,
    },
    {
      name: "stations",
      meaning: "StationXML, or a table of each station’s sensitivity and its position or distance.",
    },
    { name: "windows", meaning: "A table of start_s and end_s. Without one, the events are picked." },
  ].map((input) => new FileField(input));
  const files = [record, stations, windows];
  const [sensitivity, ...numbers] = fieldsOf(task, task.waveforms.options);
  const [model, [site]] = [modelField(task), siteFields(task)];
  const options = [site, levelField(), scenarioField(), ...numbers];
  return workbench({
    fields: [...files, model, sensitivity, ...options],
    content: [
      record.node,
      grid([model, sensitivity, stations]),
      folded("More options", grid([windows, ...options])),
    ],
    verb: "Find the events",
    stacked: true,
    async ask() {
      const query = { ...valuesOf([model, sensitivity, ...options]), preview: PREVIEW_SPANS };
      const response = await request(`v1/waveforms/${task.name}`, query, formOf(partsOf(files)));
      const { traces, rows } = await response.json();
      const recorded = await json(`v1/requests/${response.headers.get("X-Request-Id")}`);
      return eventResults(task, recorded, tracesPicture(traces, rows));
    },
  });
}

/** What was measured is rounded as outputs are. A long list of features is left to the downloads. */
export async function eventResults(task, record, picture) {
  const measured = [...task.waveforms.extras, ...(isLong(task.inputs) ? [] : task.inputs)];
  const rows = await Rows.ofTable(`v1/requests/${record.id}/result`);
  await rows.numberInOrder("Event");
  const hidden = isLong(task.inputs) ? task.inputs.map(({ name }) => name) : [];
  rows.tally.filled = rows.tally.filled.filter((name) => !hidden.includes(name));
  const quiet = !record.rows && el("p", "No event stands out from the noise of this record.");
  return tableResults({ ...task, outputs: [...task.outputs, ...measured] }, record, rows, {
    noun: "event",
    leading: ["site_id", "start_s", "end_s"],
    picture: [picture, quiet],
  });
}

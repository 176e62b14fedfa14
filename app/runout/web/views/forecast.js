// A forecast: what changes at the stored sites in; the sites to warn, and those that are stale, out.

import { verdictOf } from "../answer/verdict.js";
import { FileField, partsOf } from "../form/drop.js";
import { Field, folded, grid, valuesOf } from "../form/field.js";
import { fieldsOf, isLong } from "../form/inputs.js";
import { levelField, modelField, scenarioField, timedReading } from "../form/options.js";
import { workbench } from "../form/workbench.js";
import { json, upload } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { eventually, notice } from "../lib/notices.js";
import { tableResults } from "../table/results.js";
import { Rows } from "../table/rows.js";
import { layer, siteVerdicts } from "./layer.js";

export function forecastView(task, state) {
  const inputs = fieldsOf(task, task.inputs, { required: false, meaning: null, blank: "As stored" });
  for (const { control } of inputs) control.placeholder = "As stored";
  const file = new FileField({
    name: "file",
    title: "Forecast file",
    meaning: "For values by site or by hour: columns of the site, the time (“valid at”) and what changes.",
  });
  // With nothing changed, every site would be renewed on its old inputs.
  file.check = () => (file.text || inputs.some(({ text }) => text) ? null : "Give a value above, or a file.");
  const when = new Field({
    name: "valid_at",
    title: "Forecast for",
    type: "datetime-local",
    meaning:
      "In your own time. After it the sites are stale. Leave it empty for the next three hours.",
  });
  const site = new Field({ name: "site_id", title: "Only this site" });
  const options = [scenarioField(), modelField(task), levelField(), site];
  const columns = [
    { name: "site_id", title: "Site" },
    { name: "valid_at", title: "the time" },
  ];
  const reading = timedReading([...columns, ...(isLong(inputs) ? [] : task.inputs)]);
  const withFile = el("div.stack", { hidden: true }, grid([reading.zone]), reading.node);
  const standing = el("div");
  const look = () =>
    fill(
      standing,
      eventually(() => layer(task, { again: look })),
    );
  const node = workbench({
    task,
    state,
    fields: [...inputs, file, when, ...options, ...reading.fields],
    content: [
      el(
        "div",
        el("h2", "What changes at your sites"),
        el("p.muted", "Everything else comes from each site’s latest real answer."),
      ),
      isLong(inputs) ? folded(`All ${inputs.length} inputs`, grid(inputs)) : grid(inputs),
      el("fieldset", grid([file, when, options[0]])),
      withFile,
      folded("Model, interval and site", grid(options.slice(1))),
    ],
    verb: "Run the forecast",
    stacked: true,
    async ask(job) {
      const query = {
        ...valuesOf([...inputs, ...options]),
        ...(file.text && reading.query()),
        valid_at: when.text && new Date(when.text).toISOString(),
      };
      const { id } = await upload(`v1/forecast/${task.name}`, query, partsOf([file]), {
        ...job,
        idOnly: true,
      });
      const results = await forecastResults(task, await json(`v1/requests/${id}`));
      look();
      return results;
    },
  });
  for (const type of ["input", "change"]) {
    node.firstChild.addEventListener(type, () => {
      withFile.hidden = !file.text;
      file.fault(null);
    });
  }
  addEventListener("withdrawn", () => node.isConnected && look());
  return el("div.stack", { onshown: look }, node, look());
}

/** Each site has its worst row. The map says which of the sites are stale now. */
export async function forecastResults(task, record, state) {
  const naming = record.answer.readings.site_id?.header ?? "site_id";
  const [rows, stale] = await Promise.all([Rows.ofRecord(record.id), staleSites(task, record)]);
  await rows.markStale(naming, stale);
  const sites = await rows.sites(naming, verdictOf(task));
  const past =
    "Their last time has passed, so these rows say nothing of now. Run a forecast for a later time.";
  const lead = [
    siteVerdicts(task, rows, sites),
    sites.stale.length > 0 && notice("caution", "Stale sites", el("p", past)),
  ];
  // The server lists the stored inputs as columns of their own names, though the file had none such.
  const read = Object.entries(record.answer.readings).filter(([name, { header }]) => header !== name);
  const answer = { ...record.answer, readings: Object.fromEntries(read) };
  return tableResults(task, { ...record, answer }, rows, {
    leading: [naming, "valid_at"],
    lead,
    state,
    folds: !state,
  });
}

async function staleSites(task, { scenario }) {
  const rows = await Rows.ofLayer({ ...task, terrain: null }, { scenario, stale: true });
  return (await rows.sites("site_id")).stale;
}

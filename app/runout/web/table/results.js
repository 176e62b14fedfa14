// Many answers at once: their tally, their map and their table.

import { evidenceBadge, servedModel, simulatedNotice } from "../answer/evidence.js";
import { verdictOf } from "../answer/verdict.js";
import { folded } from "../form/field.js";
import { download } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { count, exact, percent, unit } from "../lib/format.js";
import { declared, label, prose, valueText, words } from "../lib/names.js";
import { action, notice, scenarioNotice } from "../lib/notices.js";
import { requestLink, taskLink } from "../lib/routes.js";
import { columnsOf } from "./columns.js";
import { sortableTable } from "./table.js";

const FORMATS = { csv: "CSV", xlsx: "Excel", geojson: "GeoJSON", json: "JSON" };

/** The answer to a table. `record` is as /v1/requests/{id} gives it, and `rows` are loaded. */
export async function tableResults(task, record, rows, { noun = "row", leading, picture, state } = {}) {
  const { id, model, model_version, failed_rows } = record;
  const { evidence, level, readings } = record.answer;
  const notes = record.answer.notes.map(({ message }) => message);
  await rows.dropNotes(notes);
  const card = servedModel(task, record) && el("a", { href: taskLink(task.name, "models", model) }, model);
  const size = count(record.rows, noun);
  const hasBounds = task.outputs.some(({ name }) => rows.tally.filled.includes(`${name}_low`));
  return el(
    "article.panel.stack",
    { "data-summary": `${size}: ${rows.tally.outside} out of range, ${failed_rows} refused.` },
    el(
      "div.heading",
      el("div.buttons", el("h2", size), evidenceBadge(evidence)),
      downloads(record, rows.tally.placed),
    ),
    await verdictCounts(task, rows, noun),
    !record.withdrawn_at && scenarioNotice(record.scenario),
    simulatedNotice(evidence),
    notes.length > 0 &&
      notice(
        "caution",
        null,
        el(
          "ul",
          notes.map((note) => el("li", prose(task, note))),
        ),
      ),
    picture,
    record.rows > 0 &&
      (await rowsSection(task, rows, { leading: leading ?? [readings.site_id?.header], state })),
    !rows.tally.whole &&
      el("p", `The downloads hold all ${size}, with the ${exact(failed_rows)} that were refused.`),
    howRead(task, record.answer),
    el(
      "p.muted.small",
      // A record that was only measured has no level, and may have no model.
      level && hasBounds && `The small figures are ${percent(level)} intervals. `,
      level && ["Model ", card ?? model, `, version ${model_version}. `],
      el("a.recorded", { href: requestLink(id) }, "Open its calculation sheet"),
    ),
  );
}

/** How many rows have each verdict, the worst first. */
export async function verdictCounts(task, rows, noun) {
  const verdict = verdictOf(task);
  if (!rows.tally.filled.includes(verdict?.name)) return null;
  const labels = verdict.labels.toReversed();
  const counts = await Promise.all(labels.map((name) => rows.countOf(verdict.name, name)));
  const said = labels.map(
    (name, at) => counts[at] && `${exact(counts[at])} ${valueText(task, verdict, name).toLowerCase()}`,
  );
  const unjudged = rows.tally.all - counts.reduce((total, some) => total + some);
  const parts = [...said, unjudged && `${count(unjudged, noun)} without a verdict`].filter(Boolean);
  const scope = rows.tally.whole ? "" : `, in the first ${count(rows.tally.all, noun)}`;
  return el("p.sentence", `${label(verdict)}${scope}: ${parts.join(", ")}.`);
}

export async function rowsSection(task, rows, { leading, trailing, state }) {
  const { all, inside, outside, refused, whole, placed, filled } = rows.tally;
  // Leaflet is the largest part of the console, and is fetched only once there is something to map.
  const map = placed ? await (await import("../map/map.js")).siteMap(task, rows, leading[0]) : null;
  const figure = (name, amount) => el("div", el("dt", name), el("dd", exact(amount)));
  const cut = `The counts, the map and the sorting below cover only the first ${exact(all)} rows.`;
  const doubt =
    "The model has no evidence for the rows that are out of range: their numbers are extrapolated.";
  return [
    !whole && notice("caution", "Too large to show in full", el("p", cut)),
    el(
      "div.heading",
      el(
        "dl.tallies",
        figure("In range", inside),
        figure("Out of range", outside),
        figure("Refused", refused),
      ),
      outside > 0 && notice("outside", null, el("p", doubt)),
    ),
    await sortableTable(task, rows, columnsOf(task, filled, leading, trailing), { map, state }),
  ];
}

function downloads({ id, task }, placed) {
  const save = (format) => download(`${task}-${id}.${format}`, `v1/requests/${id}/result`, { format });
  const formats = Object.keys(FORMATS).filter((format) => placed || format !== "geojson");
  return el(
    "div.buttons",
    { role: "group", "aria-label": "Download" },
    el("span.muted", "Download"),
    formats.map((format) => action(FORMATS[format], () => save(format))),
  );
}

/** Which column gave each input, and in what unit: a misread would show here. */
function howRead(task, { readings, fixed }) {
  const item = (name, text) => el("li", el("strong", label(declared(task, name) ?? { name })), text);
  const items = [
    ...Object.entries(readings).map(([name, { header, unit: given, factor }]) =>
      item(
        name,
        ` from the column “${header}”${factor === 1 ? "" : `, in ${unit(given)}, times ${exact(factor)}`}`,
      ),
    ),
    ...Object.entries(fixed).map(([name, value]) => item(name, ` is ${words(String(value))} in every row`)),
  ];
  return items.length > 0 && folded("How it was read", el("ul.readings", items));
}

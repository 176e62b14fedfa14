// Many answers at once: their tally, their map and their table.

import { evidenceBadge, servedModel, simulatedNotice } from "../answer/evidence.js";
import { verdictOf } from "../answer/verdict.js";
import { folded } from "../form/field.js";
import { withdrawRequest } from "../form/withdraw.js";
import { download } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { count, exact, percent, unit, withUnit } from "../lib/format.js";
import { declared, label, prose, valueText, words } from "../lib/names.js";
import { action, notice, scenarioNotice } from "../lib/notices.js";
import { requestLink, taskLink } from "../lib/routes.js";
import { columnsOf } from "./columns.js";
import { sortableTable } from "./table.js";

const FORMATS = {
  csv: "CSV",
  xlsx: "Excel",
  geojson: "GeoJSON",
  gpkg: "GeoPackage",
  parquet: "Parquet",
  json: "JSON",
};
const MAP_FORMATS = ["geojson", "gpkg"];

/**
 * The answer to a table. `record` is as /v1/requests/{id} gives it, and `rows` are loaded. A `lead`
 * stands in place of the count of each verdict. `picture` comes before the rows, and `after` after them. With
 * `folds`, the rows are folded away.
 */
export async function tableResults(
  task,
  record,
  rows,
  { noun = "row", leading, lead, picture, after, folds, state } = {},
) {
  const { id, model, model_version, failed_rows } = record;
  const { evidence, level, readings, varied } = record.answer;
  await rows.dropNotes(record.answer.notes.map(({ message }) => message));
  const card = servedModel(task, record) && el("a", { href: taskLink(task.name, "models", model) }, model);
  const size = count(record.rows, noun);
  leading ??= [readings.site_id?.header ?? "site_id"];
  const section = record.rows > 0 && (await rowsSection(task, rows, { leading, state, varied }));
  const hasBounds = task.outputs.some(({ name }) => rows.tally.filled.includes(`${name}_low`));
  return el(
    "article.panel.stack",
    { "data-summary": `${size}: ${rows.tally.outside} out of range, ${failed_rows} refused.` },
    el(
      "div.heading",
      el("div.buttons", el("h2", size), evidenceBadge(evidence)),
      downloads(record, rows.tally.placed),
    ),
    lead ?? (await verdictCounts(task, rows, noun)),
    await incompleteNotice(task, rows, noun),
    !record.withdrawn_at && scenarioNotice(record.scenario),
    simulatedNotice(evidence),
    notesOn(task, record),
    picture,
    folds ? folded("Every row", section) : section,
    after,
    !rows.tally.whole &&
      el("p", `The downloads hold all ${size}, with the ${exact(failed_rows)} that were refused.`),
    howRead(task, record.answer),
    el(
      "p.muted.small",
      // A record that was only measured has no level, and may have no model.
      level && hasBounds && `The small figures are ${percent(level)} intervals. `,
      level && ["Model ", card ?? model, `, version ${model_version}. `],
      el("a.recorded", { href: requestLink(id) }, "Open its calculation sheet"),
      !state && [" ", withdrawRequest(record, "quiet")],
    ),
  );
}

/** What the server remarked of a whole file. */
export function notesOn(task, { answer: { notes } }) {
  const items = notes.map(({ message }) => el("li", prose(task, message)));
  return items.length > 0 && notice("caution", null, el("ul", items));
}

/** Says how many verdicts are only upper limits, and which input most of them want surveyed. */
export async function incompleteNotice(task, rows, noun) {
  if (!rows.tally.incomplete) return null;
  const next = declared(task, "survey_next");
  const counts = await Promise.all(next.labels.map((name) => rows.countOf({ [next.name]: name })));
  const wanted = valueText(task, next, next.labels[counts.indexOf(Math.max(...counts))]).toLowerCase();
  const text = `Some inputs are unknown, so each grade is the highest that it could be. Survey next: ${wanted}.`;
  return notice("caution", `Incomplete for ${count(rows.tally.incomplete, noun)}`, el("p", text));
}

export const verdictTitle = (task, { tally }) =>
  `${label(verdictOf(task))}${tally.incomplete ? ", at most" : ""}`;

/** How many rows have each verdict, the worst first. With `among`, only the rows that have its inputs. */
export async function verdictCounts(task, rows, noun, among = {}) {
  const verdict = verdictOf(task);
  if (!rows.tally.filled.includes(verdict?.name)) return null;
  const labels = verdict.labels.toReversed();
  const counts = await Promise.all(labels.map((name) => rows.countOf({ ...among, [verdict.name]: name })));
  const said = labels.map(
    (name, at) => counts[at] && `${exact(counts[at])} ${valueText(task, verdict, name).toLowerCase()}`,
  );
  const unjudged = (await rows.countOf(among)) - counts.reduce((total, some) => total + some);
  const parts = [...said, unjudged && `${count(unjudged, noun)} without a verdict`].filter(Boolean);
  const scope = rows.tally.whole ? "" : `, in the first ${count(rows.tally.all, noun)}`;
  const at = Object.entries(among).map(
    ([name, value]) => ` at ${withUnit(words(String(value)), declared(task, name).unit)}`,
  );
  return el("p.sentence", `${verdictTitle(task, rows)}${at.join("")}${scope}: ${parts.join(", ")}.`);
}

export async function rowsSection(task, rows, { leading, trailing, ...options }) {
  const { all, inside, outside, stale, refused, whole, placed, filled } = rows.tally;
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
        stale > 0 && figure("Stale", stale),
        figure("Refused", refused),
      ),
      outside > 0 && notice("outside", null, el("p", doubt)),
    ),
    await sortableTable(task, rows, columnsOf(task, filled, leading, trailing), { map, ...options }),
  ];
}

export function downloads({ id, task }, placed) {
  const save = (format) => download(`${task}-${id}.${format}`, `v1/requests/${id}/result`, { format });
  const formats = Object.keys(FORMATS).filter((format) => placed || !MAP_FORMATS.includes(format));
  return el(
    "div.buttons",
    { role: "group", "aria-label": "Download" },
    el("span.muted", "Download"),
    formats.map((format) => action(FORMATS[format], () => save(format))),
  );
}

/** Which column gave each input, and in what unit: a misread would show here. */
export function howRead(task, { readings, fixed }) {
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

// Many answers at once: their tally, their map and their table.

import { evidenceBadge, servedModel, simulatedNotice } from "../answer/evidence.js";
import { download } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { count, exact, percent } from "../lib/format.js";
import { action, notice } from "../lib/notices.js";
import { requestLink, taskLink } from "../lib/routes.js";
import { columnsOf } from "./columns.js";
import { sortableTable } from "./table.js";

const FORMATS = { csv: "CSV", xlsx: "Excel", geojson: "GeoJSON", json: "JSON" };

/** The answer to a recorded table. `record` is as /v1/requests/{id} gives it, and `tally` as `Rows.load` does. */
export async function tableResults(task, record, rows, tally, { noun = "row", leading, picture } = {}) {
  const { evidence, level } = record.answer;
  const formats = Object.keys(FORMATS).filter((format) => format !== "geojson" || tally.placed);
  const save = (format) => download(`${task.name}-${record.id}.${format}`, `v1/requests/${record.id}/result`, { format });
  const model = servedModel(task, record) ? el("a", { href: taskLink(task.name, "models", record.model) }, record.model) : record.model;
  return el(
    "article.panel.stack",
    { "data-summary": `${count(record.rows, noun)}: ${tally.outside} out of range, ${record.failed_rows} refused.` },
    el(
      "div.heading",
      el("div.buttons", el("h2", count(record.rows, noun)), evidenceBadge(evidence)),
      el("div.buttons", { role: "group", "aria-label": "Download" }, el("span.muted", "Download"), formats.map((format) => action(FORMATS[format], () => save(format)))),
    ),
    simulatedNotice(evidence),
    picture,
    await rowsSection(task, rows, tally, { leading }),
    el(
      "p.muted.small",
      `Small figures are ${percent(level)} intervals. Model `,
      model,
      `, version ${record.model_version}. Recorded as `,
      el("a", { href: requestLink(record.id) }, record.id),
    ),
  );
}

export async function rowsSection(task, rows, tally, { leading }) {
  // Leaflet is the largest part of the console, and is fetched only once there is something to map.
  const map = tally.placed ? await (await import("../map/map.js")).siteMap(task, rows) : null;
  const locate = (index) => {
    map.node.scrollIntoView({ block: "nearest" });
    map.show(index);
  };
  const table = await sortableTable(rows, columnsOf(task, tally.present, leading), { filtered: map?.refresh, locate: map && locate });
  const figure = (name, amount) => el("div", el("dt", name), el("dd", exact(amount)));
  const cut = `The figures, the map and the sorting below cover only the first ${exact(tally.all)} rows. Downloads hold all.`;
  return [
    !tally.whole && notice("caution", "Too large to show in full", el("p", cut)),
    el("dl.tallies", figure("In range", tally.inside), figure("Out of range", tally.outside), figure("Refused", tally.refused)),
    tally.outside > 0 &&
      notice("outside", null, el("p", "The model has no evidence for the rows that are out of range: their numbers are extrapolated.")),
    map?.node,
    table,
  ];
}

// The latest result of every located site: the layer that GIS tools get from /ogc.

import { simulatedNotice } from "../answer/evidence.js";
import { verdictOf } from "../answer/verdict.js";
import { Field, grid, keepInAddress } from "../form/field.js";
import { scenarioChoice } from "../form/options.js";
import { retireSite } from "../form/withdraw.js";
import { button, el, fill } from "../lib/dom.js";
import { count, exact, time } from "../lib/format.js";
import { address } from "../lib/http.js";
import { label, valueText } from "../lib/names.js";
import { empty, eventually, notice } from "../lib/notices.js";
import { classSymbol, STALE, symbolIcon } from "../lib/symbols.js";
import { PROVENANCE, siteHistory } from "../table/columns.js";
import { incompleteNotice, rowsSection, verdictTitle } from "../table/results.js";
import { Rows } from "../table/rows.js";
import { classChoices } from "../table/table.js";

const MOST_NAMED = 12;
const STATUSES = [
  ["stale,refused", "Stale or refused"],
  ["stale", "Stale"],
  ["refused", "Refused"],
  ["out_of_range", "Out of range"],
  ["in_range", "In range"],
];

export function layerView(task, state) {
  const gis = "QGIS and ArcGIS can add this layer, as OGC API Features, from ";
  return eventually(async () => {
    const verdict = verdictOf(task);
    const classes = verdict ? classChoices(verdict).slice(1) : [];
    const scenario = await scenarioChoice(task, "None: the real results", state.values.scenario);
    const rank = new Field({
      name: "class",
      title: verdict && label(verdict),
      choices: classes,
      blank: "Any",
    });
    const status = new Field({ name: "status", choices: STATUSES, blank: "Any" });
    const fields = [scenario, rank, status];
    const [form, results] = [el("form.panel.filters", { "aria-label": "Filters" }, grid(fields)), el("div")];
    function show() {
      // The server filters, so a match is found however many sites the layer has.
      const labels = classes.find(([name]) => name === rank.value)?.[2];
      const filters = {
        ...(labels && { [verdict.name]: labels.join() }),
        ...(status.value && { status: status.value }),
      };
      fill(
        results,
        eventually(() => layer(task, { scenario: scenario.value, filters, state, again: show })),
      );
    }
    keepInAddress(form, fields, state);
    form.addEventListener("input", show);
    scenario.node.hidden = scenario.control.length === 1;
    rank.node.hidden = !verdict;
    show();
    return [form, results, el("p.muted.small", gis, el("code", address("ogc")))];
  });
}

/** The sites as they stand now. `again` is to draw them afresh. */
export async function layer(task, { scenario, filters = {}, state, again }) {
  const rows = await Rows.ofLayer(task, { scenario, ...filters });
  const [{ tally }, isFiltered] = [rows, Object.keys(filters).length > 0];
  if (!tally.all) {
    return isFiltered
      ? empty("No site matches these filters")
      : empty(
          "No site on this map yet",
          el("p", "A site appears once it is answered with a latitude and a longitude."),
        );
  }
  const retire = {
    title: "Retire",
    unsorted: true,
    covers: [],
    cell: (row) => retireSite(row.site_id, task, again, { brief: true }),
  };
  const size = `${count(tally.all, isFiltered ? "matching site" : "site")}`;
  return el(
    "article.layer.panel.stack",
    el(
      "div.heading",
      el("h2", `${scenario ? `What-if “${scenario}”` : "Latest results"}: ${size}`),
      el("p.muted.small", `As of ${time(Date.now())}. `, button("Check again", again, { class: "quiet" })),
    ),
    siteVerdicts(task, rows, await rows.sites("site_id", verdictOf(task))),
    await incompleteNotice(task, rows, "site"),
    tally.simulated && simulatedNotice("simulated"),
    await rowsSection(task, rows, {
      leading: ["site_id"],
      trailing: [...PROVENANCE, ...(scenario ? [] : [retire])],
      state,
      byClass: false,
    }),
  );
}

/** Counts sites by their verdict, and names those that need attention. `sites` is from `rows.sites`. */
export function siteVerdicts(task, rows, { all, ranked, stale, refused, unplaced }) {
  const verdict = verdictOf(task);
  const classes = ranked
    .map((names, rank) => ({ names, rank, text: valueText(task, verdict, verdict.labels[rank]) }))
    .filter(({ names }) => names.length)
    .reverse();
  const said = classes.map(({ names, text }) => `${text.toLowerCase()} at ${count(names.length, "site")}`);
  const are = ({ length }, what) =>
    length > 0 && `${count(length, "site")} ${length === 1 ? "is" : "are"} ${what}.`;
  const scope = rows.tally.whole ? "" : `, in the first ${count(all, "site")}`;
  const sentences = [
    said.length > 0 && `${verdictTitle(task, rows)}${scope}: ${said.join(", ")}.`,
    are(stale, "stale"),
    are(refused, "refused"),
  ].filter(Boolean);
  const groups = [
    ...classes
      .filter(({ rank }) => rank > 0)
      .map(({ names, rank, text }) => [
        [symbolIcon(classSymbol(rank, ranked.length)), ` ${label(verdict)}: ${text.toLowerCase()}`],
        names,
      ]),
    [[symbolIcon(STALE), " Stale"], stale],
    ["× Refused", refused],
  ].filter(([, names]) => names.length);
  const unseen = "They are not on the map, and are not checked for a forecast that has run out.";
  return [
    sentences.length > 0 && el("p.sentence", sentences.join(" ")),
    groups.length > 0 &&
      el(
        "dl.named",
        groups.map(([title, names]) => [el("dt", title), el("dd", named(task, names))]),
      ),
    unplaced.length > 0 &&
      notice("caution", `No position for ${count(unplaced.length, "site")}`, el("p", unseen)),
  ];
}

function named(task, names) {
  const links = names
    .slice(0, MOST_NAMED)
    .map((name, at) => [at > 0 && ", ", siteHistory(task, name) || "unnamed"]);
  return [links, names.length > MOST_NAMED && ` and ${exact(names.length - MOST_NAMED)} more`];
}

// The sites of a table on a map, marked by one of the task's outputs, with a legend.

import { isIncomplete, mainOutput, verdictOf } from "../answer/verdict.js";
import { json } from "../lib/api.js";
import { el, fill, menu, svg } from "../lib/dom.js";
import { count, exact, number, percent } from "../lib/format.js";
import {
  boundsText,
  isChance,
  isScale,
  label,
  labelWithUnit,
  valueText,
  valueWithUnit,
} from "../lib/names.js";
import { classSymbol, LAPSED, NO_VALUE, STALE, symbolIcon } from "../lib/symbols.js";
import { hasResult, siteHistory, standing } from "../table/columns.js";
import { MapCanvas } from "./canvas.js";
import { Shapes } from "./shapes.js";
import { CROSS, RING, Sites } from "./sites.js";

/** `naming` is the column that names a site, if any does. */
export async function siteMap(task, rows, naming) {
  const basemap = await json("v1/console/basemap");
  // Classes come first: a grade is what a map is usually wanted for.
  const outputs = [...task.outputs.filter((o) => isScale(task, o)), ...task.outputs.filter((o) => !o.labels)];
  const legend = el("div.legend");
  let [output, sites] = [outputs.find(({ name }) => rows.tally.filled.includes(name)) ?? outputs[0], null];
  const shapes = rows.tally.shaped ? new Shapes(await rows.shapes()) : null;
  const canvas = new MapCanvas(basemap, {
    under: (context, map) => shapes?.drawGround(context, map),
    over(context, map) {
      shapes?.drawLines(context, map);
      sites?.draw(context, map);
    },
    pick: (point) => show(sites.near(point) ?? shapes?.at(point, canvas.map)),
  });
  canvas.node.classList.toggle("shaped", Boolean(shapes));

  /** Draws the rows that the table now lists. */
  async function refresh() {
    // An open site may no longer be listed.
    canvas.map.closePopup();
    const marked = output;
    const points = await rows.points(marked, verdictOf(task));
    const names =
      marked.labels?.map((name) => valueText(task, marked, name)) ?? binNames(marked, points.breaks);
    const symbolOf = (rank) =>
      rank === LAPSED ? STALE : rank < 0 ? NO_VALUE : classSymbol(rank, names.length);
    sites = new Sites(points, symbolOf, Boolean(shapes));
    shapes?.mark(points, symbolOf);
    const entries = names.map((name, rank) => entry(symbolIcon(symbolOf(rank)), name, points.counts[rank]));
    fill(
      legend,
      el(
        "h3",
        labelWithUnit(marked),
        marked.name === task.verdict && rows.tally.incomplete > 0 && ", at most",
      ),
      el(
        "ul",
        entries.reverse(),
        points.unranked > 0 && entry(symbolIcon(NO_VALUE), "No value", points.unranked),
        points.lapsed > 0 && entry(symbolIcon(STALE), "Stale", points.lapsed),
        points.outsiders > 0 && entry(ringIcon(), "Out of range", points.outsiders),
        points.refusals > 0 && entry(crossIcon(), "Refused", points.refusals),
      ),
      el("p.hint", "Where sites crowd, the highest class is on top."),
      points.lapsed > 0 &&
        el("p.hint", "A stale site’s forecast has run out. Its warning stands, but no all-clear does."),
      shapes?.key.map((text) => el("p.hint", text)),
      shapes &&
        !rows.tally.allShapes &&
        el("p.hint", "Too many shapes to draw them all. The downloads have every one."),
      points.unplaced > 0 && el("p.hint", `Without a position: ${count(points.unplaced, "row")}.`),
      basemap.url && basemap.credit && el("p.hint", basemap.credit),
    );
    canvas.redraw();
    return shapes?.bounds(points.bounds) ?? points.bounds;
  }

  async function show(index) {
    if (index == null) return;
    const { row, number: place, position } = await rows.at(index);
    const name = row[naming]?.toString() ?? (place ? `${rows.tally.numbering} ${place}` : "Unnamed site");
    canvas.popup(
      position,
      popup(task, output, row, name, siteHistory(task, String(row[naming] ?? ""), "Its history")),
    );
  }

  function locate(index) {
    canvas.node.scrollIntoView({ block: "nearest" });
    show(index);
  }

  function markBy(name) {
    output = outputs.find((other) => other.name === name);
    refresh();
  }

  canvas.fit(await refresh());
  const choice = menu(
    "Mark by",
    outputs.map((other) => [other.name, label(other)]),
    markBy,
    output.name,
  );
  return { node: el("div.site-map", canvas.node, el("div.stack", choice, legend)), refresh, locate };
}

const entry = (icon, name, sites) => el("li", icon, el("span", name), el("span.muted", exact(sites)));

function ringIcon() {
  const stroke = { stroke: RING.colour, "stroke-width": 2, "stroke-dasharray": RING.dashes.join(" ") };
  return svg(
    "svg.symbol",
    { viewBox: "-14 -14 28 28" },
    svg("circle", { r: RING.radius, fill: "none", ...stroke }),
  );
}

function crossIcon() {
  const stroke = { stroke: CROSS.colour, "stroke-width": CROSS.width, "stroke-linecap": "round" };
  return svg("svg.symbol", { viewBox: "-2 -19 21 21" }, svg("path", { d: CROSS.path, ...stroke }));
}

function binNames(output, breaks) {
  const limits = breaks.map((limit) => (isChance(output) ? percent(limit) : number(limit, 6)));
  if (!limits.length) return ["Any value"];
  const between = limits.slice(1).map((limit, at) => `${limits[at]} to ${limit}`);
  return [`Below ${limits[0]}`, ...between, `${limits.at(-1)} or more`];
}

function popup(task, marked, row, name, history) {
  const shown = [...new Set([marked, verdictOf(task), mainOutput(task, [row])])].filter(Boolean);
  const line = (output) => {
    const bounds = boundsText(task, output, row);
    const value = el("strong", valueWithUnit(task, output, row[output.name]));
    return el(
      "div",
      `${label(output)}: `,
      value,
      output.name === task.verdict && isIncomplete(row) && " at most",
      bounds && el("div.hint", bounds),
    );
  };
  return el("div.popup", el("h3", name), hasResult(row) && shown.map(line), standing(task, row), history);
}

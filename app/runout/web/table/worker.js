// Holds a table's rows, and sorts, filters and pages them away from the page. rows.js is its handle.

import { parseNumber } from "../lib/format.js";
import { send } from "../lib/http.js";
import { pointsOf, shapeOf } from "./points.js";
import { readLayer, readTable } from "./reading.js";

const STANDINGS = {
  all: () => true,
  inside: (row) => !row.error && !row.stale && row.in_range,
  outside: (row) => !row.error && !row.stale && row.in_range === false,
  stale: (row) => Boolean(row.stale),
  incomplete: (row) => row.incomplete === "yes",
  warned: (row) => Boolean(row.warnings),
  refused: (row) => Boolean(row.error),
};
const NATURAL = new Intl.Collator("en", { numeric: true });

const READERS = { readLayer, readTable: async (url, key) => readTable(await send(url, key)) };

let [rows, positions, ids, numbers, listed, shapes] = [[], [], [], [], [], []];

const methods = {
  load: async (url, key) => keep(await READERS.readTable(url, key)),

  /** An outdated all-clear is no verdict. The server blanks a stale site's, but not a refused one's. */
  async loadLayer(url, key, { names, verdict, mildest }) {
    const layer = await readLayer(url, key);
    for (const { properties: row } of layer.features) {
      if (verdict && row.refused_request_id && row[verdict] === mildest)
        names.forEach((name) => (row[name] = null));
    }
    return keep(layer);
  },

  /** Reads outlines and lines, whose features have the ids of the rows. A row with neither comes as its point. */
  async addShapes(reader, urls, key) {
    const places = new Map(ids.map((id, index) => [id, index]));
    const files = await Promise.all(urls.map((url) => READERS[reader](url, key)));
    shapes = files
      .flatMap(({ features }) => features)
      .filter(({ id, geometry }) => geometry && geometry.type !== "Point" && places.has(id))
      .map(({ id, geometry }) => shapeOf(geometry, places.get(id), rows[places.get(id)]));
    return { shaped: shapes.length > 0, allShapes: files.every(({ whole }) => whole) };
  },

  /** Some remarks on the whole file end each row's warnings, where they would bury the row's own. */
  dropNotes(notes) {
    for (const row of rows)
      row.warnings &&= notes.reduce((text, note) => text.replace(note, ""), row.warnings).trim();
  },

  /** Marks the rows of these sites as stale, and gives the new counts. */
  markStale(naming, sites) {
    const stale = new Set(sites);
    for (const row of rows) row.stale = stale.has(siteOf(row, naming));
    return standings();
  },

  numberInOrder() {
    numbers = rows.map((_, at) => at + 1);
  },

  /** `classes`, if given, has the `name` of a class and the `labels` to list. `only` has inputs' values. */
  arrange({ standing, search, classes, only, sort, order, descending }) {
    const wanted = search.toLowerCase();
    const holds = (row) =>
      Object.values(row).some((cell) => cell != null && String(cell).toLowerCase().includes(wanted));
    const passes = (row) =>
      STANDINGS[standing](row) &&
      (!classes || classes.labels.includes(row[classes.name])) &&
      only.every(([name, value]) => String(row[name]) === value) &&
      (!wanted || holds(row));
    listed = [...rows.keys()].filter((at) => passes(rows[at]));
    const keys = rows.map((row, at) => (sort === null ? at : sortKey(row, sort, order)));
    listed.sort((one, other) => compare(keys[one], keys[other], descending ? -1 : 1));
    return listed.length;
  },

  page: (offset, length) => listed.slice(offset, offset + length).map(methods.at),
  at: (index) => ({ index, row: rows[index], number: numbers[index], position: positions[index] }),
  /** How many rows have all of these values. */
  countOf: (values) =>
    rows.filter((row) => Object.keys(values).every((name) => row[name] === values[name])).length,
  distinct: (name) => [...new Set(rows.map((row) => row[name]))].filter((value) => value != null),
  greatest: (name) =>
    rows.reduce((most, row) => ((row[name] ?? -Infinity) > (most[name] ?? -Infinity) ? row : most)),
  points: (output, verdict) => pointsOf(rows, positions, listed, output, verdict),
  shapes: () => shapes,

  /**
   * The sites' names by their worst label of `verdict`, and those that are `stale`, `refused` or `unplaced`.
   * A site that is stale or refused is never listed under the mildest label.
   */
  sites(naming, verdict) {
    const bySite = new Map();
    rows.forEach((row, at) => {
      const name = siteOf(row, naming);
      const site = bySite.get(name) ?? { name, rank: -1, stale: row.stale };
      site.rank = Math.max(site.rank, verdict?.labels.indexOf(row[verdict.name]) ?? -1);
      site.refused ||= Boolean(row.error);
      site.unplaced ||= !row.error && !positions[at];
      bySite.set(name, site);
    });
    const names = (test) => [...bySite.values()].filter(test).map(({ name }) => name);
    const stands = (site) => site.rank > 0 || !(site.stale || site.refused);
    return {
      all: bySite.size,
      ranked: verdict?.labels.map((_, rank) => names((site) => site.rank === rank && stands(site))) ?? [],
      stale: names((site) => site.stale),
      refused: names((site) => site.refused),
      unplaced: names((site) => site.unplaced),
    };
  },
};

/** Keeps the rows, and gives their tally. */
function keep({ features, whole }) {
  rows = features.map(({ properties }) => properties);
  listed = [...rows.keys()];
  positions = features.map(({ geometry }) => geometry?.coordinates.toReversed());
  ids = features.map(({ id }) => id);
  // Only the server knows a row's number in its spreadsheet, as errors quote it: titles and gaps count.
  numbers = ids.map((id) => (Number.isInteger(id) ? id : null));
  // A slide's values along its path are lists, which are drawn and not tabled.
  const isCell = (value) => value != null && value !== "" && !Array.isArray(value);
  const names = Object.keys(rows[0] ?? {});
  return {
    whole,
    numbering: numbers.some(Boolean) ? "Row" : null,
    placed: positions.some(Boolean),
    filled: names.filter((name) => rows.some((row) => isCell(row[name]))),
    simulated: rows.some((row) => row.evidence === "simulated"),
    ...standings(),
  };
}

const standings = () =>
  Object.fromEntries(Object.entries(STANDINGS).map(([name, test]) => [name, rows.filter(test).length]));

const siteOf = (row, naming) => String(row[naming] ?? "").trim();

/** Classes sort by rank, a status by how much attention it needs, and a user's own numerals as numbers. */
function sortKey(row, name, order) {
  const cell = row[name];
  if (name === "in_range") return row.error || row.stale ? 0 : !cell ? 1 : row.warnings ? 2 : 3;
  // A stale site with no class may be worse than any calm one.
  if (order && row.stale && cell == null) return 0.5;
  if (cell == null || cell === "") return null;
  if (order) return order.indexOf(cell);
  const amount = typeof cell === "number" ? cell : parseNumber(cell);
  return Number.isNaN(amount) ? String(cell) : amount;
}

/** Empty cells go last either way, and numbers before text. */
function compare(one, other, direction) {
  if (one === null || other === null) return (one === null) - (other === null);
  if (typeof one !== typeof other) return typeof one === "number" ? -1 : 1;
  return direction * (typeof one === "number" ? one - other : NATURAL.compare(one, other));
}

onmessage = async ({ data: { method, values }, ports: [port] }) => {
  try {
    port.postMessage({ result: await methods[method](...values) });
  } catch ({ status, detail, errors, message }) {
    port.postMessage({
      problem: { status, errors, detail: detail ?? `The answer could not be read: ${message}` },
    });
  }
};

// Holds a table's rows, and sorts, filters and pages them away from the page. rows.js is its handle.

import { parseNumber } from "../lib/format.js";
import { send } from "../lib/http.js";
import { pointsOf } from "./points.js";
import { readLayer, readTable } from "./reading.js";

const STANDINGS = {
  all: () => true,
  inside: (row) => !row.error && row.in_range,
  outside: (row) => !row.error && row.in_range === false,
  warned: (row) => Boolean(row.warnings),
  refused: (row) => Boolean(row.error),
};
const NATURAL = new Intl.Collator("en", { numeric: true });

let [rows, positions, numbers, listed] = [[], [], [], []];

const methods = {
  load: async (url, key) => keep(await readTable(await send(url, key))),
  loadLayer: async (url, key) => keep(await readLayer(url, key)),

  /** Some remarks on the whole file end each row's warnings, where they would bury the row's own. */
  dropNotes(notes) {
    for (const row of rows)
      row.warnings &&= notes.reduce((text, note) => text.replace(note, ""), row.warnings).trim();
  },

  numberInOrder() {
    numbers = rows.map((_, at) => at + 1);
  },

  /** `classes`, if given, has the `name` of a class and the `labels` to list. */
  arrange({ standing, search, classes, sort, order, descending }) {
    const wanted = search.toLowerCase();
    const holds = (row) =>
      Object.values(row).some((cell) => cell != null && String(cell).toLowerCase().includes(wanted));
    const passes = (row) =>
      STANDINGS[standing](row) &&
      (!classes || classes.labels.includes(row[classes.name])) &&
      (!wanted || holds(row));
    listed = [...rows.keys()].filter((at) => passes(rows[at]));
    const keys = rows.map((row, at) => (sort === null ? at : sortKey(row, sort, order)));
    listed.sort((one, other) => compare(keys[one], keys[other], descending ? -1 : 1));
    return listed.length;
  },

  page: (offset, length) => listed.slice(offset, offset + length).map(methods.at),
  at: (index) => ({ index, row: rows[index], number: numbers[index], position: positions[index] }),
  countOf: (name, label) => rows.filter((row) => row[name] === label).length,
  points: (output) => pointsOf(rows, positions, listed, output),
};

/** Keeps the rows, and gives their tally. */
function keep({ features, whole }) {
  rows = features.map(({ properties }) => properties);
  listed = [...rows.keys()];
  positions = features.map(({ geometry }) => geometry?.coordinates.toReversed());
  // Only the server knows a row's number in its spreadsheet, as errors quote it: titles and gaps count.
  numbers = features.map(({ id }) => (Number.isInteger(id) ? id : null));
  const names = Object.keys(rows[0] ?? {});
  return {
    whole,
    numbering: numbers.some(Boolean) ? "Row" : null,
    placed: positions.some(Boolean),
    filled: names.filter((name) => rows.some((row) => row[name] != null && row[name] !== "")),
    simulated: rows.some((row) => row.evidence === "simulated"),
    ...Object.fromEntries(Object.entries(STANDINGS).map(([name, test]) => [name, rows.filter(test).length])),
  };
}

/** Classes sort by rank, a status by how much attention it needs, and a user's own numerals as numbers. */
function sortKey(row, name, order) {
  const cell = row[name];
  if (name === "in_range") return row.error ? 0 : !cell ? 1 : row.warnings ? 2 : 3;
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

// What a table of answers shows of each row.

import { el } from "../lib/dom.js";
import { exact, powers } from "../lib/format.js";
import { boundsText, declared, isScale, labelWithUnit, valueText } from "../lib/names.js";
import { classSymbol, symbolIcon } from "../lib/symbols.js";

// These are said once above the table, or in a row's standing.
const SAID_ELSEWHERE = ["in_range", "warnings", "error", "model", "model_version", "evidence", "level"];

/** A survey's first column names its rows, unless one is `site_id`. */
export const rowName = (row, index) => String(row.site_id ?? Object.values(row)[0] ?? `Row ${index + 1}`);

/**
 * The row's name, its standing and its outputs come first, since they are what the reader came for.
 * `present` maps the name of each column to whether any row has a value in it.
 */
export function columnsOf(task, present, leading = []) {
  const outputs = task.outputs.filter(({ name }) => present.get(name));
  const answers = task.outputs.flatMap(({ name }) => [name, `${name}_low`, `${name}_high`]);
  const own = [...present.keys()].filter((name) => !answers.includes(name) && !SAID_ELSEWHERE.includes(name));
  const filled = own.filter((name) => present.get(name));
  const first = leading.length ? leading : [filled.includes("site_id") ? "site_id" : filled[0]];
  const [before, after] = [filled.filter((name) => first.includes(name)), filled.filter((name) => !first.includes(name))];
  return [
    ...before.map((name) => ownColumn(task, name)),
    { name: "in_range", title: "Status", cell: (row) => standing(task, row) },
    ...outputs.map((output) => outputColumn(task, output)),
    ...after.map((name) => ownColumn(task, name)),
  ];
}

export function outputColumn(task, output) {
  const { name, labels } = output;
  function cell(row) {
    const bounds = boundsText(task, output, row);
    const rank = isScale(task, output) ? labels.indexOf(row[name]) : -1;
    return [
      rank >= 0 && [symbolIcon(classSymbol(rank, labels.length)), " "],
      el("span.said", valueText(task, output, row[name])),
      bounds && el("p.hint", bounds),
    ];
  }
  return { name, title: labelWithUnit(output), kind: labels ? null : "numeric", order: labels, cell };
}

function ownColumn(task, name) {
  const field = declared(task, name);
  const cell = ({ [name]: value }) => (typeof value === "number" ? exact(value) : String(value ?? ""));
  const title = field ? labelWithUnit(field) : name === "site_id" ? "Site" : name;
  return { name, title, kind: field?.unit ? "numeric" : "text", cell };
}

export function standing(task, { error, in_range, warnings }) {
  if (error) return [el("span.tag.error", "× Refused"), el("p.hint.remark", error)];
  return [
    in_range === false ? el("span.tag.outside", "! Out of range") : el("span.muted", in_range ? "✓ In range" : "Answered"),
    warnings && el("p.hint.remark", powers(warnings)),
  ];
}

export const rowClass = ({ error, in_range }) => (error ? "refused" : in_range === false ? "outside" : null);

/** A table in a box that the keyboard can scroll. */
export const scrolling = (name, ...content) =>
  el("div.scroller.rows", { tabindex: "0", role: "region", "aria-label": name }, el("table", content));

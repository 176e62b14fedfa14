// What a table of answers shows of each row.

import { evidenceBadge } from "../answer/evidence.js";
import { isIncomplete, mainOutput } from "../answer/verdict.js";
import { el } from "../lib/dom.js";
import { percent, time } from "../lib/format.js";
import { boundsText, declared, isScale, labelWithUnit, prose, valueText, words } from "../lib/names.js";
import { requestLink, siteLink } from "../lib/routes.js";
import { classSymbol, symbolIcon } from "../lib/symbols.js";

// A row's standing says these, or a line beside the table does.
const SAID_ELSEWHERE = ["in_range", "warnings", "error", "model", "model_version"];
const TITLES = {
  site_id: "Site",
  start_time: "Start time",
  channels: "Channels",
  scenario: "Scenario",
  valid_at: "Forecast for",
  terminal: "Last of its network",
};

/** For rows that come from many requests, as a layer's do. Each column `covers` the names that it shows. */
export const PROVENANCE = [
  {
    name: "received_at",
    title: "Asked",
    covers: ["received_at", "request_id", "row", "status", "refused_at", "refused_request_id"],
    cell: (row) => row.request_id && el("a", { href: requestLink(row.request_id) }, time(row.received_at)),
  },
  {
    name: "valid_at",
    title: "Forecast for",
    covers: ["valid_at", "stale"],
    cell: ({ valid_at }) => (valid_at ? time(valid_at) : ""),
    optional: true,
  },
  {
    name: "model",
    title: "Model",
    covers: ["evidence", "level"],
    cell: ({ model, evidence, level }) => [
      model,
      " ",
      evidenceBadge(evidence),
      level && el("p.hint", `${percent(level)} intervals`),
    ],
  },
];

/**
 * The `leading` columns name a row, and the first is its site. Its standing and its outputs come next, being what the reader came for.
 * `filled` are the columns in which any row has a value.
 */
export function columnsOf(task, filled, leading, trailing = []) {
  const answers = task.outputs.flatMap(({ name }) => [name, `${name}_low`, `${name}_high`]);
  const shown = [...leading, ...answers, ...SAID_ELSEWHERE, ...trailing.flatMap(({ covers }) => covers)];
  const first = [
    task.verdict,
    mainOutput(task, [Object.fromEntries(filled.map((name) => [name, true]))]).name,
  ];
  const outputs = [...new Set([...first, ...task.outputs.map(({ name }) => name)])].filter((name) =>
    filled.includes(name),
  );
  return [
    ...leading
      .filter((name) => filled.includes(name))
      .map((name) => ownColumn(task, name, name === leading[0])),
    { name: "in_range", title: "Status", cell: statusTag },
    ...outputs.map((name) =>
      outputColumn(
        task,
        task.outputs.find((output) => output.name === name),
      ),
    ),
    { name: "warnings", title: "Warnings", said: true, cell: (row) => remark(task, row) },
    ...trailing.filter(({ name, optional }) => !optional || filled.includes(name)),
    ...filled.filter((name) => !shown.includes(name)).map((name) => ownColumn(task, name)),
  ];
}

function outputColumn(task, output) {
  const { name, labels } = output;
  function cell(row) {
    const bounds = boundsText(task, output, row);
    const rank = isScale(task, output) ? labels.indexOf(row[name]) : -1;
    const isHighest = name === task.verdict && isIncomplete(row);
    return [
      rank >= 0 && [symbolIcon(classSymbol(rank, labels.length)), " "],
      el("span.said", valueText(task, output, row[name])),
      isHighest && " at most",
      isHighest &&
        el(
          "p.hint",
          `Incomplete. Survey next: ${valueText(task, declared(task, "survey_next"), row.survey_next).toLowerCase()}`,
        ),
      bounds && el("p.hint", bounds),
    ];
  }
  return {
    name,
    title: labelWithUnit(output),
    kind: labels ? null : "numeric",
    order: labels,
    said: true,
    cell,
  };
}

/** A user's own cells are shown as they were given. */
function ownColumn(task, name, isSite = false) {
  const field = declared(task, name);
  function cell({ [name]: value }) {
    const text = typeof value === "boolean" ? (value ? "yes" : "no") : String(value ?? "");
    return isSite ? siteHistory(task, text) : field?.labels ? words(text) : text;
  }
  const title = field ? labelWithUnit(field) : (TITLES[name] ?? name);
  return { name, title, kind: field?.unit ? "numeric" : "text", cell };
}

export const siteHistory = (task, site, text = site) =>
  site.trim() !== "" &&
  el("a", { href: siteLink(task.name, site.trim()), title: "This site’s history" }, text);

/** A site of a layer keeps its last result when a newer row is refused. */
export const hasResult = (row) => !row.error || Boolean(row.refused_request_id);

/** A refused row has its error in place of all that was `said` of the others. */
export function cellsOf(task, columns, row) {
  const cell = ({ kind, cell }) => el("td", { class: kind }, cell(row));
  if (hasResult(row)) return columns.map(cell);
  const said = columns.filter((column) => column.said);
  const error = el("td.reason", { colspan: said.length }, prose(task, row.error));
  return columns.map((column) => (column === said[0] ? error : !column.said && cell(column)));
}

function statusTag({ error, in_range, warnings, stale, withdrawn_at, kind }) {
  if (withdrawn_at) return el("span.tag.warned", "Withdrawn");
  if (kind === "retirement") return el("span.tag.warned", "Retired");
  if (error) return el("span.tag.error", "× Refused");
  if (stale) return el("span.tag.outside", in_range === false ? "! Stale, and out of range" : "! Stale");
  if (in_range === false) return el("span.tag.outside", "! Out of range");
  // In a wide table the warning itself may be out of sight.
  if (in_range && warnings) return el("span.tag.warned", "In range, with a warning");
  return el("span.muted", in_range ? "✓ In range" : "Answered");
}

function remark(task, { error, warnings, refused_at, refused_request_id }) {
  if (!refused_request_id) return (error || warnings) && el("p.hint.remark", prose(task, error ?? warnings));
  const when = el("a", { href: requestLink(refused_request_id) }, time(refused_at));
  return [
    el(
      "p.hint.remark",
      "This result may be stale. A row was refused on ",
      when,
      ". ",
      prose(task, error ?? ""),
    ),
    warnings && el("p.hint.remark", prose(task, warnings)),
  ];
}

export const standing = (task, row) => [statusTag(row), remark(task, row)];

export const rowClass = ({ error, in_range, stale }) =>
  error ? "refused" : in_range === false || stale ? "outside" : null;

/** A table in a box that the keyboard can scroll. */
export const scrolling = (name, ...content) =>
  el("div.scroller.rows", { tabindex: "0", role: "region", "aria-label": name }, el("table", content));

// Words for a task's inputs and outputs, made from their names and units alone.

import { chance, number, powers, scientific, unit, withUnit } from "./format.js";

export const words = (name) => name.replaceAll("_", " ");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A name without the unit that it ends in. */
export function stem({ name, unit: code }) {
  const suffix = `_${(code ?? "").toLowerCase().replace(/^1\//, "per_").replace(/\W+/g, "_")}`;
  return name.endsWith(suffix) ? name.slice(0, -suffix.length) : name;
}

/** "basin_area_km2" is "Basin area". */
export const label = (field) => capital(words(stem(field)));

export const labelWithUnit = (field) =>
  unit(field.unit) ? `${label(field)} (${unit(field.unit)})` : label(field);

// Columns that terrain adds to any task's rows.
const FOUND = [
  ...["snap_distance_m", "segment_length_m", "path_length_m"].map((name) => ({ name, unit: "m" })),
  ...["stop", "farthest_stop"].flatMap((stop) =>
    ["latitude", "longitude"].map((axis) => ({ name: `${stop}_${axis}`, unit: "deg" })),
  ),
];

/** The input or output of that name, if there is a task and it declares one. */
export function declared(task, name) {
  const { inputs = [], outputs = [], position = [], waveforms, profile } = task ?? {};
  const others = [waveforms?.options, waveforms?.extras, profile?.place, profile?.point_outputs, FOUND];
  return [inputs, outputs, position, ...others].flat().find((field) => field?.name === name);
}

// The server's advice names an option as a URL and a command would. Here it is a field.
const OPTION = /\?(\w+)=(.+?) \(--.+? on the command line\)/g;
const SETTING = /\??\b(sensitivity|samples|model)=([\w-]+)/g;
const TIME_ADVICE = [
  [/Use \?date_order=dmy, mdy or ymd/g, "Choose the date order"],
  [/Use \?timezone=UTC or a zone such as \?timezone=[\w/]+/g, "Choose the time zone"],
  [/\?timezone=([\w/]+)/g, "$1"],
];
const WAYS_TO_GIVE = /: \?\w+=VALUE \(--set on the command line\)/g;
const ROUTE = /, as with \/v1\/[\w/-]+/g;
const OPTION_TITLES = { crs: "coordinate system", decimal: "decimal mark", timezone: "time zone" };
const NAME = /\b[a-z][a-z\d]*(_[a-z\d]+)+\b(?!\.\w)/g;

const TASK_NAME = /(?<![\w/=-])[a-z]+(-[a-z\d]+)+(?![\w/-])/g;
const taskTitles = new Map();

/** From now on, `prose` calls these tasks by their titles. */
export function learnTitles(tasks) {
  for (const { name, title } of tasks) taskTitles.set(name, `“${title}”`);
}

const asField = (_, name, value) =>
  name === "columns"
    ? "the choice of columns"
    : `“${words(value)}” as the ${OPTION_TITLES[name] ?? words(name)}`;

/** A sentence from the server, with names as the form prints them. What it quotes is the user's, and stays. */
export function prose(task, text) {
  function named(name, _, at, whole) {
    const plain = name === "site_id" ? "site" : label(declared(task, name) ?? { name }).toLowerCase();
    // A sentence that starts with a symbol, as in "m v^2", keeps its case.
    return /(^|[.?] )$/.test(whole.slice(Math.max(0, at - 2), at)) ? capital(plain) : plain;
  }
  const own = (piece) =>
    powers(
      TIME_ADVICE.reduce((text, change) => text.replace(...change), piece)
        .replace(WAYS_TO_GIVE, ", here")
        .replace(ROUTE, "")
        .replace(` for ${task?.name}.`, " for this task.")
        .replace(OPTION, asField)
        .replace(SETTING, asField)
        .replace("add ?site_id=NAME", "fill in Site")
        .replace(TASK_NAME, (name) => taskTitles.get(name) ?? name)
        .replace(NAME, named)
        .replace(/\bnull\b/g, "blank")
        .replace(/\bNull\b/g, "Blank"),
    );
  return text
    .split(/("[^"]*")/)
    .map((piece, at) => (at % 2 ? piece : own(piece)))
    .join("");
}

export const isChance = (output) => Boolean(output.is_probability);

/** A class whose labels are inputs points at one of them, and has no order. */
export const isScale = (task, output) => Boolean(output.labels?.some((name) => !declared(task, name)));

/** An output's value in words, without its unit. */
export function valueText(task, output, value) {
  if (value == null) return "–";
  if (output.labels) return label(declared(task, value) ?? { name: value });
  return isChance(output) ? chance(value) : number(value);
}

export const valueWithUnit = (task, output, value) =>
  withUnit(valueText(task, output, value), value == null ? null : output.unit);

/** "88,000 to 2,110,000", or null if the row has no bounds for this output. */
export function boundsText(task, output, row, printLast = valueText) {
  const [low, high] = [row[`${output.name}_low`], row[`${output.name}_high`]];
  if (high == null) return low == null ? null : `${printLast(task, output, low)} or more`;
  const last = printLast(task, output, high);
  if (low == null) return `up to ${last}`;
  // In "1.57 to 2.47 × 10¹⁰", the power would seem to hold for both ends.
  return `${low && last.includes("×") ? scientific(low) : valueText(task, output, low)} to ${last}`;
}

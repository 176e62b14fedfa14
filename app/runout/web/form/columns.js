// Matches a file's columns to a task's inputs, with each column's unit and first values in sight.

import { upload } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { unit } from "../lib/format.js";
import { label, labelWithUnit, prose, stem } from "../lib/names.js";
import { failure } from "../lib/notices.js";
import { Field, folded } from "./field.js";
import { isLong } from "./inputs.js";

// The header is within the first 100 rows, so this much of a text file is enough to find it.
const START_BYTES = 2 ** 20;
const NEWLINE = 10;

/** The server reads the headers, so the picker shows what scoring will do. `reading()` gives its options. */
export class ColumnPicker {
  constructor(task, fileField, reading) {
    Object.assign(this, { task, fileField, reading });
    const site = { name: "site_id", title: "Site" };
    this.rows = [site, ...task.inputs, ...task.position].map(
      (input) => new ColumnRow(task, input, task.inputs.includes(input), () => this.read()),
    );
    const titles = ["Input", "Column", "Its unit", "First values, or one for every row"];
    const table = el(
      "div.columns",
      el(
        "div.titles",
        { "aria-hidden": "true" },
        titles.map((title) => el("span", title)),
      ),
      this.rows.map((row) => row.node),
    );
    this.table = el(
      "div",
      { hidden: true },
      isLong(task.inputs) ? folded("Match the columns", table) : table,
    );
    this.status = el("div", needs(task));
    this.node = el("div.stack", this.status, this.table);
    fileField.control.addEventListener("change", () => {
      for (const row of this.rows) row.forget();
      this.read();
    });
  }

  /** The query that reads the file as the picker shows it. */
  async query() {
    await this.ready;
    const fixed = this.table.hidden ? [] : this.rows.flatMap((row) => row.fixed);
    return { columns: this.mapping, ...Object.fromEntries(fixed) };
  }

  get mapping() {
    return this.rows.flatMap((row) => row.mapping).join(",");
  }

  read() {
    const [file] = this.fileField.files;
    if (!file) return;
    this.running?.abort();
    const { signal } = (this.running = new AbortController());
    if (this.table.hidden) fill(this.status, el("p.muted", "Reading the headers…"));
    this.ready = this.preview(file, signal).catch((error) => {
      if (signal.aborted) return;
      this.table.hidden = !this.mapping;
      fill(this.status, failure(error, "The headers could not be read", this.task));
    });
  }

  async preview(file, signal) {
    const query = { ...this.reading(), columns: this.mapping };
    const parts = [["file", await startOf(file)]];
    const { answer } = await upload(`v1/console/columns/${this.task.name}`, query, parts, { signal });
    for (const row of this.rows) row.show(answer);
    this.table.hidden = false;
    fill(this.status, el("h3", "Check the columns"));
  }
}

function needs(task) {
  if (isLong(task.inputs)) return el("p.muted", `It needs the ${task.inputs.length} inputs of the template.`);
  const list = (required) => task.inputs.filter((input) => input.required === required).map(labelWithUnit);
  if (!list(true).length)
    return el("p", el("strong", "Give what you know of: "), list(false).join(", "), ".");
  return [
    el("p", el("strong", "Required: "), list(true).join(", "), "."),
    el("p.muted", "Optional: ", ["Site", ...list(false), ...task.position.map(label)].join(", "), "."),
  ];
}

/** Whole lines from the start of delimited text. Other kinds of file cannot be read in part. */
async function startOf(file) {
  if (file.size <= START_BYTES || !/\.(csv|tsv|txt)$/i.test(file.name)) return file;
  const bytes = new Uint8Array(await file.slice(0, START_BYTES).arrayBuffer());
  const end = bytes.lastIndexOf(NEWLINE) + 1;
  // In UTF-16 a newline has a second byte.
  return end ? file.slice(0, end + (bytes[end] === 0 && end % 2)) : file;
}

/** One input's column and unit. Only an input without a column can have one value for every row. */
class ColumnRow {
  constructor(task, input, canBeFixed, changed) {
    Object.assign(this, { task, input, canBeFixed, name: input.name });
    const title = input.title ?? label(input);
    this.column = new Field({ name: `column-${input.name}`, title: `Column of ${title}`, choices: [] });
    this.unit = new Field({ name: `unit-${input.name}`, title: `Unit of ${title}` });
    this.every = new Field({
      ...input,
      title: `${title} for every row`,
      meaning: null,
      required: false,
      blank: "One for every row…",
    });
    this.every.control.placeholder = "One value for every row";
    this.unit.control.placeholder = "Unit";
    this.samples = el("span.samples");
    this.column.control.addEventListener("change", () => {
      [this.picked, this.statedUnit] = [true, ""];
      changed();
    });
    this.unit.control.addEventListener("change", () => {
      [this.picked, this.statedUnit] = [true, this.unit.text.replace(/[,=]/g, "")];
      changed();
    });
    this.node = el(
      "div",
      { "data-input": input.name },
      el("strong", input.title ?? labelWithUnit(input), input.required && el("span.hint", " required")),
      this.column.node,
      el("div", this.unit.node),
      el("div", this.samples, this.every.node),
    );
    this.forget();
  }

  forget() {
    [this.picked, this.statedUnit] = [false, ""];
  }

  /** `[]` unless the user chose. Commas and equals signs would split the option, and no match needs them. */
  get mapping() {
    if (!this.picked) return [];
    const header = this.column.text ? this.headers[this.column.text].replace(/[,=]/g, " ") : "";
    // The full name would state a unit that the user never did.
    return [`${this.statedUnit ? `${this.name}(${this.statedUnit})` : stem(this.input)}=${header}`];
  }

  get fixed() {
    return this.every.node.hidden || !this.every.text ? [] : [[this.name, this.every.text]];
  }

  show({ headers, samples, columns, units, faults }) {
    const at = columns[this.name];
    this.headers = headers;
    const options = headers.map(
      (header, place) =>
        header.trim() !== "" &&
        el("option", { value: place }, place === at ? header : `${header}: ${samples[place].join(", ")}`),
    );
    fill(this.column.control, el("option", { value: "" }, "Not in the file"), options);
    this.column.value = at;
    this.unit.node.hidden = at == null || !this.input.unit;
    this.unit.value = this.statedUnit || unit(units[this.name]);
    this.every.node.hidden = at != null || !this.canBeFixed;
    fill(this.samples, samples[at]?.join(" · "));
    const fault = faults.find(({ field }) => field === this.name);
    if (fault?.code === "no_unit") this.unit.fault("Give its unit.");
    else if (fault) this.column.fault(prose(this.task, fault.message));
  }

  // A workbench checks, marks and focuses a row as it would a field.

  get control() {
    return this.column.control;
  }

  check() {
    return this.fixed.length ? this.every.check() : null;
  }

  fault(message) {
    // A missing unit is already marked at its own field.
    if (message && this.unit.control.ariaInvalid) message = "Its header names no unit.";
    const isMissing = message && !this.column.text && !this.fixed.length && this.canBeFixed;
    this.column.fault(isMissing ? "Choose its column, or give one value for every row." : message);
  }

  flag() {}
}

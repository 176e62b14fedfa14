// One labelled control, with its unit, its meaning and a place for its error.

import { el, fill, uniqueId } from "../lib/dom.js";
import { parseNumber, powers, unit, withUnit } from "../lib/format.js";
import { label, words } from "../lib/names.js";

// In half a form's width, more characters than this would make a tall column of text.
const LONG_MEANING = 110;

export class Field {
  /**
   * `input` is described as /v1/tasks describes one: a choice has `labels`, a number a `unit`, and text
   * neither. It may also bring its own `title`, `choices` as `[value, text]`, `blank` choice, `type` or `lines`.
   */
  constructor(input) {
    const id = uniqueId();
    this.input = input;
    this.name = input.name;
    this.control = control(input, {
      id,
      name: input.name,
      "aria-required": input.required ? "true" : null,
      "aria-describedby": `${id}-fault ${id}-flag ${id}-hint`,
    });
    this.hint = el("p.hint", { id: `${id}-hint` }, input.meaning);
    this.faultLine = el("p.fault", { id: `${id}-fault` });
    this.flagLine = el("p.flag", { id: `${id}-flag` });
    this.title = input.title ?? label(input);
    const symbol = unit(input.unit);
    this.node = el(
      "div.field",
      {
        class: input.lines || input.meaning?.length > LONG_MEANING ? "wide" : null,
        oninput: () => this.unmark(),
      },
      el("label", { for: id }, this.title, symbol !== "" && el("span.unseen", ` (${symbol})`)),
      el("div.control", this.control, symbol !== "" && el("span.unit", { "aria-hidden": "true" }, symbol)),
      this.faultLine,
      this.flagLine,
      this.hint,
    );
  }

  get text() {
    return this.control.value.trim();
  }

  /** Undefined if it is empty, so that a request leaves it out. */
  get value() {
    if (this.text === "") return undefined;
    return this.input.unit ? parseNumber(this.text) : this.text;
  }

  set value(value) {
    this.control.value = value ?? "";
    this.unmark();
  }

  /** Whether its value came from the example, and has not been changed since. */
  get isExample() {
    return this.node.classList.contains("example");
  }

  set isExample(marked) {
    this.node.classList.toggle("example", marked && this.text !== "");
  }

  /** As in "Freeboard 22 m". */
  get description() {
    return this.input.lines ? this.title : `${this.title} ${withUnit(words(this.text), this.input.unit)}`;
  }

  unmark() {
    this.isExample = false;
    this.fault(null);
    this.flag(null);
  }

  /** Says why a value that was answered is in doubt. */
  flag(message) {
    fill(this.flagLine, message);
  }

  /** What is wrong with it, as far as its description can tell. The server checks the rest. */
  check() {
    // A date that is half typed has no value, and would be taken for none.
    if (this.control.validity.badInput) return "Complete it, or clear it.";
    if (this.text === "") return this.input.required ? (this.input.missing ?? "A value is required.") : null;
    return this.input.unit ? this.checkNumber(this.text) : null;
  }

  checkNumber(text) {
    const { minimum, minimum_allowed, maximum, limits } = this.input;
    const value = parseNumber(text);
    if (Number.isNaN(value)) {
      const advice = text.includes(",") ? " Use a point for decimals, and no separator for thousands." : "";
      return `“${text}” is not a number.${advice}`;
    }
    const possible = (value > minimum || (minimum_allowed && value === minimum)) && value <= maximum;
    return possible ? null : `It must be ${powers(limits)}.`;
  }

  fault(message) {
    fill(this.faultLine, message);
    this.control.ariaInvalid = message ? "true" : null;
    if (!message) return;
    this.node.hidden = false;
    this.node.closest("details")?.setAttribute("open", "");
  }
}

function control(input, attributes) {
  const choices = input.choices ?? input.labels?.map((name) => [name, words(name)]);
  if (input.lines) return el("textarea", { rows: input.lines, spellcheck: "false", ...attributes });
  if (!choices) {
    return el("input", {
      type: input.type ?? "text",
      autocomplete: "off",
      spellcheck: "false",
      ...attributes,
    });
  }
  const blank = input.blank ?? (input.required ? "Choose…" : "Not given");
  const options = (blank ? [["", blank], ...choices] : choices).map(([value, text]) =>
    el("option", { value }, text),
  );
  return el("select", attributes, options);
}

/** The values of the fields that have one, by name. */
export function valuesOf(fields) {
  return Object.fromEntries(
    fields.map((field) => [field.name, field.value]).filter(([, value]) => value !== undefined),
  );
}

/** Fills the fields from a `ViewState`, and keeps it up to date. Files cannot be kept. */
export function keepInAddress(form, fields, state) {
  const kept = fields.filter((field) => field instanceof Field && field.control.type !== "file");
  const examples = state.values.example?.split(",") ?? [];
  for (const field of kept) {
    if ((state.values[field.name] ?? field.text) === field.text) continue;
    field.value = state.values[field.name];
    field.isExample = examples.includes(field.name);
    field.control.dispatchEvent(new Event("change"));
    // A value that is folded away would count without being seen.
    field.node.closest("details")?.setAttribute("open", "");
  }
  form.addEventListener("input", () => {
    const example = kept.filter((field) => field.isExample).map(({ name }) => name);
    state.keep({
      ...Object.fromEntries(kept.map(({ name, text }) => [name, text])),
      example: example.join(),
    });
  });
}

export const grid = (fields) =>
  el(
    "div.fields",
    fields.map((field) => field.node),
  );

/** Fields that are folded away until they are wanted. */
export const folded = (title, ...content) => el("details", el("summary", title), el("div.stack", content));

// A task's inputs as fields.

import { button, el, fill } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { prose } from "../lib/names.js";
import { Field, folded, grid } from "./field.js";

// Nobody types more inputs than this: they are pasted, or come from a file.
const MOST_TYPED = 24;

export const isLong = (inputs) => inputs.length > MOST_TYPED;

export function fieldsOf(task, inputs, { Kind = Field, ...changes } = {}) {
  return inputs.map((input) => new Kind({ ...input, meaning: prose(task, input.meaning), ...changes }));
}

export function siteFields(task) {
  const name = new Field({
    name: "site_id",
    title: "Site",
    meaning: "Your name for it. Its history is kept under it.",
  });
  return [name, ...fieldsOf(task, task.position)];
}

/**
 * The fields, empty until the example is asked for, with the optional ones apart. `others` are pasted into
 * as well. A `file` stands after the required ones, and is cleared with them.
 */
export function inputsSection(fields, example, others = [], file = null) {
  const paste = pasteField([...fields, ...others]);
  const fillWith = (values) => {
    for (const field of fields) Object.assign(field, { value: values[field.name], isExample: true });
    file?.keep([]);
    paste.value = null;
    fill(paste.hint, paste.input.meaning);
    section.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const section = el(
    "div.stack",
    el(
      "div.heading",
      el("h2", "Inputs"),
      el(
        "div.buttons",
        button("Fill in the example", () => fillWith(example), { class: "quiet" }),
        button("Clear", () => fillWith({}), { class: "quiet" }),
      ),
    ),
    isLong(fields)
      ? [paste.node, folded(`All ${fields.length} inputs`, finder(fields), grid(fields))]
      : requiredFirst(fields, file),
  );
  return section;
}

function requiredFirst(fields, file) {
  const required = fields.filter((field) => field.input.required);
  const optional = fields.filter((field) => !field.input.required);
  if (!required.length || !optional.length) return grid(fields);
  return [grid(required), file?.node, el("fieldset", el("legend", "Optional"), grid(optional))];
}

function finder(fields) {
  const search = new Field({ name: "find", title: "Find an input", type: "search" });
  search.control.addEventListener("input", (event) => {
    // A search changes no input, so the answer stays current.
    event.stopPropagation();
    const wanted = search.text.toLowerCase();
    for (const { node, name } of fields)
      node.hidden = !`${name} ${node.textContent}`.toLowerCase().includes(wanted);
  });
  search.control.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  return search.node;
}

function pasteField(fields) {
  const box = new Field({
    name: "pasted",
    title: "Paste the inputs as JSON",
    meaning: "An object of names and values.",
  });
  box.control.addEventListener("input", () => {
    let values = {};
    try {
      values = Object(JSON.parse(box.text));
    } catch {
      // Text that cannot be read empties the form, or the old values would be answered in its name.
    }
    for (const field of fields) field.value = values[field.name];
    const unknown = Object.keys(values).filter((name) => !fields.some((field) => field.name === name));
    const taken = Object.keys(values).length - unknown.length;
    const skipped = unknown.length ? ` Not inputs of this task: ${unknown.slice(0, 5).join(", ")}.` : "";
    fill(
      box.hint,
      taken ? `Filled in ${count(taken, "input")}.${skipped}` : "This is not a JSON object of inputs.",
    );
  });
  return box;
}

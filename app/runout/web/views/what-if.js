// What if the inputs are known only roughly: ranges in; the spread, and what it comes from, out.

import { spreadPicture } from "../answer/spread.js";
import { Field, folded, grid, valuesOf } from "../form/field.js";
import { fieldsOf, inputsSection } from "../form/inputs.js";
import { levelField, modelField } from "../form/options.js";
import { workbench } from "../form/workbench.js";
import { json } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { exact, parseNumber } from "../lib/format.js";
import { labelWithUnit } from "../lib/names.js";
import { empty } from "../lib/notices.js";

const VARIED_IN_EXAMPLE = 3;
const SAMPLES = [4096, 16_384, 65_536];
const ANY_AMOUNT = { unit: "1", minimum: 0, minimum_allowed: true, maximum: Infinity, limits: "at least 0" };

/** A number, or a range such as "20 to 40", in which any value is as likely as another. */
class RangeField extends Field {
  get ends() {
    return this.input.unit ? this.text.split(/\s*(?:to|–)\s*/) : [];
  }

  get value() {
    if (this.ends.length !== 2) return super.value;
    const [min, max] = this.ends.map(parseNumber);
    return { min, max };
  }

  set value(value) {
    super.value = value;
  }

  check() {
    if (this.ends.length !== 2)
      return /\d\s*-\s*\d/.test(this.text) ? "Write a range as “20 to 40”." : super.check();
    const [first, second] = this.ends.map((end) => this.checkNumber(end));
    return first ?? second ?? (this.value.min < this.value.max ? null : "Give the smaller number first.");
  }
}

export function whatIfView(task) {
  const inputs = fieldsOf(task, task.inputs, { Kind: RangeField });
  const isHeadline = ({ name }) => name === task.headline[0];
  const amounts = task.outputs
    .filter((output) => !output.labels)
    .sort((one, other) => isHeadline(other) - isHeadline(one))
    .map((output) => [output.name, labelWithUnit(output)]);
  const asked = [
    new Field({ name: "output", title: "Output to study", choices: amounts, blank: "" }),
    new Field({
      name: "threshold",
      meaning: "In that output’s unit. Gives the chance of passing it.",
      ...ANY_AMOUNT,
    }),
    modelField(task),
  ];
  const sensitivity = new Field({
    name: "sensitivity",
    title: "Sensitivity",
    meaning: "Log is steadier if the output spans factors of ten.",
    choices: [
      ["linear", "linear"],
      ["log", "log"],
    ],
    blank: "",
  });
  const samples = new Field({
    name: "samples",
    choices: SAMPLES.map((size) => [size, exact(size)]),
    blank: "",
  });
  const options = [levelField(), samples, sensitivity];
  return workbench({
    fields: [...inputs, ...asked, ...options],
    content: [inputsSection(inputs, exampleRanges(task)), grid(asked), folded("More options", grid(options))],
    verb: "Explore",
    placeholder: empty(
      "How much does your doubt matter?",
      el(
        "p",
        "Write any input as a range, such as “20 to 40”. You get the spread of the answer, and the inputs that are most worth measuring better.",
      ),
    ),
    async ask() {
      const query = valuesOf([...asked, ...options]);
      return spreadPicture(task, await json(`v1/uncertainty/${task.name}`, query, valuesOf(inputs)));
    },
  });
}

/** The example, with its first few numbers known to a tenth. */
function exampleRanges(task) {
  const varied = task.inputs.filter(
    ({ unit, example, maximum }) => unit && example > 0 && 1.1 * example < maximum,
  );
  const range = (example) =>
    [0.9, 1.1].map((factor) => Number((factor * example).toPrecision(3))).join(" to ");
  const ranges = varied.slice(0, VARIED_IN_EXAMPLE).map(({ name, example }) => [name, range(example)]);
  return { ...task.example, ...Object.fromEntries(ranges) };
}

// What if the inputs are known only roughly: ranges in; the spread, and what it comes from, out.

import { spreadPicture } from "../answer/spread.js";
import { Field, folded, grid, valuesOf } from "../form/field.js";
import { fieldsOf, inputsSection } from "../form/inputs.js";
import { levelField, modelField } from "../form/options.js";
import { workbench } from "../form/workbench.js";
import { json } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { exact, parseNumber, unit } from "../lib/format.js";
import { declared, isChance, label } from "../lib/names.js";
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

/** A threshold in the unit that the console prints its output in, which for a probability is percent. */
class ThresholdField extends Field {
  constructor(task, output) {
    super({ name: "threshold", meaning: "Gives the chance that the output passes it.", ...ANY_AMOUNT });
    this.subject = () => declared(task, output.value);
    const symbol = this.control.parentNode.appendChild(el("span.unit"));
    const relabel = () => {
      const subject = this.subject() ?? {};
      symbol.textContent = isChance(subject) ? "%" : unit(subject.unit) || "–";
    };
    output.control.addEventListener("change", relabel);
    relabel();
  }

  get amount() {
    return this.text && isChance(this.subject()) ? this.value / 100 : this.value;
  }

  check() {
    if (!this.text) return null;
    if (!this.subject()) return "Choose the output that this threshold is for.";
    return (
      super.check() ?? (isChance(this.subject()) && this.value > 100 ? "It must be at most 100%." : null)
    );
  }
}

export function whatIfView(task, state) {
  const inputs = fieldsOf(task, task.inputs, { Kind: RangeField });
  const amounts = task.outputs
    .filter((output) => !output.labels)
    .map((output) => [output.name, label(output)]);
  const output = new Field({
    name: "output",
    title: "Output to study",
    choices: amounts,
    blank: "The main result",
  });
  const [threshold, model] = [new ThresholdField(task, output), modelField(task)];
  const asked = [output, threshold, model];
  const sensitivity = new Field({
    name: "sensitivity",
    title: "Sensitivity",
    meaning: "Automatic takes the log scale if the output spans a factor of ten.",
    choices: [
      ["auto", "automatic"],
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
    task,
    state,
    fields: [...inputs, ...asked, ...options],
    content: [inputsSection(inputs, exampleRanges(task)), grid(asked), folded("More options", grid(options))],
    verb: "Explore",
    placeholder: empty(
      "How much does your doubt matter?",
      el(
        "p",
        "This form starts from your case. Write any input as a range, such as “20 to 40”. You get the spread of the answer, and the inputs that are most worth measuring better.",
      ),
    ),
    async ask(job) {
      const query = { ...valuesOf([output, model, ...options]), threshold: threshold.amount };
      const body = valuesOf(inputs);
      return spreadPicture(task, await json(`v1/uncertainty/${task.name}`, query, body, job), body);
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

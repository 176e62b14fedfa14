// A form beside its answer. An answer never stands unmarked beside inputs that it was not given for.

import { announce, el, fill } from "../lib/dom.js";
import { powers } from "../lib/format.js";
import { failure, forForms, notice } from "../lib/notices.js";

/**
 * `ask()` resolves to the answer's node. `fields` are checked before it, and take the errors that name them.
 * A `stacked` answer has the page's whole width.
 */
export function workbench({ fields, content, verb, ask, placeholder, stacked = false }) {
  const output = el("section.output", { "aria-label": "Answer", tabindex: "-1" }, placeholder);
  const submit = el("button.primary", { type: "submit" }, verb);
  const form = el(
    "form.panel.stack",
    { novalidate: true, onsubmit, oninput },
    content,
    el("div.submit", submit),
  );
  const stale = notice(
    "note",
    null,
    el("p", `The inputs have changed since this answer. Press ${verb} again.`),
  );
  stale.classList.add("stale");
  let [answered, edited, latest] = [false, false, 0];

  function oninput() {
    edited = true;
    if (answered) output.prepend(stale);
  }

  async function onsubmit(event) {
    event.preventDefault();
    // A second press must not record the same question twice.
    if (submit.ariaBusy && !edited) return;
    if (showFaults(fields.map((field) => [field, field.check()]))) return;
    const turn = ++latest;
    [answered, edited, submit.ariaBusy] = [false, false, "true"];
    output.classList.add("waiting");
    announce("Working…");
    const outcome = await ask().then(
      (node) => ({ node }),
      (error) => ({ error }),
    );
    if (turn !== latest) return;
    submit.ariaBusy = null;
    output.classList.remove("waiting");
    if (outcome.error) refuse(outcome.error);
    else show(outcome.node);
  }

  function show(node) {
    answered = true;
    fill(output, edited && stale, node);
    announce(output.querySelector("[data-summary]")?.dataset.summary ?? "The answer is ready.");
    reveal();
  }

  function refuse(error) {
    fill(output, failure(error));
    const message = ({ name }) => error.errors?.find((fault) => fault.field === name)?.message ?? "";
    if (!showFaults(fields.map((field) => [field, powers(forForms(message(field)))]))) reveal();
  }

  /** Beside the form, the focus stays where it is, for the next change. Below it, the answer takes it. */
  function reveal() {
    const { top } = output.getBoundingClientRect();
    if (top >= form.getBoundingClientRect().bottom) output.focus({ preventScroll: true });
    else if (top >= 0) return;
    output.scrollIntoView();
  }

  return el("div.workbench", { class: stacked ? "stacked" : null }, form, output);
}

function showFaults(faults) {
  for (const [field, message] of faults) field.fault(message);
  const [first] = faults.find(([, message]) => message) ?? [];
  first?.control.focus();
  return Boolean(first);
}

// A form beside its answer. An answer never stands unmarked beside inputs that it was not given for.

import { announce, button, el, fill } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { prose } from "../lib/names.js";
import { failure, notice } from "../lib/notices.js";
import { requestLink } from "../lib/routes.js";
import { keepInAddress } from "./field.js";

/**
 * `ask(job)` resolves to the answer's node, and passes `job` on to its request. `fields` are checked before
 * it, take the errors that name them, and are kept in `state`. A `stacked` answer has the page's whole width.
 */
export function workbench({ task, state, fields, content, verb, ask, placeholder, stacked = false }) {
  const output = el("section.output", { "aria-label": "Answer", tabindex: "-1" }, placeholder);
  const submit = el("button.primary", { type: "submit" }, verb);
  const progress = new Progress(cancel);
  const form = el(
    "form.panel.stack",
    { novalidate: true, onsubmit },
    content,
    el("div.submit.buttons", submit, progress.node),
  );
  const stale = note(`The inputs have changed since this answer. Press ${verb} again.`);
  stale.classList.add("stale");
  let [answered, edited, running, idempotencyKey] = [false, false, null, null];
  keepInAddress(form, fields, state);

  form.addEventListener("input", () => {
    [edited, idempotencyKey] = [true, null];
    if (answered) output.prepend(stale);
  });

  addEventListener("withdrawn", ({ detail: { id } }) => {
    // Sending the same again is now a new request, which restores what was withdrawn.
    idempotencyKey = null;
    if (!output.querySelector(`:is(a.recorded, .recorded a)[href="${requestLink(id)}"]`)) return;
    answered = false;
    fill(output, note("This was withdrawn. It stays in History, but no longer counts."));
    output.focus();
  });

  async function onsubmit(event) {
    event.preventDefault();
    if (running && !edited) return;
    const inUse = fields.filter(({ control }) => !control.matches(":disabled"));
    if (showFaults(inUse.map((field) => [field, field.check()]))) return;
    for (const field of fields) field.flag(null);
    running?.abort();
    const own = (running = new AbortController());
    // The key lasts until the form changes, so a second press or a retry makes no second record.
    idempotencyKey ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
    const examples = exampleNotice(fields);
    [answered, edited] = [false, false];
    setBusy(true);
    announce("Working…");
    const job = { idempotencyKey, signal: own.signal, progress: progress.show, stage: progress.stage };
    const outcome = await ask(job).then(
      (node) => ({ node }),
      (error) => ({ error }),
    );
    if (own.signal.aborted) return;
    running = null;
    setBusy(false);
    if (outcome.error) refuse(outcome.error);
    else show(examples, outcome.node);
  }

  function setBusy(busy) {
    submit.ariaBusy = busy ? "true" : null;
    output.classList.toggle("waiting", busy);
    progress.reset(busy);
  }

  function cancel() {
    const text = progress.isSent
      ? "Cancelled. The server may already have it, and may still answer and record it: see History."
      : "Cancelled before the upload was complete, so nothing was scored.";
    running.abort();
    running = null;
    setBusy(false);
    fill(output, note(text));
    announce(text);
    submit.focus();
  }

  function show(...nodes) {
    answered = true;
    fill(output, edited && stale, nodes);
    announce(output.querySelector("[data-summary]")?.dataset.summary ?? "The answer is ready.");
    reveal();
  }

  function refuse(error) {
    fill(output, failure(error, "No answer", task));
    const message = ({ name }) => error.errors?.find((fault) => fault.field === name)?.message ?? "";
    if (!showFaults(fields.map((field) => [field, prose(task, message(field))]))) reveal();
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

const note = (text) => notice("note", null, el("p", text));

/** How far a request has got, with a way to stop it. */
class Progress {
  constructor(cancel) {
    [this.bar, this.text] = [el("progress", { "aria-label": "Progress" }), el("span.muted")];
    this.node = el("span.buttons.progress", { hidden: true }, this.bar, this.text, button("Cancel", cancel));
  }

  reset(shown) {
    this.node.hidden = !shown;
    this.show(1);
  }

  /** `share` of the upload has been sent. */
  show = (share) => {
    this.isSent = share >= 1;
    if (this.isSent) this.bar.removeAttribute("value");
    else this.bar.value = share;
    fill(this.text, this.isSent ? "Working…" : `Sent ${percent(Math.floor(100 * share) / 100)}`);
  };

  /** What the server says that it is doing. */
  stage = (text) => this.isSent && fill(this.text, `${text}…`);
}

/** Names the values that came from the example, so that they cannot pass for the user's own. */
function exampleNotice(fields) {
  const examples = fields.filter((field) => field.isExample);
  if (!examples.length) return null;
  const isWhole = !fields.some((field) => field.input.limits && field.text && !field.isExample);
  const node = isWhole
    ? notice("caution", "This is the example, not a case of yours.")
    : notice("caution", "Some values are the example’s, not yours", el("p", listed(examples)));
  node.classList.add("example");
  return node;
}

const listed = (fields) => `${fields.map((field) => field.description).join("; ")}.`;

function showFaults(faults) {
  for (const [field, message] of faults) field.fault(message);
  const [first] = faults.find(([, message]) => message) ?? [];
  first?.control.focus();
  return Boolean(first);
}

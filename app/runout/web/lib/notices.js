// Boxes that tell the reader something. Each kind has its own sign, so none relies on colour.

import { button, el, fill } from "./dom.js";
import { time } from "./format.js";
import { Problem } from "./http.js";
import { prose } from "./names.js";

const SIGNS = { note: "i", caution: "!", outside: "!", simulated: "≈", error: "×" };

export function notice(kind, title, ...body) {
  return el(
    `div.notice.${kind}`,
    { role: kind === "error" ? "alert" : null },
    el("span.sign", { "aria-hidden": "true" }, SIGNS[kind]),
    el("div", title && el("strong", title), body),
  );
}

/** Says whether an answer counts as a real result. */
export const scenarioNotice = (scenario) =>
  scenario
    ? notice(
        "note",
        `A what-if, in the scenario “${scenario}”`,
        el("p", "It stays off the map of real results."),
      )
    : notice("note", "Not a what-if", el("p", "It counts as real. Sites with a position go on the map."));

export const withdrawnNotice = ({ withdrawn_at, withdrawn_by }) =>
  notice(
    "error",
    `Withdrawn on ${time(withdrawn_at)}${withdrawn_by ? ` by ${withdrawn_by}` : ""}`,
    el("p", "It stays on record, but no longer counts."),
  );

/** Why a request failed. Anything but a refusal is a fault of the console, and is logged too. */
export function failure(error, title, task) {
  if (!(error instanceof Problem)) {
    reportError(error);
    return notice("error", "The console could not show this", el("p", error.message));
  }
  if (error.status === 401) {
    return notice(
      "error",
      "This server needs a valid API key",
      el("p", el("a", { href: "#/key" }, "Enter a key")),
    );
  }
  return notice("error", title, el("p", prose(task, error.detail)));
}

export const empty = (title, ...body) => el("div.empty", el("h2", title), body);

/** A place that holds what `load` gives once it has come, or the reason why it did not. */
export function eventually(load) {
  const place = el("div.stack", el("p.muted", "Loading…"));
  load().then(
    (content) => fill(place, content),
    (error) => fill(place, failure(error, "Could not load this")),
  );
  return place;
}

/** A button whose work takes a while, and that shows a failure beside itself. */
export function action(text, work, attributes) {
  const fault = el("span.fault", { role: "alert" });
  const control = button(text, run, attributes);
  async function run() {
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    fill(fault);
    try {
      await work();
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      fill(fault, error.detail);
    } finally {
      control.ariaBusy = null;
    }
  }
  return el("span.action", control, fault);
}

// One case's answer as a picture. Doubts come before the numbers.

import { folded } from "../form/field.js";
import { el } from "../lib/dom.js";
import { chance } from "../lib/format.js";
import { label, prose, valueWithUnit } from "../lib/names.js";
import { notice } from "../lib/notices.js";
import { requestLink } from "../lib/routes.js";
import { category, drawnOutputs } from "./classes.js";
import { evidenceBadge, evidenceSection, simulatedNotice } from "./evidence.js";
import { glance } from "./glance.js";
import { quantity } from "./quantity.js";
import { rangesSection } from "./ranges.js";

export function answerPicture(task, answer, ...more) {
  const outputs = drawnOutputs(task);
  const has = ({ name }) => ["", "_low", "_high"].some((end) => answer.outputs[name + end] != null);
  const [given, absent] = [outputs.filter(has), outputs.filter((output) => !has(output))];
  return answerFrame(
    task,
    answer,
    given
      .slice(0, 1)
      .map((first) => `${label(first)}: ${valueWithUnit(task, first, answer.outputs[first.name])}.`),
    glance(task, given, answer),
    el(
      "div.results",
      given.map((output) => (output.labels ? category : quantity)(task, output, answer)),
    ),
    absent.length > 0 &&
      folded(
        `Not given for this case: ${absent.map(label).join(", ").toLowerCase()}`,
        absent.map((output) => el("p.hint", el("strong", `${label(output)}. `), prose(task, output.meaning))),
      ),
    more,
    rangesSection(task, answer.explanation?.ranges ?? []),
  );
}

/** What surrounds any answer: its standing, its warnings and its evidence. `summary` is read aloud. */
export function answerFrame(task, answer, summary, ...content) {
  const { in_range, warnings, evidence, site_id, out_of_range_share } = answer;
  const cases = out_of_range_share ? `${chance(out_of_range_share)} of these cases` : "a case like this";
  const list = (some) =>
    el(
      "ul",
      some.map(({ message }) => el("li", prose(task, message))),
    );
  const beyond = warnings.filter(({ code }) => !in_range && code === "out_of_range");
  const others = warnings.filter((warning) => !beyond.includes(warning));
  const doubts = [
    !in_range && "Outside the model’s range.",
    evidence === "simulated" && "From simulated data.",
  ];
  return el(
    "article.answer.panel.stack",
    {
      class: in_range ? null : "extrapolated",
      "data-summary": [doubts.filter(Boolean), summary].flat().join(" "),
    },
    el(
      "div.heading",
      el("h2", site_id ? `Answer for ${site_id}` : "Answer"),
      el("div.buttons", in_range && el("span.badge.inside", "✓ In range"), evidenceBadge(evidence)),
    ),
    !in_range &&
      notice(
        "outside",
        "Outside the model’s range",
        el("p", `It has no evidence for ${cases}. The numbers are extrapolated, and so are their bounds.`),
        list(beyond),
      ),
    simulatedNotice(evidence),
    others.length > 0 && notice("caution", null, list(others)),
    content,
    evidenceSection(task, answer),
    el("p.muted.small", "Recorded as ", el("a", { href: requestLink(answer.id) }, answer.id)),
  );
}

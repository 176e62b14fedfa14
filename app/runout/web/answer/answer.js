// One case's answer: its verdict, any doubts, the headline number, and then the rest.

import { folded } from "../form/field.js";
import { el } from "../lib/dom.js";
import { chance, percent } from "../lib/format.js";
import { boundsText, isChance, label, prose, valueWithUnit } from "../lib/names.js";
import { notice, scenarioNotice } from "../lib/notices.js";
import { requestLink } from "../lib/routes.js";
import { category, drawnOutputs } from "./classes.js";
import { evidenceBadge, evidenceSection, simulatedNotice } from "./evidence.js";
import { quantity } from "./quantity.js";
import { rangesSection, sourcesText } from "./ranges.js";
import { headlineOf, isGiven, leadPicture, verdictLead, verdictOf } from "./verdict.js";

/** `asked` has the request's inputs and options. `picture` follows the main results. */
export function answerPicture(task, answer, asked, picture) {
  const outputs = drawnOutputs(task);
  const given = outputs.filter(({ name }) => isGiven(answer.outputs, name));
  const absent = outputs.filter((output) => !given.includes(output));
  const leading = [headlineOf(task, answer.outputs), ...given.filter(isChance), verdictOf(task)];
  const main = [...new Set(leading)].filter((output) => given.includes(output));
  const others = given.filter((output) => !main.includes(output));
  return answerFrame(
    task,
    answer,
    verdictLead(task, answer, asked),
    asked.scenario && scenarioNotice(asked.scenario),
    el(
      "div.results",
      main.map((output) => (output.labels ? category : quantity)(task, output, answer)),
    ),
    picture,
    others.length > 0 && otherResults(task, others, answer),
    absent.length > 0 &&
      folded(
        `Not given for this case: ${absent.map(label).join(", ").toLowerCase()}`,
        absent.map((output) => el("p.hint", el("strong", `${label(output)}. `), prose(task, output.meaning))),
      ),
    rangesSection(task, answer.explanation?.ranges ?? []),
  );
}

function otherResults(task, others, { outputs, level }) {
  const line = (output) =>
    el(
      "tr",
      { "data-output": output.name },
      el("th", { scope: "row" }, label(output), el("p.hint", prose(task, output.meaning))),
      el("td.numeric.number", valueWithUnit(task, output, outputs[output.name])),
      el(
        "td.numeric",
        boundsText(task, output, outputs) ?? (!output.labels && el("span.muted", "No interval")),
      ),
    );
  const titles = ["Estimate", `${percent(level)} interval`].map((text) =>
    el("th.numeric", { scope: "col" }, text),
  );
  return el(
    "section",
    el(
      "table.others",
      el("thead", el("tr", el("th", { scope: "col" }, "Other results"), titles)),
      el("tbody", others.map(line)),
    ),
  );
}

/** What surrounds any answer: its `lead` (see `leadPicture`), its warnings and its evidence. */
export function answerFrame(task, answer, lead, ...content) {
  const { in_range, warnings, evidence, site_id, out_of_range_share } = answer;
  const cases = out_of_range_share ? `${chance(out_of_range_share)} of these cases` : "a case like this";
  const list = (some) =>
    el(
      "ul",
      some.map(({ message, field }) => el("li", prose(task, message), sourcesText(task, answer, field))),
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
      "data-summary": [...doubts.filter(Boolean), lead.text].join(" "),
    },
    el("h2.muted.small", site_id ? `Answer for ${site_id}` : "Answer"),
    leadPicture(lead, { in_range, evidence: evidenceBadge(evidence) }),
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
    el("p.muted.small.recorded", el("a", { href: requestLink(answer.id) }, "Open its calculation sheet")),
  );
}

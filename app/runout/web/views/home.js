// Every task, grouped by hazard, with the evidence that its models rest on.

import { evidenceBadge } from "../answer/evidence.js";
import { el } from "../lib/dom.js";
import { powers } from "../lib/format.js";
import { taskLink } from "../lib/routes.js";

const LABORATORY = "Laboratory experiments";

/** `[title, tasks]` for each hazard. Laboratory tasks come last, so that nobody takes one for a site's. */
export function taskGroups(tasks) {
  const ordered = tasks.toSorted((one, other) => one.laboratory - other.laboratory);
  return [...Map.groupBy(ordered, (task) => (task.laboratory ? LABORATORY : task.hazard))];
}

export function homeView(tasks) {
  const lead = "Each answer says how sure it is and what evidence stands behind it, and is kept on record.";
  return [
    el("header", el("h1", "What do you need to know?"), el("p.lead", lead)),
    el("div.hazards", taskGroups(tasks).map(group)),
  ];
}

function group([title, tasks]) {
  const isApart = title === LABORATORY;
  return el(
    "section.stack",
    { class: isApart ? "laboratory" : null, "aria-label": title },
    el(
      "div",
      el("h2", title),
      isApart && el("p.muted", "For flumes and chutes, not for sites in the field."),
    ),
    el("ul.tasks", tasks.map(card)),
  );
}

function card(task) {
  const evidence = [...new Set(task.models.map((model) => model.evidence))];
  return el(
    "li.panel",
    el("h3", el("a", { href: taskLink(task.name) }, task.title)),
    el("p", powers(task.summary)),
    el(
      "div.buttons",
      evidence.length ? evidence.map(evidenceBadge) : el("span.badge", "Needs your own model"),
    ),
  );
}

// Every task, with the evidence that its models rest on.

import { evidenceBadge } from "../answer/evidence.js";
import { el } from "../lib/dom.js";
import { powers } from "../lib/format.js";
import { taskLink } from "../lib/routes.js";

export function homeView(tasks) {
  return [
    el(
      "header",
      el("h1", "What do you need to know?"),
      el(
        "p.lead",
        "Each answer says how sure it is and what evidence stands behind it, and is kept on record.",
      ),
    ),
    el("ul.tasks", tasks.map(card)),
  ];
}

function card(task) {
  const evidence = [...new Set(task.models.map((model) => model.evidence))];
  return el(
    "li.panel",
    el("h2", el("a", { href: taskLink(task.name) }, task.title)),
    el("p", powers(task.summary)),
    el(
      "div.buttons",
      evidence.length ? evidence.map(evidenceBadge) : el("span.badge", "Needs your own model"),
    ),
  );
}

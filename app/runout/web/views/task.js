// A task's page: its title, and a tab for each way to ask it.

import { el, fill } from "../lib/dom.js";
import { powers } from "../lib/format.js";
import { empty } from "../lib/notices.js";
import { markCurrent, taskLink } from "../lib/routes.js";
import { caseView } from "./case.js";
import { historyView } from "./history.js";
import { layerView } from "./layer.js";
import { modelsView } from "./models.js";
import { profileView } from "./profile.js";
import { recordView } from "./record.js";
import { surveyView } from "./survey.js";
import { whatIfView } from "./what-if.js";

// A tab that `asks` keeps its form and answer while the reader looks elsewhere. The others are read afresh.
const TABS = [
  { name: "case", title: "One case", view: caseView, asks: true },
  { name: "survey", title: "Survey", view: surveyView, asks: true },
  { name: "record", title: "Seismic record", view: recordView, asks: true, needs: "waveforms" },
  { name: "profile", title: "Ground profile", view: profileView, asks: true, needs: "profile" },
  { name: "what-if", title: "What if", view: whatIfView, asks: true },
  { name: "map", title: "Map", view: layerView },
  { name: "history", title: "History", view: (task, site) => historyView([task], site) },
  { name: "models", title: "Models", view: modelsView },
];

export class TaskPage {
  constructor(task) {
    this.task = task;
    this.tabs = TABS.filter(({ needs }) => !needs || task[needs]);
    this.kept = new Map();
    const links = this.tabs.map(({ name, title }) => el("a", { href: taskLink(task.name, name) }, title));
    this.nav = el("nav.tabs", { "aria-label": "Views of this task" }, links);
    this.panel = el("div");
    const header = el("header", el("h1", task.title), el("p.lead", powers(task.summary)));
    this.node = el("div.stack", header, this.nav, this.panel);
  }

  open(name, detail) {
    const tab = this.tabs.find((tab) => tab.name === name) ?? this.tabs[0];
    markCurrent(this.nav, (href) => href === taskLink(this.task.name, tab.name));
    fill(this.panel, this.content(tab, detail));
    return this.node;
  }

  content(tab, detail) {
    if (!this.task.models.length && (tab.asks || tab.name === "models")) return withoutModel(this.task);
    if (!tab.asks) return tab.view(this.task, detail);
    if (!this.kept.has(tab)) this.kept.set(tab, tab.view(this.task));
    return this.kept.get(tab);
  }
}

function withoutModel(task) {
  return empty(
    "This task has no model yet",
    task.trainable && [
      el("p", "Train one on your own measurements, then start the server again:"),
      el("pre", `runout train ${task.name} DATA --name NAME`),
    ],
  );
}

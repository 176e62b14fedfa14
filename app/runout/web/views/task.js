// A task's page: its title, and a tab for each way to ask it.

import { el, fill } from "../lib/dom.js";
import { powers } from "../lib/format.js";
import { empty } from "../lib/notices.js";
import { currentValues, markCurrent, taskLink, ViewState, withQuery } from "../lib/routes.js";
import { caseView } from "./case.js";
import { forecastView } from "./forecast.js";
import { historyView } from "./history.js";
import { layerView } from "./layer.js";
import { modelsView } from "./models.js";
import { outcomesView } from "./outcomes.js";
import { profileView } from "./profile.js";
import { seismicView } from "./seismic.js";
import { surveyView } from "./survey.js";
import { terrainView } from "./terrain.js";
import { whatIfView } from "./what-if.js";

/**
 * `view(task, state, detail)` gives a tab's content, from its `ViewState` and the rest of its path.
 * A tab that `asks` keeps its form and answer while the reader looks elsewhere; the others are read afresh.
 * Its node gets the event "shown" when the reader comes back.
 * It is shown if the task's description has what it `needs`, and takes the values of the tab that it `follows`.
 */
const TABS = [
  { name: "case", title: "One case", view: caseView, asks: true },
  { name: "survey", title: "Survey", view: surveyView, asks: true },
  { name: "record", title: "Seismic record", view: seismicView, asks: true, needs: "waveforms" },
  { name: "profile", title: "Ground profile", view: profileView, asks: true, needs: "profile" },
  { name: "terrain", title: "Terrain", view: terrainView, asks: true, needs: "terrain" },
  { name: "what-if", title: "What if", view: whatIfView, asks: true, follows: "case" },
  { name: "forecast", title: "Forecast", view: forecastView, asks: true },
  { name: "outcomes", title: "Outcomes", view: outcomesView, asks: true, needs: "measured" },
  { name: "map", title: "Map", view: layerView },
  { name: "history", title: "History", view: (task, state) => historyView([task], state) },
  { name: "models", title: "Models", view: modelsView },
];

export class TaskPage {
  constructor(task) {
    this.task = task;
    this.tabs = TABS.filter(({ needs }) => !needs || (task[needs]?.length ?? task[needs]));
    this.kept = new Map();
    this.links = new Map(this.tabs.map((tab) => [tab, el("a", { href: this.pathOf(tab) }, tab.title)]));
    this.nav = el("nav.tabs", { "aria-label": "Views of this task" }, [...this.links.values()]);
    this.panel = el("div");
    const header = el("header", el("h1", task.title), el("p.lead", powers(task.summary)));
    this.node = el("div.stack", header, this.nav, this.panel);
  }

  pathOf = (tab) => taskLink(this.task.name, tab.name);

  open(name, detail) {
    const tab = this.tabs.find((tab) => tab.name === name) ?? this.tabs[0];
    history.replaceState(
      null,
      "",
      withQuery(detail ? location.hash.split("?")[0] : this.pathOf(tab), currentValues()),
    );
    markCurrent(this.nav, (href) => href === this.pathOf(tab));
    fill(this.panel, this.content(tab, detail));
    return this.node;
  }

  content(tab, detail) {
    if (!this.task.models.length && (tab.asks || tab.name === "models")) return withoutModel(this.task);
    const values = currentValues();
    if (!tab.asks) return tab.view(this.task, new ViewState(values), detail);
    const kept = this.kept.get(tab);
    if (kept && ["", queryOf(kept.state.values)].includes(queryOf(values))) {
      history.replaceState(null, "", withQuery(this.pathOf(tab), kept.state.values));
      kept.node.dispatchEvent(new Event("shown"));
      return kept.node;
    }
    const state = new ViewState(values, (changed) => this.relink(tab, changed));
    this.kept.set(tab, { state, node: tab.view(this.task, state) });
    this.relink(tab, values);
    return this.kept.get(tab).node;
  }

  relink(tab, values) {
    for (const [other, link] of this.links) {
      if (other === tab || other.follows === tab.name) link.href = withQuery(this.pathOf(other), values);
    }
  }
}

const queryOf = (values) => withQuery("", values);

function withoutModel(task) {
  const advice =
    "Whoever runs this server can train one on your own measurements: see Training in the manual.";
  return empty("This task has no model yet", task.trainable && el("p", advice));
}

// Starts the console, and shows the view that the address names. All it knows of tasks comes from /v1/tasks.

import { json } from "./lib/api.js";
import { el, fill } from "./lib/dom.js";
import { learnTitles } from "./lib/names.js";
import { empty, failure } from "./lib/notices.js";
import { currentRoute, markCurrent, taskLink, ViewState } from "./lib/routes.js";
import { historyView } from "./views/history.js";
import { homeView, taskGroups } from "./views/home.js";
import { keyView } from "./views/key.js";
import { requestView } from "./views/request.js";
import { TaskPage } from "./views/task.js";

const main = document.querySelector("main");
const [sections, sidebar] = ["sections", "tasks"].map((id) => document.getElementById(id));
let [tasks, pages, refusal] = [[], new Map(), null];
// Where the reader was before the page for the key.
let lastAddress = "#/";

async function start() {
  try {
    [tasks, refusal] = [await json("v1/tasks"), null];
  } catch (error) {
    [tasks, refusal] = [[], error];
  }
  learnTitles(tasks);
  // A page outlives a change of key, and with it the form, its files and its answer.
  pages = new Map([...tasks.map((task) => [task.name, new TaskPage(task)]), ...pages]);
  const links = (some) => some.map((task) => el("a", { href: taskLink(task.name) }, task.title));
  fill(
    sidebar,
    taskGroups(tasks).map(([title, some]) => [el("p", title), links(some)]),
  );
  show();
}

/** The server's models change while it runs. Open forms keep what was typed, and gain the new choices. */
async function followModels() {
  if (refusal) return;
  for (const fresh of await json("v1/tasks").catch(() => [])) {
    const page = pages.get(fresh.name);
    if (!page || JSON.stringify(page.task.models) === JSON.stringify(fresh.models)) continue;
    for (const task of [page.task, ...tasks.filter(({ name }) => name === fresh.name)]) {
      task.models = fresh.models;
    }
    dispatchEvent(new Event("models"));
    if (main.contains(page.node)) show();
  }
}

function keyChanged() {
  if (currentRoute()[0] === "key") history.replaceState(null, "", lastAddress);
  start().then(() => main.focus());
}

function view([section, name, ...rest]) {
  const demanded = refusal?.status === 401;
  if (demanded || section === "key") return keyView(keyChanged, { demanded });
  if (refusal) return failure(refusal, "The tasks could not be loaded");
  if (!section) return homeView(tasks);
  if (section === "tasks" && pages.has(name)) return pages.get(name).open(...rest);
  if (section === "history" && name) return requestView(tasks, name, new ViewState());
  if (section === "history") {
    const lead = el("p.lead", "Every question that this server was asked, newest first.");
    return [el("header", el("h1", "History"), lead), historyView(tasks, new ViewState())];
  }
  return empty("There is no such page", el("p", el("a", { href: "#/" }, "See the tasks")));
}

function show() {
  const route = currentRoute();
  const content = view(route);
  if (content !== main.firstChild) fill(main, content);
  markCurrent(sections, (href) => href === `#/${route[0] === "tasks" ? "" : (route[0] ?? "")}`);
  markCurrent(sidebar, (href) => route[0] === "tasks" && href === taskLink(route[1]));
  document.title = route.length
    ? `${main.querySelector("h1, h2")?.textContent ?? "Console"} · Runout`
    : "Runout";
}

addEventListener("hashchange", ({ oldURL }) => {
  if (currentRoute()[0] === "key") lastAddress = new URL(oldURL).hash || "#/";
  show();
  // From one tab of a task to the next, the focus stays on the tabs.
  if (main.contains(document.activeElement) && document.activeElement !== main) return;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
for (const type of ["hashchange", "focus"]) addEventListener(type, followModels);
// A file that misses its drop zone would take the browser away from the page, and from its answers.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (event.dataTransfer.types.includes("Files") && event.target.type !== "file") event.preventDefault();
  });
}
// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  for (const details of main.querySelectorAll(".sheet details")) details.open = true;
});
document.getElementById("skip").addEventListener("click", () => main.focus());
start();

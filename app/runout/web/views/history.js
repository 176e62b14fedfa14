// The record, filtered and paged, and one site's results over time.

import { isIncomplete, mainOutput, verdictOf } from "../answer/verdict.js";
import { siteChart } from "../charts/site.js";
import { Field, grid, keepInAddress, valuesOf } from "../form/field.js";
import { scenarioChoice } from "../form/options.js";
import { retireSite } from "../form/withdraw.js";
import { download, nextCursor, request } from "../lib/api.js";
import { announce, el, fill } from "../lib/dom.js";
import { count, exact, time } from "../lib/format.js";
import { boundsText, capital, label, valueWithUnit } from "../lib/names.js";
import { action, empty, eventually } from "../lib/notices.js";
import { requestLink } from "../lib/routes.js";
import { rowClass, scrolling, siteHistory, standing } from "../table/columns.js";

const PAGE = 50;
const MOST_IN_A_FILE = 1000;
const KINDS = {
  predict: "One case",
  batch: "Survey",
  waveforms: "Seismic record",
  profile: "Ground profile",
  uncertainty: "What if",
  observations: "Outcomes",
};

export const kindName = (kind) => KINDS[kind] ?? capital(kind);

/** The history of these tasks, which are all of them or one. */
export const historyView = (tasks, state) => eventually(() => filtered(tasks, state));

async function filtered(tasks, state) {
  const only = tasks.length === 1 ? tasks[0] : null;
  const filters = [
    only
      ? { name: "model", choices: only.models.map(({ name }) => [name, name]), blank: "Any" }
      : { name: "task", choices: tasks.map(({ name, title }) => [name, title]), blank: "Any" },
    { name: "site_id", title: "Site" },
    {
      name: "status",
      choices: [
        ["200", "Answered"],
        ["refused", "Refused"],
      ],
      blank: "Any",
    },
    { name: "since", title: "From", type: "date" },
    { name: "until", title: "To", type: "date" },
  ].map((filter) => new Field(filter));
  filters.splice(2, 0, await scenarioChoice(only, "Any", state.values.scenario));
  const results = el("div");

  function search(event) {
    event?.preventDefault();
    const { since, until, ...chosen } = valuesOf(filters);
    // The table shows local times, so these are local days.
    const period = { since: moment(since, "00:00:00"), until: moment(until, "23:59:59.999") };
    fill(
      results,
      eventually(() => listing(tasks, { task: only?.name, ...chosen, ...period }, search)),
    );
  }

  const form = el(
    "form.panel.filters",
    { onsubmit: search, "aria-label": "Filters" },
    grid(filters),
    el("button", "Search"),
  );
  keepInAddress(form, filters, state);
  search();
  return [form, results];
}

const moment = (day, clock) => day && new Date(`${day}T${clock}`).getTime();

async function listing(tasks, query, again) {
  const taskOf = (name) => tasks.find((task) => task.name === name);
  const [body, chart, rows] = [el("tbody"), el("div"), []];
  const older = action("Show older", async () => {
    const first = rows.length;
    await readPage();
    body.children[first]?.querySelector("a").focus();
  });
  let cursor;

  async function readPage() {
    const response = await request("v1/requests", { ...query, limit: PAGE, cursor });
    const page = await response.json();
    cursor = nextCursor(response);
    older.hidden = !cursor;
    rows.push(...page);
    body.append(...page.map((row) => line(taskOf(row.task), row, query)));
    fill(chart, query.site_id && query.task && siteChart(taskOf(query.task), query.site_id, rows));
    chart.hidden = !chart.firstChild;
    announce(`${count(rows.length, "record")} listed.`);
  }

  // A long search may give an empty page before it finds a match.
  do await readPage();
  while (!rows.length && cursor);
  if (!rows.length) return empty("Nothing on record", el("p", "No request matches these filters."));
  const titles = [
    "Time",
    !query.task && "Task",
    "Asked as",
    "Site",
    hasResults(query) && "Result",
    "Status",
    "Model",
  ];
  const save = () =>
    download("history.csv", "v1/requests", { ...query, limit: MOST_IN_A_FILE, format: "csv" });
  return [
    chart,
    el(
      "div.panel.stack",
      scrolling(
        "Requests",
        el(
          "thead",
          el(
            "tr",
            titles.map((title) => title && el("th", { scope: "col" }, title)),
          ),
        ),
        body,
      ),
      el(
        "div.heading",
        older,
        query.site_id && retireSite(query.site_id, taskOf(query.task), again),
        action(cursor ? `Download the newest ${exact(MOST_IN_A_FILE)} as CSV` : "Download as CSV", save),
      ),
    ),
  ];
}

// The API gives outputs only once a task or a site is chosen.
const hasResults = (query) => Boolean(query.task || query.site_id);

function line(task, row, query) {
  const size =
    row.rows > 1 &&
    `${count(row.rows, "row")}${row.failed_rows ? `, ${exact(row.failed_rows)} refused` : ""}`;
  return el(
    "tr",
    { class: rowClass(row) },
    el("td", el("a", { href: requestLink(row.id) }, time(row.received_at))),
    !query.task && el("td", task?.title ?? row.task),
    el(
      "td",
      kindName(row.kind),
      row.file_name && el("p.hint.file", row.file_name),
      size && el("p.hint", size),
      row.valid_at && el("p.hint", `For ${time(row.valid_at)}`),
      row.scenario && el("p.hint", `What-if: ${row.scenario}`),
    ),
    el("td.text", row.site_id && (task ? siteHistory(task, row.site_id) : row.site_id)),
    hasResults(query) && el("td", task && result(task, row)),
    el("td.brief", standing(task, row)),
    el(
      "td",
      row.model,
      row.evidence === "simulated" && el("p", el("span.badge.simulated", "Simulated data")),
    ),
  );
}

function result(task, row) {
  const [verdict, output] = [verdictOf(task), mainOutput(task, [row])];
  if (row[output.name] == null) return null;
  const bounds = boundsText(task, output, row);
  return [
    row[verdict?.name] &&
      el(
        "p",
        el("span.muted", `${label(verdict)} `),
        el("strong.said", valueWithUnit(task, verdict, row[verdict.name])),
        isIncomplete(row) && " at most (incomplete)",
      ),
    el("span.muted", `${label(output)} `),
    el("strong.said", valueWithUnit(task, output, row[output.name])),
    bounds && el("p.hint", bounds),
  ];
}

// Outcomes: what happened in, typed or as a file; observed against predicted, and each model's skill, out.

import { measuredField, skillPicture } from "../answer/skill.js";
import { FileField, partsOf } from "../form/drop.js";
import { Field, folded, grid, valuesOf } from "../form/field.js";
import { fieldsOf, isLong } from "../form/inputs.js";
import { OWN_ZONE, readingFields, timedReading } from "../form/options.js";
import { withdrawOutcome, withdrawRequest } from "../form/withdraw.js";
import { workbench } from "../form/workbench.js";
import { download, json, nextCursor, request, upload } from "../lib/api.js";
import { button, el, fill } from "../lib/dom.js";
import { count, exact, time } from "../lib/format.js";
import { boundsText, capital, declared, label, labelWithUnit, prose, valueText } from "../lib/names.js";
import { action, empty, eventually, notice } from "../lib/notices.js";
import { requestLink } from "../lib/routes.js";
import { scrolling, siteHistory } from "../table/columns.js";
import { downloads, howRead, notesOn } from "../table/results.js";

const PAGE = 50;
const [PER_REQUEST, MOST_LOADED] = [10_000, 100_000];
const WAYS = [
  ["typed", "Type one"],
  ["file", "Send a file"],
];
const FATES = {
  recorded: "recorded",
  repeated: "already on record",
  unmeasured: "without a measurement",
  refused: "refused",
};

export function outcomesView(task, state) {
  const way = new Field({ name: "way", title: "How to enter them", choices: WAYS, blank: "" });
  const [typed, sent] = [typedOutcome(task), outcomesFile(task)];
  function showWay() {
    for (const { node } of [typed, sent])
      node.hidden = node.disabled = (node === sent.node) !== (way.value === "file");
  }
  way.control.addEventListener("change", showWay);
  showWay();
  const results = el("div");
  const look = () =>
    fill(
      results,
      eventually(() => comparison(task)),
    );
  const hasEvents = task.measured.some(({ probability }) => probability);
  const advice = hasEvents
    ? " Report the times when nothing happened too, or false alarms cannot be counted."
    : "";
  const node = workbench({
    task,
    state,
    fields: [way, ...typed.fields, ...sent.fields],
    content: [
      el(
        "div",
        el("h2", "What happened"),
        el("p.muted", `Each outcome is compared with what was predicted for its site and time.${advice}`),
      ),
      grid([way]),
      typed.node,
      sent.node,
    ],
    verb: "Record",
    stacked: true,
    async ask(job) {
      const id = await (way.value === "file" ? sent : typed).send(`v1/observations/${task.name}`, job);
      look();
      return outcomeResults(task, await json(`v1/requests/${id}`));
    },
  });
  addEventListener("withdrawn", () => node.isConnected && look());
  return el("div.stack", { onshown: look }, node, look());
}

function typedOutcome(task) {
  const site = new Field({
    name: "site_id",
    title: "Site",
    required: true,
    meaning: "As it was named when it was predicted.",
  });
  const day = new Field({ name: "observed_at", title: "Day", type: "date", required: true });
  const clock = new Field({ name: "time", type: "time", meaning: "In your own time, if you know it." });
  const measured = task.measured.map((column) => {
    const { name, unit, labels } = measuredField(task, column);
    const title = `${label({ name, unit })}, as observed`;
    return new Field({ name, unit, labels, title, minimum: -Infinity, maximum: Infinity });
  });
  const [first] = measured;
  const check = first.check.bind(first);
  first.check = () => (measured.some(({ text }) => text) ? check() : "Give what was observed.");
  const others = task.inputs.filter(({ name }) => !measured.some((field) => field.name === name));
  const inputs = isLong(others) ? [] : fieldsOf(task, others, { required: false });
  return {
    fields: [site, day, clock, ...measured, ...inputs],
    node: el(
      "fieldset.plain.stack",
      grid([site, day, clock, ...measured]),
      inputs.length > 0 && folded("Inputs that you measured too", grid(inputs)),
    ),
    async send(path, job) {
      const row = {
        ...valuesOf([site, ...measured, ...inputs]),
        observed_at: `${day.text} ${clock.text}`.trim(),
      };
      return (await request(path, { timezone: OWN_ZONE }, [row], job)).headers.get("X-Request-Id");
    },
  };
}

function outcomesFile(task) {
  const measured = task.measured.map((column) => measuredField(task, column));
  const file = new FileField({
    name: "file",
    title: "Outcomes file",
    required: true,
    meaning: `CSV, Excel or a GIS file, with columns of the site, the time (“observed at”) and ${measured.map(labelWithUnit).join(" or ")}.`,
  });
  const reading = timedReading([
    { name: "site_id", title: "Site" },
    { name: "observed_at", title: "the time" },
    ...measured,
  ]);
  const [crs] = readingFields("crs");
  reading.node.querySelector(".fields").append(crs.node);
  return {
    fields: [file, ...reading.fields, crs],
    node: el("fieldset.plain.stack", file.node, grid([reading.zone]), reading.node),
    send: async (path, job) =>
      (await upload(path, { ...reading.query(), crs: crs.value }, partsOf([file]), { ...job, idOnly: true }))
        .id,
  };
}

/** What became of each row of one upload. On its calculation sheet, which has a `state`, all are listed. */
export async function outcomeResults(task, record, state) {
  const rows = await json(`v1/requests/${record.id}/result`, { format: "json" });
  const fates = Object.entries(FATES)
    .map(([status, text]) => [rows.filter((row) => row.status === status).length, text])
    .filter(([some]) => some);
  const sentence = `${fates.map(([some, text], at) => `${at ? exact(some) : count(some, "outcome")} ${text}`).join(", ")}.`;
  const unpaired = rows.filter(({ paired }) => paired === false).length;
  const listed = state ? rows : rows.filter((row) => row.status !== "recorded" || row.warnings);
  const fate = {
    title: "Status",
    cell: ({ status, error }) => el(error ? "span.tag.error" : "span", capital(FATES[status])),
  };
  return el(
    "article.panel.stack",
    { "data-summary": sentence },
    el("div.heading", el("p.sentence", sentence), downloads(record, false)),
    unpaired > 0 && unpairedNotice(unpaired),
    notesOn(task, record),
    listed.length > 0 &&
      outcomesTable(task, listed, [{ title: "Row", cell: ({ row }) => String(row) }, fate]),
    howRead(task, record.answer),
    !state &&
      el(
        "p.muted.small",
        el("a.recorded", { href: requestLink(record.id) }, "Open its calculation sheet"),
        " ",
        withdrawRequest(record, "quiet"),
      ),
  );
}

const unpairedNotice = (some) =>
  notice(
    "caution",
    `No prediction to compare with for ${count(some, "outcome")}`,
    el("p", "They are kept, but no model is scored on them. Each row says why."),
  );

async function comparison(task) {
  const [scores, { rows, whole }] = await Promise.all([
    request(`v1/tasks/${task.name}/skill`),
    observations(task),
  ]);
  if (!rows.length)
    return empty(
      "No outcomes yet",
      el("p", "Once you record some, each model’s skill at your sites is shown here."),
    );
  const unpaired = Number(scores.headers.get("X-Unpaired"));
  const saveSkill = () =>
    download(`${task.name}-skill.csv`, `v1/tasks/${task.name}/skill`, { format: "csv" });
  const saveRows = () =>
    download(`${task.name}-outcomes.csv`, `v1/observations/${task.name}`, {
      format: "csv",
      limit: PER_REQUEST,
    });
  const withdraw = { title: "Withdraw", cell: (row) => withdrawOutcome(task, row) };
  return [
    (await scores.json()).map((skill) => skillPicture(task, skill, rows)),
    el(
      "section.outcomes.panel.stack",
      el(
        "div.heading",
        el(
          "h2",
          whole
            ? `${count(rows.length, "outcome")}, the last sent first`
            : `The first ${count(rows.length, "outcome")}`,
        ),
        el(
          "div.buttons",
          action("Download the skill", saveSkill),
          action(
            rows.length > PER_REQUEST ? `Download the first ${exact(PER_REQUEST)}` : "Download the outcomes",
            saveRows,
          ),
        ),
      ),
      unpaired > 0 && unpairedNotice(unpaired),
      outcomesTable(task, rows.toReversed(), [], [withdraw]),
    ),
  ];
}

async function observations(task) {
  const rows = [];
  let cursor;
  do {
    const response = await request(`v1/observations/${task.name}`, { limit: PER_REQUEST, cursor });
    rows.push(...(await response.json()));
    cursor = nextCursor(response);
  } while (cursor && rows.length < MOST_LOADED);
  return { rows, whole: !cursor };
}

function outcomesTable(task, rows, leading, trailing = []) {
  const given = task.measured.filter(({ name }) => rows.some((row) => row[name] != null));
  const columns = [
    ...leading,
    { title: "Site", kind: "text", cell: ({ site_id }) => siteHistory(task, site_id ?? "") },
    { title: "When", cell: ({ observed_at }) => observed_at && time(observed_at) },
    ...given.flatMap((column) => pairColumns(task, column)),
    { title: "Compared with", cell: (row) => comparedWith(task, row) },
    ...trailing,
  ];
  const body = el("tbody");
  const more = button("Show more", extend);
  function extend() {
    const next = rows.slice(body.children.length, body.children.length + PAGE);
    const line = (row) =>
      el(
        "tr",
        { class: row.error ? "refused" : null },
        columns.map(({ kind, cell }) => el("td", { class: kind }, cell(row))),
      );
    body.append(...next.map(line));
    more.hidden = body.children.length === rows.length;
  }
  extend();
  const titles = columns.map(({ title, kind }) => el("th", { scope: "col", class: kind }, title));
  return [scrolling("Outcomes", el("thead", el("tr", titles)), body), el("div.buttons", more)];
}

function pairColumns(task, column) {
  const [field, output, chance] = [
    measuredField(task, column),
    declared(task, column.output),
    declared(task, column.probability),
  ];
  const kind = field.labels ? null : "numeric";
  const observed = ({ [field.name]: value }) =>
    value != null && (field.labels ? label({ name: value }) : exact(value));
  function predicted(row) {
    const name = `predicted_${output.name}`;
    const detail = chance
      ? row.paired && valueText(task, chance, row[`predicted_${chance.name}`])
      : boundsText(task, { ...output, name }, row);
    return [valueText(task, output, row[name]), detail && el("p.hint", detail)];
  }
  return [
    { title: labelWithUnit(field), kind, cell: observed },
    { title: chance ? label(output) : "Predicted", kind, cell: predicted },
  ];
}

function comparedWith(
  task,
  { answer_id, answered_at, valid_at, hindcast, model, in_range, error, warnings },
) {
  const which = valid_at
    ? `${hindcast ? "Hindcast" : "Forecast"} for ${time(valid_at)}`
    : answered_at && `Answer of ${time(answered_at)}`;
  return [
    answer_id && [
      el("a", { href: requestLink(answer_id) }, which),
      el("p.hint", model, in_range === false && ", out of range"),
    ],
    (error || warnings) && el("p.hint.remark", prose(task, error ?? warnings)),
  ];
}

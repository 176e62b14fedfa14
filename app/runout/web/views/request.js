// One record: what was asked, and its answer drawn again.

import { answerPicture } from "../answer/answer.js";
import { spreadPicture } from "../answer/spread.js";
import { download, json } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { exact, number, time, withUnit } from "../lib/format.js";
import { declared, label } from "../lib/names.js";
import { action, eventually, notice } from "../lib/notices.js";
import { taskLink } from "../lib/routes.js";
import { tableResults } from "../table/results.js";
import { Rows } from "../table/rows.js";
import { kindName } from "./history.js";
import { profilePicture } from "./profile.js";
import { eventResults } from "./record.js";

const PICTURES = { predict: answerPicture, profile: profilePicture, uncertainty: spreadPicture };
const TABLES = { batch: surveyResults, waveforms: eventResults };
const LONGEST_FACT = 200;

export function requestView(tasks, id) {
  return [el("h1", "Recorded request"), eventually(() => recorded(tasks, id))];
}

async function recorded(tasks, id) {
  const record = await json(`v1/requests/${encodeURIComponent(id)}`);
  const task = tasks.find(({ name }) => name === record.task);
  const table = task && record.status === 200 && TABLES[record.kind];
  const save = () => download(`${record.id}.json`, `v1/requests/${record.id}`);
  const asked = el(
    "section.panel.stack.asked",
    el("div.heading", el("h2", "What was asked"), action("Download the record", save, { class: "quiet" })),
    facts([
      ["Time", time(record.received_at)],
      ["Task", task ? el("a", { href: taskLink(task.name) }, task.title) : record.task],
      ["Asked as", kindName(record.kind)],
      ["Key", record.key_name],
      ["Answered in", `${number(record.duration_ms, 2)} ms`],
      ...described(task, record.inputs?.constructor === Object ? record.inputs : { body: record.inputs }),
      ...described(task, record.options),
    ]),
  );
  return el(
    "div.workbench",
    { class: table ? "stacked" : null },
    asked,
    await (table || answer)(task, record),
  );
}

function answer(task, record) {
  if (record.status !== 200)
    return notice("error", `Refused (${record.status})`, el("p", record.answer.detail));
  return (
    (task && PICTURES[record.kind]?.(task, record.answer)) ??
    el("pre", JSON.stringify(record.answer, null, 2))
  );
}

async function surveyResults(task, record) {
  return tableResults(task, record, await Rows.ofTable(`v1/requests/${record.id}/result`));
}

function described(task, values) {
  return Object.entries(values).map(([name, value]) => {
    const field = (task && declared(task, name)) ?? { name };
    if (typeof value === "number") return [label(field), withUnit(exact(value), field.unit)];
    const text = value == null || typeof value === "string" ? value : JSON.stringify(value);
    return [label(field), text?.length > LONGEST_FACT ? `${text.slice(0, LONGEST_FACT)}…` : text];
  });
}

const facts = (pairs) =>
  el(
    "dl.facts",
    pairs.map(([name, value]) => value != null && el("div", el("dt", name), el("dd", value))),
  );

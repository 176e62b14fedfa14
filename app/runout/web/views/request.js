// One record as a calculation sheet: what was asked, its answer drawn again, and the model's sources.

import { answerPicture } from "../answer/answer.js";
import { servedModel } from "../answer/evidence.js";
import { spreadPicture } from "../answer/spread.js";
import { withdrawRequest } from "../form/withdraw.js";
import { download, json } from "../lib/api.js";
import { button, el, fill } from "../lib/dom.js";
import { count, exact, percent, time, withUnit } from "../lib/format.js";
import { declared, isChance, label, prose, words } from "../lib/names.js";
import { action, eventually, notice, withdrawnNotice } from "../lib/notices.js";
import { siteLink, taskLink, withQuery } from "../lib/routes.js";
import { forecastResults } from "./forecast.js";
import { kindName } from "./history.js";
import { citations } from "./models.js";
import { outcomeResults } from "./outcomes.js";
import { along, pointsText, profilePicture } from "./profile.js";
import { eventResults } from "./seismic.js";
import { surveyResults } from "./survey.js";
import { onTerrain, terrainResults } from "./terrain.js";

// Each kind of record has a `picture` or a `table`, and may open again in a `tab`.
const KINDS = {
  predict: { picture: answerPicture, tab: "case" },
  profile: { picture: profilePicture, tab: "profile", asks: along },
  uncertainty: { picture: spreadPicture, tab: "what-if" },
  batch: { table: surveyResults },
  waveforms: { table: eventResults },
  terrain: { table: terrainResults, asks: onTerrain },
  forecast: { table: forecastResults },
  observations: { table: outcomeResults },
  retirement: {
    picture: () =>
      notice("note", null, el("p", "The site was taken off this task’s map, and out of its forecasts.")),
  },
};
// The sheet says these in its own way, or they only shaped the reply.
const NOT_INPUTS = new Set(
  "site_id scenario model level format explain curve preview columns points files windows file_name content_type bytes sha256".split(
    " ",
  ),
);
const LONGEST_FACT = 200;

export function requestView(tasks, id, state) {
  const place = el("div");
  const show = () =>
    fill(
      place,
      eventually(() => sheet(tasks, id, state, show)),
    );
  return [el("h1", "Calculation sheet"), show()];
}

async function sheet(tasks, id, state, again) {
  const record = await json(`v1/requests/${encodeURIComponent(id)}`);
  const task = tasks.find(({ name }) => name === record.task);
  const kind = (task && KINDS[record.kind]) ?? {};
  const asked = { ...record.options, ...(record.inputs?.constructor === Object && record.inputs) };
  const inputs = described(kind.asks?.(task) ?? task, asked);
  const examples = kind.tab ? likeTheExample(kind.tab === "profile" ? task.profile : task, asked) : {};
  const save = () => download(`${record.id}.json`, `v1/requests/${record.id}`);
  return el(
    "div.sheet.stack",
    { class: kind.table ? "wide" : null },
    el(
      "div.buttons.unprinted",
      button("Print", () => print()),
      kind.tab &&
        el("a.button", { href: formLink(task, kind.tab, record, asked, examples) }, "Open in the form"),
      action("Download the record", save),
      withdrawRequest(record, null, again),
    ),
    record.withdrawn_at && withdrawnNotice(record),
    el("section.panel.stack", el("h2", task?.title ?? record.task), facts(provenance(task, record, asked))),
    exampleNotice(described(kind.asks?.(task) ?? task, examples)),
    inputs.length > 0 && el("section.panel.stack", el("h2", "Inputs"), facts(inputs)),
    record.kind === "profile" && record.status === 200 && task && ground(task, record.answer.points),
    await answer(task, kind, record, asked, state),
    task && servedModel(task, record) && (await sources(task, record.model)),
  );
}

function answer(task, { picture, table }, record, asked, state) {
  if (record.status !== 200) return notice("error", "Refused", el("p", prose(task, record.answer.detail)));
  if (table) return table(task, record, state);
  return picture?.(task, record.answer, asked) ?? el("pre", JSON.stringify(record.answer, null, 2));
}

function provenance(task, record, asked) {
  const { site_id, scenario, model, model_version } = record;
  const files = asked.files ?? (asked.bytes ? [asked] : []);
  return [
    ["Site", site_id && (task ? el("a", { href: siteLink(task.name, site_id) }, site_id) : site_id)],
    ["Asked as", kindName(record.kind)],
    ["Scenario", scenario],
    ["Time", time(record.received_at, { withZone: true })],
    ["Asked by", record.key_name],
    ["Model", model && `${model}, version ${model_version}`],
    ["Intervals", record.answer?.level && percent(record.answer.level)],
    ["Runout", `Version ${record.release}`],
    ["Record", record.id],
    ...files.map((file) => ["File", [file.file_name ?? "Unnamed", el("p.hint", `SHA-256 ${file.sha256}`)]]),
  ];
}

/**
 * The record does not know which values were typed, so these are the ones that equal the example's.
 * Choices alone are no sign of it, since they have few values.
 */
function likeTheExample({ example }, asked) {
  const same = Object.entries(example).filter(([name, value]) => asked[name] === value);
  return same.some(([, value]) => typeof value === "number") ? Object.fromEntries(same) : {};
}

function exampleNotice(inputs) {
  const listed = el("p", `${inputs.map((pair) => pair.join(" ")).join("; ")}.`);
  return inputs.length > 0 && notice("caution", "These values equal the example’s: check them", listed);
}

function described(task, asked) {
  const given = Object.entries(asked).filter(([name, value]) => !NOT_INPUTS.has(name) && value != null);
  return given.map(([name, value]) => {
    const field = declared(task, name) ?? { name };
    const named = name === "output" && declared(task, value);
    const text = named ? label(named) : field.labels ? words(asText(value, exact)) : asText(value, exact);
    return [
      label(field),
      withUnit(text.length > LONGEST_FACT ? `${text.slice(0, LONGEST_FACT)}…` : text, field.unit),
    ];
  });
}

/** A value or a range as a form takes it. Any other distribution is spelt out, and the form will refuse it. */
function asText(value, print = String) {
  if (Array.isArray(value)) return value.join(", ");
  if (typeof value !== "object") return typeof value === "number" ? print(value) : String(value);
  if (Object.keys(value).sort().join() === "max,min") return `${print(value.min)} to ${print(value.max)}`;
  return Object.entries(value)
    .map(([name, part]) => `${name} ${JSON.stringify(part)}`)
    .join(", ");
}

const placesOf = (task, points) => points.map((point) => task.profile.place.map(({ name }) => point[name]));

function formLink(task, tab, record, asked, examples) {
  const { points = record.answer.points, ...others } = asked;
  const given = Object.entries(others).filter(([, value]) => value != null);
  const values = Object.fromEntries(given.map(([name, value]) => [name, asText(value)]));
  if (declared(task, record.answer.output) && values.threshold) {
    values.output = record.answer.output;
    if (isChance(declared(task, values.output)))
      values.threshold = Number((100 * values.threshold).toPrecision(12));
  }
  if (Array.isArray(points) && task.profile) values.points = pointsText(placesOf(task, points));
  values.example = Object.keys(examples).join();
  return withQuery(taskLink(task.name, tab), { ...values, model: record.model ?? values.model });
}

function ground(task, points) {
  const listed = placesOf(task, points.slice(0, LONGEST_FACT)).map((place) => `(${place.join(", ")})`);
  const cut = points.length > listed.length && " … The record’s download has them all.";
  return el(
    "section.panel.stack",
    el("h2", `Ground: ${count(points.length, "point")} of distance and elevation, in metres`),
    el("p.small", listed.join(" "), cut),
  );
}

async function sources(task, model) {
  const cards = await Promise.all(
    [task.delegate, task.name].filter(Boolean).map((name) => citations(name, model)),
  );
  const cited = cards.flat().map((passage) => el("li", prose(task, passage)));
  return el(
    "section.panel.stack.sources",
    el("h2", "Sources, as the model’s card cites them"),
    cited.length ? el("ul", cited) : el("p", "Its card cites no publication."),
  );
}

const facts = (pairs) =>
  el(
    "dl.facts",
    pairs.map(([name, value]) => value != null && el("div", el("dt", name), el("dd", value))),
  );

// Where each input, and each number derived from them, lies in the range that the model knows.

import { folded } from "../form/field.js";
import { el } from "../lib/dom.js";
import { number, withUnit } from "../lib/format.js";
import { declared, label } from "../lib/names.js";
import { along } from "../lib/scale.js";

const MOST_SHOWN = 20;
// The share of a track on either side of its range, for values that lie outside. ranges.css draws the same.
const MARGIN = 0.18;

export function rangesSection(task, checked) {
  const ranges = narrowest(checked);
  if (!ranges.length) return null;
  const list = (some) =>
    el(
      "ul.ranges",
      some.map((range) => row(task, range)),
    );
  const outside = ranges.filter((range) => !range.inside);
  return el(
    "section",
    el("h3", "Where the inputs lie in the model’s range"),
    ranges.length <= MOST_SHOWN
      ? list(ranges)
      : [
          el("p", `${ranges.length - outside.length} of ${ranges.length} lie inside.`),
          list(outside.slice(0, MOST_SHOWN)),
          folded(`All ${ranges.length} ranges`, list(ranges)),
        ],
  );
}

const sourcesOf = ({ explanation }, name) =>
  explanation?.ranges.find((range) => range.name === name && range.inputs?.length)?.inputs ?? [];

/** Names the inputs behind a derived number that is out of range. */
export function sourcesText(task, answer, name) {
  const labels = sourcesOf(answer, name).map((source) => label(declared(task, source) ?? { name: source }));
  return labels.length > 0 && ` It comes from: ${labels.join(", ").toLowerCase()}.`;
}

/** Why an input is in doubt, by its name: it is out of range, or a number derived from it is. */
export function flaggedInputs(answer) {
  const names = answer.warnings.filter(({ code }) => code === "out_of_range").map(({ field }) => field);
  const through = (name) => `Part of the ${label({ name }).toLowerCase()}, which is out of range.`;
  return new Map([
    ...names.flatMap((name) => sourcesOf(answer, name).map((source) => [source, through(name)])),
    ...names.map((name) => [name, "Out of range."]),
  ]);
}

/** Several parts of a model may check one number. It is inside only where all of them have evidence. */
function narrowest(checked) {
  const byName = new Map();
  for (const range of checked) {
    const { low = -Infinity, high = Infinity, inside = true } = byName.get(range.name) ?? {};
    byName.set(range.name, {
      ...range,
      low: Math.max(low, range.low ?? -Infinity),
      high: Math.min(high, range.high ?? Infinity),
      inside: inside && range.inside,
    });
  }
  return [...byName.values()];
}

function row(task, range) {
  const { name, value, low, high, inside } = range;
  const own = declared(task, name);
  // A derived number declares no unit, but its name ends in one.
  const field = own ?? { name, unit: /_(deg|m|s)$/.exec(name.replace(/_m_s$/, ""))?.[1] };
  const end = (limit) => (Number.isFinite(limit) ? number(limit) : "any");
  return el(
    "li",
    { class: inside ? null : "beyond", "data-range": name },
    el("span", label(field), !own && el("span.muted", " (derived)")),
    el("span.own", withUnit(number(value, inside ? 3 : 4), field.unit)),
    el(
      "span.track",
      { role: "img", "aria-label": `The range is ${end(low)} to ${end(high)}.` },
      el("span.end.low", end(low)),
      el("span.end.high", end(high)),
      el("span.point", { style: { left: along(place(range)) } }),
    ),
    el("span.side", inside ? "Inside" : value < low ? "▼ Below" : "▲ Above"),
  );
}

function place({ value, low, high, log, inside }) {
  const [at, from, to] = [value, low, high].map((amount) => (log && low > 0 ? Math.log(amount) : amount));
  const share = (at - from) / (to - from);
  if (inside) return Number.isFinite(to - from) && to > from ? MARGIN + share * (1 - 2 * MARGIN) : 0.5;
  // Even a near miss is drawn clear of the range.
  const beyond = MARGIN * Math.min(0.9, 0.25 + (Math.max(-share, share - 1) || 0));
  return value < low ? MARGIN - beyond : 1 - MARGIN + beyond;
}

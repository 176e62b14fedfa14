// A sortable table that draws one page at a time, however many rows there are.

import { verdictOf } from "../answer/verdict.js";
import { Field } from "../form/field.js";
import { announce, button, el, fill, menu } from "../lib/dom.js";
import { exact } from "../lib/format.js";
import { declared, label, labelWithUnit, words } from "../lib/names.js";
import { cellsOf, rowClass, scrolling } from "./columns.js";

const PAGE = 50;
// Some hundred sheets of paper.
const MOST_PRINTED = 2000;
const STANDINGS = [
  ["all", "All rows"],
  ["inside", "In range"],
  ["outside", "Out of range"],
  ["stale", "Stale"],
  ["incomplete", "Incomplete"],
  ["warned", "With a warning"],
  ["refused", "Refused"],
];
// These are offered only where some row has them.
const RARE = ["stale", "incomplete"];

// A listener for each table would keep it, and its rows, for the life of the page.
for (const type of ["beforeprint", "afterprint"]) {
  addEventListener(type, () => document.querySelectorAll(".rows").forEach((box) => box[type]?.()));
}

/**
 * `map`, if there is one, follows the table's filters, and shows a row's site on request. `state`, if
 * given, keeps the filters in the address. Each `varied` input gets a filter. `byClass` is false where the
 * server filters the classes.
 */
export async function sortableTable(task, rows, columns, { map, state, varied = [], byClass = true }) {
  const verdict = byClass && rows.tally.filled.includes(task.verdict) ? verdictOf(task) : null;
  const kept = state?.values ?? {};
  const ranks = verdict ? classChoices(verdict) : [];
  const known = (choices, value) => (choices.find(([name]) => name === value) ?? choices[0])?.[0];
  const standings = STANDINGS.filter(([name]) => !RARE.includes(name) || rows.tally[name]);
  const values = await Promise.all(
    varied.map(async (name) => [
      ["", "Worst of all"],
      ...(await rows.distinct(name)).map((value) => [String(value), words(String(value))]),
    ]),
  );
  const filters = {
    ...Object.fromEntries(varied.map((name, at) => [name, known(values[at], kept[name])])),
    standing: known(standings, kept.standing),
    class: known(ranks, kept.class),
    search: kept.search ?? "",
  };
  // Rows that have no numbers of their own, as a layer's, come with the worst first.
  const worst = !rows.tally.numbering && verdictOf(task);
  const view = { sort: worst?.name ?? null, order: worst?.labels, descending: Boolean(worst) };
  const { numbering } = rows.tally;
  const [body, position] = [el("tbody"), el("span.muted")];
  const [back, onward] = [button("Previous", () => turn(-PAGE)), button("Next", () => turn(PAGE))];
  let [offset, listed, page, printed] = [0, 0, [], []];

  function show(some, first) {
    const span = listed ? `${exact(first + 1)} to ${exact(first + some.length)} of ${exact(listed)}` : "";
    fill(body, some.map(line));
    fill(position, span || "No row matches");
  }

  /** Paper has no pager and no filters, so it takes every listed row, and says what it leaves out. */
  function showForPrint() {
    show(printed, 0);
    if (listed < rows.tally.all) position.append(`, filtered from ${exact(rows.tally.all)}`);
    if (listed > printed.length) position.append(". The other rows are not printed: download them.");
  }

  async function draw() {
    page = await rows.page(offset, PAGE);
    show(page, offset);
    // A disabled button would drop the focus.
    back.ariaDisabled = offset === 0;
    onward.ariaDisabled = offset + PAGE >= listed;
    box.scrollTop = 0;
  }

  function line({ row, index, number, position: placed }) {
    const text = numbering ? String(number) : null;
    const toMap = { class: "quiet", "aria-label": `Show ${text ? `${numbering} ${text}` : "it"} on the map` };
    const first = placed ? button(text ?? "Show", () => map.locate(index), toMap) : text;
    return el(
      "tr",
      { class: rowClass(row) },
      lead && el("td.numeric.muted", first),
      cellsOf(task, columns, row),
    );
  }

  async function change(changes) {
    const labels = ranks.find(([name]) => name === filters.class)?.[2];
    const classes = labels && { name: verdict.name, labels };
    const only = varied.map((name) => [name, filters[name]]).filter(([, value]) => value);
    listed = await rows.arrange({ ...Object.assign(view, changes), ...filters, classes, only });
    // Printing cannot wait for the worker.
    [offset, printed] = [0, await rows.page(0, MOST_PRINTED)];
    await draw();
  }

  async function filter(changes) {
    Object.assign(filters, changes);
    state?.keep(changes);
    await change({});
    announce(position.textContent);
    map?.refresh();
  }

  function turn(by) {
    if (offset + by < 0 || offset + by >= listed) return;
    offset += by;
    draw().then(() => announce(position.textContent));
  }

  function heading({ name, title, kind, order, unsorted }) {
    if (unsorted) return el("th", { scope: "col" }, title);
    const cell = el("th", { scope: "col", class: kind }, button(title, sort));
    function sort() {
      const descending = cell.ariaSort === "ascending";
      for (const other of cell.parentNode.children) other.ariaSort = null;
      cell.ariaSort = descending ? "descending" : "ascending";
      change({ sort: name, order, descending });
    }
    return cell;
  }

  const lead = numbering
    ? heading({ name: null, title: numbering, kind: "numeric" })
    : map && el("th", { scope: "col" }, "Map");
  const headings = [lead, columns.map(heading)];
  const box = scrolling("Rows", el("thead", el("tr", headings)), body);
  Object.assign(box, { beforeprint: showForPrint, afterprint: () => show(page, offset) });
  const search = new Field({ name: "search", title: "Find", type: "search" });
  search.node.className = "inline-field";
  search.control.addEventListener("input", () => filter({ search: search.text }));
  search.value = filters.search;
  await change({});
  if (listed < rows.tally.all) await map?.refresh();
  return el(
    "div.stack",
    el(
      "div.buttons.unprinted",
      verdict && menu(label(verdict), ranks, (name) => filter({ class: name }), filters.class),
      varied.map((name, at) =>
        menu(
          labelWithUnit(declared(task, name)),
          values[at],
          (value) => filter({ [name]: value }),
          filters[name],
        ),
      ),
      menu("Show", standings, (standing) => filter({ standing }), filters.standing),
      search.node,
    ),
    map?.node,
    el("div.buttons.pager", position, back, onward),
    box,
  );
}

/** `[value, text, labels]` for each class, and for each class together with those above it. */
export function classChoices({ labels }) {
  const choices = labels.flatMap((name, rank) => {
    const [alone, upwards] = [
      [name, label({ name }), [name]],
      [`${name}-up`, `${label({ name })} or above`, labels.slice(rank)],
    ];
    return rank > 0 && rank < labels.length - 1 ? [alone, upwards] : [alone];
  });
  return [["", "Any"], ...choices.reverse()];
}

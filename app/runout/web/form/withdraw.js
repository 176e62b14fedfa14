// Buttons that take something back. Each first says what will happen, and asks.

import { request } from "../lib/api.js";
import { announce, button, el } from "../lib/dom.js";
import { count, time } from "../lib/format.js";
import { action } from "../lib/notices.js";

const remove = (path, query) => request(path, query, null, { method: "DELETE" });

/** Forms hear of it as the event "withdrawn". What is withdrawn already gets no button. */
export function withdrawRequest(record, kind, done) {
  if (record.withdrawn_at) return null;
  const file = (record.inputs?.files?.[0] ?? record.inputs)?.file_name;
  const sent = `${file ? `“${file}”` : "This request"}, of ${count(record.rows, "row")}, was sent on ${time(record.received_at)}.`;
  const effect =
    record.kind === "observations"
      ? "Its outcomes will no longer count, except those that another upload also reported."
      : "Its sites will show what stood before it, and a site that only it gave will leave the map. A forecast that was made from it stands until the next.";
  const words =
    record.kind === "retirement"
      ? {
          verb: "Put the site back",
          question: `Put “${record.site_id}” back?`,
          effects: ["It will return to the map and to forecasts."],
        }
      : {
          verb: "Withdraw",
          question: "Withdraw this?",
          effects: [sent, effect, "It stays on record. To undo this, send it again."],
        };
  async function work() {
    await remove(`v1/requests/${record.id}`);
    dispatchEvent(new CustomEvent("withdrawn", { detail: { id: record.id } }));
  }
  return confirmed({ ...words, work, done }, { class: kind });
}

/** With no `task`, the site leaves every task's map. */
export function retireSite(site, task, done, { brief } = {}) {
  return confirmed(
    {
      verb: brief ? "Retire" : "Retire this site",
      question: `Retire “${site}”?`,
      effects: [
        `It will leave the maps and the forecasts of ${task ? `“${task.title}”` : "every task"}, so nothing will warn of it.`,
        "Its history stays. To undo this, open the retirement in History, or send the site’s inputs again.",
      ],
      work: () => remove(`v1/sites/${encodeURIComponent(site)}`, { task: task?.name }),
      done,
    },
    brief && { class: "quiet", "aria-label": `Retire ${site}` },
  );
}

export function withdrawOutcome(task, { id, site_id, observed_at }) {
  const which = `the outcome${site_id ? ` at “${site_id}”` : ""} of ${time(observed_at)}`;
  async function work() {
    await remove(`v1/observations/${task.name}/${id}`);
    dispatchEvent(new CustomEvent("withdrawn", { detail: { id } }));
  }
  const effects = ["It will no longer count in any model’s skill or training. To undo this, enter it again."];
  return confirmed(
    { verb: "Withdraw", question: `Withdraw ${which}?`, effects, work },
    { class: "quiet", "aria-label": `Withdraw ${which}` },
  );
}

/** A button that opens a dialog, which stays open with the reason if `work` is refused. */
function confirmed({ verb, question, effects, work, done }, attributes) {
  function ask() {
    async function agree() {
      await work();
      dialog.close();
      announce("Done.");
      done?.();
    }
    const dialog = el(
      "dialog.panel",
      { "aria-label": question, onclose: () => dialog.remove() },
      el(
        "div.stack",
        el("h2", question),
        effects.map((text) => el("p", text)),
        el(
          "div.buttons",
          button("Cancel", () => dialog.close(), { autofocus: true }),
          action(verb, agree, { class: "danger" }),
        ),
      ),
    );
    addEventListener("hashchange", () => dialog.close(), { once: true });
    document.body.appendChild(dialog).showModal();
  }
  return button(verb, ask, attributes || {});
}

// The page's handle on a table that lives in a worker, so that no survey is large enough to freeze the page.

import { apiKey } from "../lib/api.js";
import { address, Problem } from "../lib/http.js";

// A worker outlives its handle unless it is ended, and would keep its rows in memory.
const abandoned = new FinalizationRegistry((worker) => worker.terminate());

export class Rows {
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });

  constructor() {
    abandoned.register(this, this.#worker);
  }

  /** A recorded table, as GeoJSON, which has each row's position. */
  static ofRecord = (id) => new Rows().#load("load", `v1/requests/${id}/result`, { format: "geojson" });
  static ofLayer = (path, query) => new Rows().#load("loadLayer", path, query);

  dropNotes = (notes) => this.#call("dropNotes", notes);
  arrange = (view) => this.#call("arrange", view);
  page = (offset, length) => this.#call("page", offset, length);
  at = (index) => this.#call("at", index);
  countOf = (name, label) => this.#call("countOf", name, label);
  points = (output) => this.#call("points", output);

  /** For rows that come from no spreadsheet. `title` heads their numbers. */
  async numberInOrder(title) {
    await this.#call("numberInOrder");
    this.tally.numbering = title;
  }

  async #load(method, path, query) {
    this.tally = await this.#call(method, address(path, query), apiKey());
    return this;
  }

  #call(method, ...values) {
    const { port1, port2 } = new MessageChannel();
    this.#worker.postMessage({ method, values }, [port2]);
    return new Promise((resolve, reject) => {
      this.#worker.onerror = () =>
        reject(new Problem({ detail: "The table could not be opened. Reload the page." }));
      port1.onmessage = ({ data: { result, problem } }) => {
        port1.close();
        if (problem) reject(new Problem(problem));
        else resolve(result);
      };
    });
  }
}

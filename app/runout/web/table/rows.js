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

  /** Posts `files`, as `[part, file]` pairs, or else gets the address. Resolves to a tally of the rows. */
  load = (path, query, files) => this.#call("load", address(path, query), apiKey(), files);
  /** The same for an OGC collection. */
  loadLayer = (path, query) => this.#call("loadLayer", address(path, query), apiKey());
  arrange = (view) => this.#call("arrange", view);
  page = (offset, length) => this.#call("page", offset, length);
  at = (index) => this.#call("at", index);
  points = (output) => this.#call("points", output);

  #call(method, ...values) {
    const { port1, port2 } = new MessageChannel();
    this.#worker.postMessage({ method, values }, [port2]);
    return new Promise((resolve, reject) => {
      this.#worker.onerror = () => reject(new Problem({ detail: "The table could not be opened. Reload the page." }));
      port1.onmessage = ({ data: { result, problem } }) => {
        port1.close();
        if (problem) reject(new Problem(problem));
        else resolve(result);
      };
    });
  }
}

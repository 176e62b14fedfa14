// The page's handle on a table that lives in a worker, so that no survey is large enough to freeze the page.

import { apiKey, json } from "../lib/api.js";
import { address, Problem } from "../lib/http.js";

const AS_FEATURES = { format: "geojson" };
const SHAPES = ["outline", "line"];
const SITES_PER_PAGE = 5000;

/** The names of a task's classes, and the label of its verdict that is an all-clear. */
const classesOf = ({ outputs, verdict }) => ({
  names: outputs.filter(({ labels }) => labels).map(({ name }) => name),
  verdict,
  mildest: outputs.find(({ name }) => name === verdict)?.labels[0],
});

// A worker outlives its handle unless it is ended, and would keep its rows in memory.
const abandoned = new FinalizationRegistry((worker) => worker.terminate());

export class Rows {
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });

  constructor() {
    abandoned.register(this, this.#worker);
  }

  /** A recorded table, as GeoJSON, which has each row's position. */
  static ofRecord = (id) =>
    new Rows().#load("load", `v1/requests/${id}/result`, { ...AS_FEATURES, geometry: "point" });

  /** A task's layer, with its shapes if terrain has given it any. */
  static async ofLayer(task, query) {
    const items = (name) => `ogc/collections/${name}/items`;
    const paged = { ...query, limit: SITES_PER_PAGE };
    const rows = await new Rows().#load("loadLayer", items(task.name), paged, classesOf(task));
    if (!task.terrain || !rows.tally.placed) return rows;
    const { collections } = await json("ogc/collections", { scenario: query.scenario });
    const listed = SHAPES.map((shape) => `${task.name}.${shape}s`).filter((name) =>
      collections.some(({ id }) => id === name),
    );
    return rows.#addShapes(
      "readLayer",
      listed.map((name) => address(items(name), paged)),
    );
  }

  /** A recorded terrain run, with its shapes. */
  static async ofTerrain(id) {
    const result = (geometry) => address(`v1/requests/${id}/result`, { ...AS_FEATURES, geometry });
    return (await Rows.ofRecord(id)).#addShapes("readTable", SHAPES.map(result));
  }

  dropNotes = (notes) => this.#call("dropNotes", notes);
  arrange = (view) => this.#call("arrange", view);
  page = (offset, length) => this.#call("page", offset, length);
  at = (index) => this.#call("at", index);
  countOf = (values) => this.#call("countOf", values);
  distinct = (name) => this.#call("distinct", name);
  greatest = (name) => this.#call("greatest", name);
  sites = (naming, verdict) => this.#call("sites", naming, verdict);
  points = (output, verdict) => this.#call("points", output, verdict);
  shapes = () => this.#call("shapes");

  async markStale(naming, sites) {
    Object.assign(this.tally, await this.#call("markStale", naming, sites));
  }

  /** For rows that come from no spreadsheet. `title` heads their numbers. */
  async numberInOrder(title) {
    await this.#call("numberInOrder");
    this.tally.numbering = title;
  }

  async #load(method, path, query, ...others) {
    this.tally = await this.#call(method, address(path, query), apiKey(), ...others);
    return this;
  }

  async #addShapes(reader, addresses) {
    Object.assign(this.tally, await this.#call("addShapes", reader, addresses, apiKey()));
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

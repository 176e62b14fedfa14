// Reads answers into rows, up to what a browser can hold. It runs in the worker.

import { send } from "../lib/http.js";

// About 100,000 rows of a usual survey. A download has no such limit.
const MOST_CHARACTERS = 64 * 2 ** 20;
const MOST_SITES = 100_000;

/** A JSON array of flat rows. `whole` is false if it was cut short. */
export async function readTable(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  while (text.length < MOST_CHARACTERS) {
    const { done, value } = await reader.read();
    if (done) return { rows: JSON.parse(text), whole: true };
    text += value;
  }
  await reader.cancel();
  // Every row opens with the same key, and inside a string its quotes would be escaped.
  const [opening] = /\{"(?:[^"\\]|\\.)*":/.exec(text);
  return { rows: JSON.parse(`${text.slice(0, text.lastIndexOf(`,${opening}`))}]`), whole: false };
}

/** The pages of an OGC collection, as rows with their positions. */
export async function readLayer(first, key) {
  const [url, features] = [new URL(first), []];
  let next;
  do {
    const page = await (await send(url, key)).json();
    features.push(...page.features);
    next = page.links.find(({ rel }) => rel === "next");
    // Only the link's query is taken, so the key goes to no other host that a proxy may have put there.
    if (next) url.search = new URL(next.href).search;
  } while (next && features.length < MOST_SITES);
  const rows = features.map(({ properties, geometry }) => {
    const [longitude, latitude] = geometry.coordinates;
    return { ...properties, latitude, longitude };
  });
  return { rows, whole: !next };
}

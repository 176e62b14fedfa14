// Reads GeoJSON features, up to what a browser can hold. It runs in the worker.

import { send } from "../lib/http.js";

// About 90,000 rows of a usual survey. A download has no such limit.
const MOST_CHARACTERS = 64 * 2 ** 20;
const MOST_SITES = 100_000;

/** A table's answer. `whole` is false if it was cut short. */
export async function readTable(response, most = MOST_CHARACTERS) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  while (text.length < most) {
    const { done, value } = await reader.read();
    if (done) return { features: JSON.parse(text).features, whole: true };
    text += value;
  }
  await reader.cancel();
  // The server writes a feature on each line.
  return { features: JSON.parse(`${text.slice(0, text.lastIndexOf(",\n"))}]}`).features, whole: false };
}

/** The pages of an OGC collection. */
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
  return { features, whole: !next };
}

// The page's requests, each with this tab's API key.

import { el } from "./dom.js";
import { address, send } from "./http.js";

const STORED_KEY = "runout.key";

export const apiKey = () => sessionStorage.getItem(STORED_KEY);
export const keepKey = (key) => sessionStorage.setItem(STORED_KEY, key);
export const forgetKey = () => sessionStorage.removeItem(STORED_KEY);

export const request = (path, query, body) => send(address(path, query), apiKey(), body);
export const json = async (path, query, body) => (await request(path, query, body)).json();

/** A plain link could not carry the key, so a file is fetched and given an address of its own. */
export async function blobAddress(path, query) {
  return URL.createObjectURL(await (await request(path, query)).blob());
}

export async function download(name, path, query) {
  const href = await blobAddress(path, query);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

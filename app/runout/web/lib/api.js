// The page's requests, each with this tab's API key.

import { el } from "./dom.js";
import { address, headersFor, problemOf, send, unreachable } from "./http.js";

const STORED_KEY = "runout.key";

export const apiKey = () => sessionStorage.getItem(STORED_KEY);
export const keepKey = (key) => sessionStorage.setItem(STORED_KEY, key);
export const forgetKey = () => sessionStorage.removeItem(STORED_KEY);

/** `job` is what a workbench gives to `ask`: an `idempotencyKey`, a `signal` and `progress(share)`. */
export const request = (path, query, body, job) => send(address(path, query), apiKey(), body, job);
export const json = async (...asked) => (await request(...asked)).json();

/**
 * Posts `[part, file]` pairs, and gives the record's `id` and the JSON `answer`. Unlike fetch, this can tell
 * its progress. With `idOnly` the answer is left unread, since a table's may be too large for the page.
 */
export function upload(path, query, parts, { idempotencyKey, signal, progress, idOnly } = {}) {
  const [xhr, form] = [new XMLHttpRequest(), new FormData()];
  for (const [part, file] of parts) form.append(part, file);
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const finish = () => resolve({ id: xhr.getResponseHeader("X-Request-Id"), answer: xhr.response });
    xhr.open("POST", address(path, query));
    xhr.responseType = "json";
    for (const header of Object.entries(headersFor(apiKey(), idempotencyKey)))
      xhr.setRequestHeader(...header);
    xhr.upload.onprogress = ({ loaded, total }) => progress?.(loaded / total);
    xhr.onreadystatechange = () => {
      if (!idOnly || xhr.readyState !== xhr.HEADERS_RECEIVED || xhr.status !== 200) return;
      finish();
      xhr.abort();
    };
    xhr.onload = () => (xhr.status === 200 ? finish() : reject(problemOf(xhr.status, xhr.response)));
    xhr.onerror = () => reject(unreachable(" If the file has changed since you chose it, choose it again."));
    xhr.onabort = () => reject(signal?.reason);
    signal?.addEventListener("abort", () => xhr.abort());
    xhr.send(form);
  });
}

/** A plain link could not carry the key, so a file is fetched and given an address of its own. */
export async function blobAddress(path, query) {
  return URL.createObjectURL(await (await request(path, query)).blob());
}

export async function download(name, path, query) {
  const href = await blobAddress(path, query);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

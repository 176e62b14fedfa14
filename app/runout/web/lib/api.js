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

/** Only the cursor is taken from the link: a proxy that does not name itself leaves the rest wrong. */
export const nextCursor = (response) => /[?&]cursor=([\w-]+)/.exec(response.headers.get("Link"))?.[1];

const ROWS = ',"rows":';

/**
 * Posts `[part, file]` pairs, and gives the record's `id` and the JSON `answer`. Unlike fetch, this can tell
 * its progress. With `idOnly` the answer is left unread, since a table's may be too large for the page.
 * With `beforeRows` only what comes before its rows is read, and it is null if nothing does.
 */
export function upload(path, query, parts, { idempotencyKey, signal, progress, idOnly, beforeRows } = {}) {
  const [xhr, form] = [new XMLHttpRequest(), new FormData()];
  for (const [part, file] of parts) form.append(part, file);
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const finish = (answer) => resolve({ id: xhr.getResponseHeader("X-Request-Id"), answer });
    xhr.open("POST", address(path, query));
    for (const header of Object.entries(headersFor(apiKey(), idempotencyKey)))
      xhr.setRequestHeader(...header);
    xhr.upload.onprogress = ({ loaded, total }) => progress?.(loaded / total);
    xhr.onreadystatechange = () => {
      if (xhr.status !== 200) return;
      const end = beforeRows ? xhr.responseText.indexOf(ROWS) : -1;
      // A retry is answered from the record, which has only the rows.
      const isBare = idOnly || (beforeRows && xhr.getResponseHeader("Idempotent-Replayed"));
      if (!isBare && end < 0) return;
      finish(isBare ? null : JSON.parse(`${xhr.responseText.slice(0, end)}}`));
      xhr.abort();
    };
    xhr.onload = () => {
      const answer = parsed(xhr.responseText);
      if (xhr.status === 200) finish(answer);
      else reject(problemOf(xhr.status, answer));
    };
    xhr.onerror = () => reject(unreachable(" If the file has changed since you chose it, choose it again."));
    xhr.onabort = () => reject(signal?.reason);
    signal?.addEventListener("abort", () => xhr.abort());
    xhr.send(parts.length ? form : null);
  });
}

/** A proxy's own error page is not JSON. */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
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

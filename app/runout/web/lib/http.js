// Requests to Runout, for the page and its worker alike.

// Found from this file's own address, so that it holds under a proxy's path prefix.
const ROOT = new URL("../../", import.meta.url);

/** A refusal. `errors` name the fields at fault; `status` is 0 if the server was not reached. */
export class Problem extends Error {
  constructor({ status = 0, detail, errors = [] }) {
    super(detail);
    Object.assign(this, { status, detail, errors });
  }
}

/** A route's whole address. Options without a value are left out, and a list repeats its option. */
export function address(path, query = {}) {
  const url = new URL(path, ROOT);
  for (const [name, value] of Object.entries(query)) {
    for (const each of [value].flat()) if (each != null && each !== "") url.searchParams.append(name, each);
  }
  return url.href;
}

export const headersFor = (key, idempotencyKey) => ({
  ...(key && { Authorization: `Bearer ${key}` }),
  ...(idempotencyKey && { "Idempotency-Key": idempotencyKey }),
});

const DOWN = "Runout is not running or cannot be reached. Try again in a moment.";
const PROXY_ERRORS = {
  413: "The file is larger than the proxy in front of Runout allows.",
  502: DOWN,
  503: DOWN,
  504: "The proxy in front of Runout stopped waiting. The answer may still be recorded: see History.",
};

/** A proxy's own error page is no problem document, so `document` may be null. */
export const problemOf = (status, document) =>
  new Problem({ detail: PROXY_ERRORS[status] ?? `The server answered ${status}.`, ...document, status });

export const unreachable = (advice = "") =>
  new Problem({ detail: `The server could not be reached.${advice}` });

/** The response, or a `Problem`. With a `body` of plain data it is a POST. */
export async function send(url, key, body, { idempotencyKey, signal, method = body ? "POST" : "GET" } = {}) {
  const headers = { ...headersFor(key, idempotencyKey), ...(body && { "Content-Type": "application/json" }) };
  const options = { method, headers, body: body && JSON.stringify(body), signal };
  const response = await fetch(url, options).catch(() => Promise.reject(unreachable()));
  if (response.ok) return response;
  throw problemOf(response.status, await response.json().catch(() => null));
}

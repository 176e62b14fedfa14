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

/** A route's whole address. Options without a value are left out. */
export function address(path, query = {}) {
  const url = new URL(path, ROOT);
  for (const [name, value] of Object.entries(query)) {
    if (value != null && value !== "") url.searchParams.set(name, value);
  }
  return url.href;
}

/** `[part, file]` pairs as a body. */
export function formOf(parts) {
  const form = new FormData();
  for (const [part, file] of parts) form.append(part, file);
  return form;
}

/** The response, or a `Problem`. With a `body` (a form or plain data) it is a POST. */
export async function send(url, key, body) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body }).catch(() => {
    const upload =
      body instanceof FormData ? " If the file has changed since you chose it, choose it again." : "";
    throw new Problem({ detail: `The server could not be reached.${upload}` });
  });
  if (response.ok) return response;
  // A proxy's own error page is no problem document.
  const problem = await response.json().catch(() => ({}));
  throw new Problem({
    detail: `The server answered ${response.status}.`,
    ...problem,
    status: response.status,
  });
}

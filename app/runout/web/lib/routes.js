// The console's own addresses. They follow the #, so that a proxy needs to know none of them.
// A view's form or filters follow a ?, so that a reload or a shared address shows the same.

const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

export const taskLink = (task, ...rest) => link("tasks", task, ...rest);
export const requestLink = (id) => link("history", id);
export const siteLink = (task, site) => withQuery(taskLink(task, "history"), { site_id: site });

/** Values that are empty are left out. */
export function withQuery(href, values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length ? `${href}?${new URLSearchParams(given)}` : href;
}

const pathOf = (href) => href.split("?")[0];

/** The parts of the present address. */
export function currentRoute() {
  try {
    return pathOf(location.hash).split("/").slice(1).filter(Boolean).map(decodeURIComponent);
  } catch {
    return [location.hash];
  }
}

/** What a view keeps in the address. `kept` is told of each change. */
export class ViewState {
  constructor(values = currentValues(), kept = () => {}) {
    Object.assign(this, { values, kept, path: pathOf(location.hash) });
  }

  /** Changes some values, without adding a step to the browser's history. */
  keep(changes) {
    this.values = { ...this.values, ...changes };
    if (pathOf(location.hash) === this.path)
      history.replaceState(null, "", withQuery(this.path, this.values));
    this.kept(this.values);
  }
}

export const currentValues = () =>
  Object.fromEntries(new URLSearchParams(location.hash.slice(pathOf(location.hash).length)));

/** Marks the links that lead to where the reader is. */
export function markCurrent(nav, isCurrent) {
  for (const anchor of nav.querySelectorAll("a")) {
    anchor.ariaCurrent = isCurrent(pathOf(anchor.getAttribute("href"))) ? "page" : null;
  }
}

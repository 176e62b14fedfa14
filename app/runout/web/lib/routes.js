// The console's own addresses. They follow the #, so that a proxy needs to know none of them.

const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

export const taskLink = (task, ...rest) => link("tasks", task, ...rest);
export const requestLink = (id) => link("history", id);

/** The parts of the present address. */
export function currentRoute() {
  try {
    return location.hash.split("/").slice(1).filter(Boolean).map(decodeURIComponent);
  } catch {
    return [location.hash];
  }
}

/** Marks the links that lead to where the reader is. */
export function markCurrent(nav, isCurrent) {
  for (const anchor of nav.querySelectorAll("a")) {
    anchor.ariaCurrent = isCurrent(anchor.getAttribute("href")) ? "page" : null;
  }
}

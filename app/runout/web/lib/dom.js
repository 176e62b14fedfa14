// Builds elements. Strings become text nodes, so nothing that a user wrote is ever parsed as markup.

/** `el("a.quiet", {href}, "Text")`. The attributes are optional; `on...` ones are listeners. */
export function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, content);
}

export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

/** Replaces a node's children. Arrays are flattened, and null and false are left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export function button(text, onclick, attributes = {}) {
  return el("button", { type: "button", onclick, ...attributes }, text);
}

/** A labelled menu of `[value, text]` pairs that acts as soon as it changes. */
export function menu(label, choices, choose, chosen) {
  const id = uniqueId();
  const options = choices.map(([value, text]) => el("option", { value }, text));
  const select = el("select", { id, onchange: () => choose(select.value) }, options);
  if (chosen != null) select.value = chosen;
  return el("div.inline-field", el("label", { for: id }, label), select);
}

/** Tells a screen reader what has just changed elsewhere on the page. */
export function announce(text) {
  document.getElementById("announcer").textContent = text;
}

/** Hides each of a row of labels that would touch the one before it, at whatever width `box` gets. */
export function spaceOut(box, labels) {
  new ResizeObserver(() => {
    const edges = labels.map((label) => label.getBoundingClientRect());
    const fits = (stride) =>
      edges.every(({ left }, at) => at < stride || left > edges[at - stride].right + 6);
    const stride = labels.findIndex((_, at) => fits(at + 1)) + 1;
    labels.forEach((label, at) => label.classList.toggle("crowded", at % stride > 0));
  }).observe(box);
  return box;
}

let ids = 0;
export const uniqueId = () => `id-${++ids}`;

function build(node, classes, content) {
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "class") classes.push(value);
    // The Content-Security-Policy forbids a style attribute, but not its properties.
    else if (name === "style") Object.entries(value).forEach((rule) => node.style.setProperty(...rule));
    else node.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) node.classList.add(...classes);
  return fill(node, content);
}

// A task's models, and the card of one.

import { evidenceBadge, simulatedNotice } from "../answer/evidence.js";
import { blobAddress, json } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { powers } from "../lib/format.js";
import { empty, eventually } from "../lib/notices.js";
import { taskLink } from "../lib/routes.js";

const PLAIN_TAGS = new Set("p ul ol li em strong code pre blockquote hr br thead tbody tr th td".split(" "));
// A DOI, or a name and a year.
const CITATION = /\bdoi\b|(\p{Lu}\p{L}+|et al\.),? \(?(19|20)\d\d\b/u;

export function modelsView(task, _state, name) {
  const shown = name ? task.models.find((model) => model.name === name) : task.models[0];
  if (!shown) {
    const others = el("a", { href: taskLink(task.name, "models") }, "See the models that it has");
    return empty(`This task has no model named “${name}”`, el("p", others));
  }
  const card = `v1/console/cards/${task.name}/${shown.name}`;
  const path = `v1/tasks/${task.name}/models/${shown.name}`;
  const entry = (model) =>
    el(
      "a.panel",
      { href: taskLink(task.name, "models", model.name), "aria-current": model === shown ? "page" : null },
      el("strong", model.name, model.name === task.default_model && el("span.muted", " (default)")),
      el("span.hint", powers(model.summary)),
      evidenceBadge(model.evidence),
    );
  return el(
    "div.models",
    el("nav", { "aria-label": "Models" }, task.models.map(entry)),
    eventually(async () => {
      const blocks = (await json(card)).map((node) => render(node, path));
      return el("article.panel.card", simulatedNotice(shown.evidence), blocks);
    }),
  );
}

/** The paragraphs and list items of a card that cite a publication. */
export async function citations(task, model) {
  const textOf = (node) => (typeof node === "string" ? node : node.children.map(textOf).join(""));
  const passages = (node) =>
    ["p", "li"].includes(node.tag) ? [node] : (node.children ?? []).flatMap(passages);
  const card = await json(`v1/console/cards/${task}/${model}`);
  return card
    .flatMap(passages)
    .map(textOf)
    .filter((text) => CITATION.test(text));
}

/** Only known tags are made, and none takes an attribute from the card but a link to the web. */
function render(node, path) {
  if (typeof node === "string") return powers(node);
  const { tag, target } = node;
  if (tag === "code" || tag === "pre") return el(tag, node.children);
  const children = node.children.map((child) => render(child, path));
  if (tag === "th" && !children.length) return el("td");
  if (PLAIN_TAGS.has(tag)) return el(tag, children);
  // The page's own title is its h1.
  if (/^h[1-6]$/.test(tag)) return el(`h${Math.min(6, Number(tag[1]) + 1)}`, children);
  if (tag === "table") return el("div.scroller", { tabindex: "0" }, el("table", children));
  if (tag === "a" && /^https?:\/\//.test(target))
    return el("a", { href: target, rel: "noreferrer" }, children);
  if (tag === "img" && /^[\w-]+\.svg$/.test(target)) return picture(`${path}/${target}`, children.join(""));
  return children;
}

function picture(path, alt) {
  const image = el("img", { alt });
  blobAddress(path).then(
    (address) => (image.src = address),
    () => image.replaceWith(`${alt} (the picture is missing)`),
  );
  return image;
}

// Symbols for ordered classes. They darken, grow and change shape together, so colour is never the only cue.

import { svg } from "./dom.js";

// From light to dark, along matplotlib's "inferno", which keeps its order under every colour blindness.
const COLOURS = ["#f6e58d", "#fbbf3c", "#f3862a", "#d9503f", "#a32c61", "#65156e", "#210c4a"];
// Each fits a circle of radius 10 about the origin.
const SHAPES = [
  "M-8 0a8 8 0 1 0 16 0a8 8 0 1 0-16 0Z",
  "M-9-6H9L0 10Z",
  "M-7-7H7V7H-7Z",
  "M0-10L10 0L0 10L-10 0Z",
  "M0-10L9.5 7H-9.5Z",
  "M-3.5-9.5H3.5V-3.5H9.5V3.5H3.5V9.5H-3.5V3.5H-9.5V-3.5H-3.5Z",
  "M0-10L3-4L10-3L5 2L6 9L0 6L-6 9L-5 2L-10-3L-3-4Z",
];
export const OUTLINE = "#1c2733";
export const NO_VALUE = { path: "M-8-2.5H8V2.5H-8Z", colour: "#ffffff", scale: 0.8 };
// An hourglass, in a grey that is no class's colour.
export const STALE = { path: "M-7-9H7L1.5 0L7 9H-7L-1.5 0Z", colour: "#8fa3b8", scale: 1 };
// The ranks of a site that has no class.
export const [UNRANKED, LAPSED] = [-1, -2];

export function classSymbol(rank, classes) {
  const share = classes > 1 ? rank / (classes - 1) : 0.5;
  const step = Math.round(share * (COLOURS.length - 1));
  return { path: SHAPES[step], colour: COLOURS[step], scale: 0.7 + 0.35 * share };
}

export function symbolIcon({ path, colour, scale }) {
  const shape = svg("path", { d: path, fill: colour, stroke: OUTLINE, transform: `scale(${scale})` });
  return svg("svg.symbol", { viewBox: "-12 -12 24 24", "aria-hidden": "true" }, shape);
}

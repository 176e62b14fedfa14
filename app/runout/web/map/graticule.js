// Parallels and meridians with their degrees, so that the map can be read without a base map.

import { multiples, roundStep } from "../lib/scale.js";

const SPACING_PX = 95;

export function drawGraticule(context, map) {
  const [size, bounds] = [map.getSize(), map.getBounds()];
  const step = roundStep(((bounds.getEast() - bounds.getWest()) * SPACING_PX) / size.x);
  const write = (text, x, y) => {
    context.strokeStyle = "rgb(255 255 255 / 80%)";
    context.lineWidth = 3;
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  };
  const rule = (x, y, width, height) => {
    context.fillStyle = "rgb(86 100 114 / 22%)";
    context.fillRect(x, y, width, height);
    context.fillStyle = "#46535f";
  };
  context.font = `11px ${getComputedStyle(context.canvas).fontFamily}`;
  for (const longitude of multiples(
    step,
    Math.max(-180, bounds.getWest()),
    Math.min(180, bounds.getEast()),
  )) {
    const { x } = map.latLngToContainerPoint([0, longitude]);
    rule(x, 0, 1, size.y);
    write(degrees(longitude, "E", "W"), x + 4, 13);
  }
  for (const latitude of multiples(step, Math.max(-85, bounds.getSouth()), Math.min(85, bounds.getNorth()))) {
    const { y } = map.latLngToContainerPoint([latitude, 0]);
    rule(0, y, size.x, 1);
    if (y > 32) write(degrees(latitude, "N", "S"), 4, y - 4);
  }
}

const degrees = (angle, plus, minus) => `${Math.abs(angle)}°${angle > 0 ? plus : angle < 0 ? minus : ""}`;

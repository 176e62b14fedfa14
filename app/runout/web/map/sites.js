// Draws sites on a canvas. A marker each would freeze the page at a few thousand.

import { LAPSED, OUTLINE } from "../lib/symbols.js";

// Of sites closer than this, only the most severe is drawn, so a drawing's work is bounded by the screen.
const CELL_PX = 7;
const SPRITE_PX = 32;
const REACH_PX = 16;
export const RING = { radius: 12, colour: "#7d4a00", dashes: [3.2, 2.2] };
// A cross at a symbol's upper right, which leaves its class to be seen.
export const CROSS = { path: "M4-13L13-4M13-13L4-4", colour: "#b3261e", width: 3 };

export class Sites {
  /**
   * `points` has typed arrays: `x` and `y` (Web Mercator, 0 to 1), `rank`, `outside`, `refused`, `stale` and
   * `index`. Among shapes, symbols are `slight`.
   */
  constructor(points, symbolOf, slight) {
    Object.assign(this, { points, symbolOf, slight, sprites: new Map(), drawn: [] });
  }

  draw(context, map) {
    const { x, y, rank, outside, refused, stale } = this.points;
    const [size, origin, world] = [
      map.getSize(),
      map.getPixelBounds().min,
      map.options.crs.scale(map.getZoom()),
    ];
    const columns = Math.ceil(size.x / CELL_PX);
    const cells = new Int32Array(columns * Math.ceil(size.y / CELL_PX)).fill(-1);
    const [crossed, lapsed] = [new Map(), new Map()];
    // A stale site may be worse than any calm one.
    const severity = (site) => (rank[site] === LAPSED ? 0.5 : rank[site]);
    for (let site = 0; site < x.length; site++) {
      const left = x[site] * world - origin.x;
      const top = y[site] * world - origin.y;
      if (left < 0 || top < 0 || left >= size.x || top >= size.y) continue;
      const cell = Math.floor(top / CELL_PX) * columns + Math.floor(left / CELL_PX);
      if (refused[site]) crossed.set(cell, { left, top });
      if (stale[site]) lapsed.set(cell, { left, top });
      if (cells[cell] < 0 || severity(site) > severity(cells[cell])) cells[cell] = site;
    }
    const sites = [...cells.filter((site) => site >= 0)].sort(
      (one, other) => severity(one) - severity(other),
    );
    this.drawn = sites.map((site) => ({
      site,
      left: x[site] * world - origin.x,
      top: y[site] * world - origin.y,
    }));
    const side = SPRITE_PX * (this.slight && sites.length > 30 ? 0.4 : sites.length > 400 ? 0.55 : 0.9);
    for (const { site, left, top } of this.drawn) {
      context.drawImage(this.sprite(rank[site], outside[site]), left - side / 2, top - side / 2, side, side);
    }
    // Drawn last and for every cell, so that no neighbour hides a stale site or a refusal.
    for (const [cell, { left, top }] of lapsed) {
      if (rank[cells[cell]] === LAPSED) continue;
      context.drawImage(this.sprite(LAPSED, 0), left - 0.7 * side, top - 0.6 * side, 0.7 * side, 0.7 * side);
    }
    this.cross ??= crossSprite();
    for (const { left, top } of crossed.values()) {
      context.drawImage(this.cross, left - side / 2, top - side / 2, side, side);
    }
  }

  /** The row of the site that is drawn nearest to a point of the map, if any is in reach. */
  near({ x, y }) {
    let [nearest, least] = [null, REACH_PX];
    for (const { site, left, top } of this.drawn) {
      const distance = Math.hypot(left - x, top - y);
      if (distance <= least) [nearest, least] = [this.points.index[site], distance];
    }
    return nearest;
  }

  sprite(rank, outside) {
    const name = 2 * rank + outside;
    if (!this.sprites.has(name)) this.sprites.set(name, sprite(this.symbolOf(rank), outside));
    return this.sprites.get(name);
  }
}

function blankSprite() {
  const canvas = document.createElement("canvas");
  canvas.width = canvas.height = 2 * SPRITE_PX;
  const context = canvas.getContext("2d");
  context.setTransform(2, 0, 0, 2, SPRITE_PX, SPRITE_PX);
  return [canvas, context];
}

function crossSprite() {
  const [canvas, context] = blankSprite();
  for (const [strokeStyle, lineWidth] of [
    ["#ffffff", CROSS.width + 2.5],
    [CROSS.colour, CROSS.width],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth, lineCap: "round" });
    context.stroke(new Path2D(CROSS.path));
  }
  return canvas;
}

function sprite({ path, colour, scale }, outside) {
  const [canvas, context] = blankSprite();
  if (outside) {
    Object.assign(context, { strokeStyle: RING.colour, lineWidth: 1.8 });
    context.setLineDash(RING.dashes);
    context.arc(0, 0, RING.radius + 2, 0, 2 * Math.PI);
    context.stroke();
    context.setLineDash([]);
  }
  context.scale(scale, scale);
  Object.assign(context, { fillStyle: colour, strokeStyle: OUTLINE, lineWidth: 1.1, lineJoin: "round" });
  context.fill(new Path2D(path));
  context.stroke(new Path2D(path));
  return canvas;
}

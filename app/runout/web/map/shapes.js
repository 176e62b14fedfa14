// Draws basins, channels and slide paths, over the hillshade of their terrain.

import { extent } from "../lib/scale.js";
import { OUTLINE } from "../lib/symbols.js";

// A path holds single-precision numbers, so shapes are kept in pixels of this world, from a corner near them.
const WORLD_PX = 2 ** 26;
const FILL_OPACITY = 0.4;

// The record keeps no terrain, so a hillshade lasts as long as the page, for every map of its ground.
const hillshades = new Map();

/** Takes a terrain run's `hillshade`. It is decoded here, since the page may load no image from a data address. */
export async function keepHillshade({ image, bounds }) {
  const bytes = Uint8Array.from(atob(image.split(",")[1]), (character) => character.charCodeAt(0));
  hillshades.set(bounds.join(), { bounds, image: await createImageBitmap(new Blob([bytes])) });
}

export class Shapes {
  /** `shapes` are as `shapeOf` gives them. */
  constructor(shapes) {
    this.corner = shapes[0].parts[0].slice(0, 2);
    this.all = shapes.map(({ parts, stop, ...shape }) => ({
      ...shape,
      path: this.pathOf(stop === null ? parts : [parts[0].slice(0, stop + 2)]),
      beyond: stop !== null && this.pathOf([parts[0].slice(stop)]),
    }));
    [this.areas, this.lines] = [[], []];
    this.key = [
      this.all.some(({ beyond }) => beyond) &&
        "A path is solid to its likely stop, and dashed to its farthest. It has no width, and a fast slide can leave it.",
      !this.shades.length && "The hillshade is shown only in the tab in which the terrain was sent.",
    ].filter(Boolean);
  }

  /** The hillshades that lie under any of the shapes. */
  get shades() {
    const meets = ([west, south, east, north], { box }) =>
      box[0] < east && box[2] > west && box[1] < north && box[3] > south;
    return [...hillshades.values()].filter(({ bounds }) => this.all.some((shape) => meets(bounds, shape)));
  }

  pathOf(parts) {
    const path = new Path2D();
    for (const part of parts) {
      for (let at = 0; at < part.length; at += 2) {
        const [x, y] = [0, 1].map((axis) => (part[at + axis] - this.corner[axis]) * WORLD_PX);
        if (at) path.lineTo(x, y);
        else path.moveTo(x, y);
      }
    }
    return path;
  }

  /** Gives each listed row's shapes its symbol's colour. A basin within another, or a worse row, is on top. */
  mark({ index, rank }, symbolOf) {
    const ranks = new Map(Array.from(index, (row, at) => [row, rank[at]]));
    const listed = this.all
      .filter((shape) => ranks.has(shape.index))
      .map((shape) => ({ ...shape, rank: ranks.get(shape.index), symbol: symbolOf(ranks.get(shape.index)) }))
      .sort((one, other) => one.rank - other.rank);
    const size = ({ box: [west, south, east, north] }) => (east - west) * (north - south);
    this.areas = listed.filter(({ isArea }) => isArea).sort((one, other) => size(other) - size(one));
    this.lines = listed.filter(({ isArea }) => !isArea);
  }

  /** The box round the shapes and the `sites`, which are `[[south, west], [north, east]]` too. */
  bounds(sites) {
    const corners = [
      ...(sites ?? []),
      ...this.all.flatMap(({ box }) => [
        [box[1], box[0]],
        [box[3], box[2]],
      ]),
    ];
    const [[south, north], [west, east]] = [0, 1].map((axis) =>
      extent(corners.map((corner) => corner[axis])),
    );
    return [
      [south, west],
      [north, east],
    ];
  }

  /** Basins are filled solid and then faded together, so that nested ones do not mix their colours. */
  drawGround(context, map) {
    const size = map.getSize();
    this.onMap(context, map, () => {
      for (const { path, symbol } of this.areas) {
        context.fillStyle = symbol.colour;
        context.fill(path, "evenodd");
      }
    });
    context.save();
    Object.assign(context, {
      globalCompositeOperation: "destination-in",
      fillStyle: `rgb(0 0 0 / ${FILL_OPACITY})`,
    });
    context.fillRect(0, 0, size.x, size.y);
    Object.assign(context, { globalCompositeOperation: "destination-over", globalAlpha: 0.65 });
    for (const {
      image,
      bounds: [west, south, east, north],
    } of this.shades.reverse()) {
      const [from, to] = [
        map.latLngToContainerPoint([north, west]),
        map.latLngToContainerPoint([south, east]),
      ];
      context.drawImage(image, from.x, from.y, to.x - from.x, to.y - from.y);
    }
    context.restore();
  }

  drawLines(context, map) {
    this.onMap(context, map, (pixel) => {
      const stroke = (path, strokeStyle, width) => {
        Object.assign(context, { strokeStyle, lineWidth: width * pixel, lineJoin: "round" });
        context.stroke(path);
      };
      const isCrowded = this.areas.length > 30;
      for (const { path } of this.areas) stroke(path, OUTLINE, isCrowded ? 0.25 : 1.1);
      for (const { path, beyond, symbol } of this.lines) {
        const width = 3.2 * symbol.scale;
        const casing = symbol.scale > 0.95 ? "#ffffff" : OUTLINE;
        for (const [line, dashes] of [
          [beyond, [5 * pixel, 4 * pixel]],
          [path, []],
        ]) {
          if (!line) continue;
          context.setLineDash([]);
          stroke(line, casing, width + 1.4);
          context.setLineDash(dashes);
          stroke(line, symbol.colour, width);
        }
      }
    });
  }

  /** The row of the smallest basin round a point of the map, if there is one. */
  at({ x, y }, map) {
    const { scale, left, top } = this.placement(map);
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    const holds = ({ path }) => context.isPointInPath(path, (x - left) / scale, (y - top) / scale, "evenodd");
    return this.areas.findLast(holds)?.index;
  }

  placement(map) {
    const [world, origin] = [map.options.crs.scale(map.getZoom()), map.getPixelBounds().min];
    return {
      scale: world / WORLD_PX,
      left: this.corner[0] * world - origin.x,
      top: this.corner[1] * world - origin.y,
    };
  }

  /** Calls `draw` in the paths' own units, with the length of a screen's pixel in them. */
  onMap(context, map, draw) {
    const { scale, left, top } = this.placement(map);
    context.save();
    context.transform(scale, 0, 0, scale, left, top);
    draw(1 / scale);
    context.restore();
  }
}

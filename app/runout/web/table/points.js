// Turns rows and their shapes into the typed arrays that the map draws. It runs in the worker.

import { extent, linearScale, logScale } from "../lib/scale.js";
import { LAPSED, UNRANKED } from "../lib/symbols.js";

// Where Web Mercator's square ends.
const LAST_LATITUDE = 85.051129;

/** `listed` are the indices of the rows to draw. A stale row keeps its rank only if its `verdict` is a warning. */
export function pointsOf(rows, positions, listed, { name, labels }, verdict) {
  const index = Uint32Array.from(listed.filter((at) => positions[at]));
  // From every row, so that a filter does not change what a symbol means.
  const breaks = labels ? [] : breaksOf(rows.map((row) => row[name]).filter(Number.isFinite));
  const rankOf = labels
    ? (value) => labels.indexOf(value)
    : (value) => breaks.filter((limit) => value >= limit).length;
  const rank = Int8Array.from(index, (at) => {
    const row = rows[at];
    const warns = verdict?.labels.indexOf(row[verdict.name]) > 0;
    if (row.stale && (!warns || row[name] == null)) return LAPSED;
    return row[name] == null ? UNRANKED : rankOf(row[name]);
  });
  const stale = Uint8Array.from(index, (at) => Boolean(rows[at].stale));
  const outside = Uint8Array.from(index, (at) => rows[at].in_range === false && !rows[at].error);
  const refused = Uint8Array.from(index, (at) => Boolean(rows[at].error));
  const [latitudes, longitudes] = [0, 1].map((axis) => Float64Array.from(index, (at) => positions[at][axis]));
  const [[south, north], [west, east]] = [extent(latitudes), extent(longitudes)];
  const tally = (values, wanted) => values.filter((value) => value === wanted).length;
  return {
    index,
    rank,
    outside,
    refused,
    stale,
    breaks,
    x: longitudes.map(easting),
    y: latitudes.map(northing),
    bounds: index.length
      ? [
          [south, west],
          [north, east],
        ]
      : null,
    counts: Array.from({ length: labels?.length ?? breaks.length + 1 }, (_, wanted) => tally(rank, wanted)),
    unranked: tally(rank, UNRANKED),
    lapsed: tally(stale, 1),
    outsiders: tally(outside, 1),
    refusals: tally(refused, 1),
    unplaced: listed.length - index.length,
  };
}

/**
 * A polygon's rings or a line's parts, as flat lists of x and y. A slide's line has `stop`: the place in its list
 * of the vertex at which it is likely to stop.
 */
export function shapeOf({ type, coordinates }, index, { stop_longitude, stop_latitude }) {
  const isArea = type.endsWith("Polygon");
  const parts = [coordinates].flat(Number(isArea) + Number(type.startsWith("Multi")));
  const [[west, east], [south, north]] = [0, 1].map((axis) =>
    extent(parts.flat().map((place) => place[axis])),
  );
  const gaps =
    !isArea &&
    stop_latitude != null &&
    parts[0].map(([x, y]) => Math.hypot(x - stop_longitude, y - stop_latitude));
  return {
    index,
    isArea,
    box: [west, south, east, north],
    parts: parts.map((part) => Float64Array.from(part.flatMap(([x, y]) => [easting(x), northing(y)]))),
    stop: gaps ? 2 * gaps.indexOf(extent(gaps)[0]) : null,
  };
}

const easting = (longitude) => longitude / 360 + 0.5;

function northing(latitude) {
  const radians = (Math.max(-LAST_LATITUDE, Math.min(LAST_LATITUDE, latitude)) * Math.PI) / 180;
  return 0.5 - Math.asinh(Math.tan(radians)) / (2 * Math.PI);
}

/** A few round limits between the least and the greatest value. */
function breaksOf(values) {
  const [low, high] = extent(values);
  if (!(high > low)) return [];
  const scale = low > 0 && high / low > 100 ? logScale(low, high) : linearScale(low, high);
  return scale.ticks.filter((tick) => tick > low && tick <= high);
}

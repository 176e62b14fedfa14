// Turns rows into the typed arrays that the map draws. It runs in the worker.

import { extent, linearScale, logScale } from "../lib/scale.js";

// Where Web Mercator's square ends.
const LAST_LATITUDE = 85.051129;

/** `listed` are the indices of the rows to draw. A row without a value has rank -1. */
export function pointsOf(rows, positions, listed, { name, labels }) {
  const index = Uint32Array.from(listed.filter((at) => positions[at]));
  // From every row, so that a filter does not change what a symbol means.
  const breaks = labels ? [] : breaksOf(rows.map((row) => row[name]).filter(Number.isFinite));
  const rankOf = labels
    ? (value) => labels.indexOf(value)
    : (value) => breaks.filter((limit) => value >= limit).length;
  const rank = Int8Array.from(index, (at) => (rows[at][name] == null ? -1 : rankOf(rows[at][name])));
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
    breaks,
    x: longitudes.map((longitude) => longitude / 360 + 0.5),
    y: latitudes.map(northing),
    bounds: index.length
      ? [
          [south, west],
          [north, east],
        ]
      : null,
    counts: Array.from({ length: labels?.length ?? breaks.length + 1 }, (_, wanted) => tally(rank, wanted)),
    unranked: tally(rank, -1),
    outsiders: tally(outside, 1),
    refusals: tally(refused, 1),
    unplaced: listed.length - index.length,
  };
}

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

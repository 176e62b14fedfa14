// Axes. `at(value)` is a value's place from 0 to 1, and `ticks` are round values along the way.

import { powerOfTen } from "./format.js";

/** The least and the greatest, of more values than `Math.min` takes as arguments. */
export const extent = (values) => [
  values.reduce((least, value) => Math.min(least, value), Infinity),
  values.reduce((greatest, value) => Math.max(greatest, value), -Infinity),
];

/** The first of 1, 2, 5, 10, 20 ... that is at least `rough`. */
export function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough * (1 - 1e-9));
}

export function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

/** With `round`, the axis is widened to end on ticks. */
export function linearScale(low, high, { steps = 5, round = true } = {}) {
  if (!(high > low)) high = low + (Math.abs(low) || 1);
  const step = roundStep((high - low) / steps);
  if (round) [low, high] = [Math.floor(low / step) * step, Math.ceil(high / step) * step];
  return { at: (value) => (value - low) / (high - low), ticks: multiples(step, low, high) };
}

export function logScale(low, high) {
  const [first, least] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const step = Math.max(1, Math.ceil((least - first) / 5));
  const last = first + step * Math.max(1, Math.ceil((least - first) / step));
  return {
    at: (value) => (Math.log10(value) - first) / (last - first),
    ticks: multiples(step, 0, last - first).map((power) => Number(`1e${first + power}`)),
    log: true,
    // Labels of many digits would run into each other.
    print: first < -3 || last > 6 ? (tick) => powerOfTen(Math.round(Math.log10(tick))) : undefined,
  };
}

/** An axis for amounts: from zero, or logarithmic if they differ by a large factor. */
export function amountScale(values) {
  const [low, high] = extent(values);
  return low > 0 && high / low > 8 ? logScale(low, high) : linearScale(Math.min(0, low), high, { steps: 4 });
}

/** A place from 0 to 1 as a CSS length. */
export const along = (share) => `${(100 * share).toFixed(2)}%`;

// Numbers, units and times as people print them. Downloads keep every digit.

const SUPERSCRIPTS = Object.fromEntries([..."-0123456789"].map((sign, at) => [sign, "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"[at]]));
const superscript = (digits) => [...digits].map((sign) => SUPERSCRIPTS[sign]).join("");
const PLAIN = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 15 });
const TIME = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });
const ZONED_TIME = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

export const powerOfTen = (exponent) => `10${superscript(String(exponent))}`;

/** Three significant digits by default: no model here knows a fourth. */
export function number(value, digits = 3) {
  if (value == null) return "–";
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  if (size === 0 || (size >= 1e-4 && size < 1e10)) return PLAIN.format(rounded || 0).replace("-", "−");
  return scientific(rounded, digits);
}

/** Always with a power of ten. */
export function scientific(value, digits = 3) {
  const [mantissa, exponent] = Number(value.toPrecision(digits)).toExponential().split("e");
  const power = powerOfTen(Number(exponent));
  return mantissa === "1" ? power : `${mantissa.replace("-", "−")}\u00a0×\u00a0${power}`;
}

/** A number that a user gave, or a count. */
export const exact = (value) => number(value, 12);

export const count = (amount, noun) => `${exact(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** Rounding must not turn a chance into a certainty. */
export function chance(share) {
  if (share == null) return "–";
  if (share < 0.01) return "<1%";
  return share > 0.99 ? ">99%" : `${Math.round(share * 100)}%`;
}

export const percent = (share) => `${number(share * 100)}%`;

/** "m3/s" as "m³/s". A pure number has no unit to print. */
export function unit(code) {
  if (!code || code === "1") return "";
  if (code === "deg") return "°";
  return code
    .replace(/^1\//, "per ")
    .replace(/(?<=[a-z)])\^?(-?\d+)(?![\d.])/gi, (_, power) => superscript(power));
}

export function withUnit(text, code) {
  const symbol = unit(code);
  return symbol && symbol !== "°" ? `${text}\u00a0${symbol}` : text + symbol;
}

/** Prints the powers in a sentence, as in "10^4 m3". */
export function powers(text) {
  return text.replace(/(?<=\b(?:k?m|s))[23]\b|\^-?\d+(?!\.?\d)/g, (power) =>
    superscript(power.replace("^", "")),
  );
}

/** In the reader's own time zone. */
export const time = (iso, { withZone } = {}) => (withZone ? ZONED_TIME : TIME).format(new Date(iso));

const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

/** NaN for anything but a plain decimal: "1,500" means two different numbers to different readers. */
export const parseNumber = (text) => (DECIMAL.test(text) ? Number(text) : NaN);

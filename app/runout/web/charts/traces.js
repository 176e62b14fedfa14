// Seismograms with the events that were picked in them. Each stretch of recording has its own time axis.

import { folded } from "../form/field.js";
import { button, el, fill, menu } from "../lib/dom.js";
import { count, number, withUnit } from "../lib/format.js";
import { extent, linearScale } from "../lib/scale.js";
import { Chart } from "./chart.js";

const MOST_CHANNELS = 24;
// More numbers than this would run into each other.
const MOST_NUMBERED = 30;
const PARTS_OPEN_AT_FIRST = 4;
// A view of fewer of the preview's spans than this would show their steps, and not the signal.
const FEWEST_SPANS = 40;

/** `traces` are previews from /v1/waveforms, where a channel with gaps has several. `rows` are its events. */
export function tracesPicture({ traces, rows, left_out }) {
  const events = rows.map(({ start_s, end_s }, at) => {
    const leftOut = new Set(left_out[at].map((place) => traces[place].channel));
    return { start_s, end_s, number: at + 1, leftOut };
  });
  const parts = partsOf(traces);
  function section(part, at) {
    const own = events.filter((event) => overlaps(event, part.start_s, part.end_s));
    const place = el("div.stack");
    const length = withUnit(number(part.end_s - part.start_s), "s");
    const node = folded(`Part ${at + 1} of ${parts.length}: ${length}, ${count(own.length, "event")}`, place);
    node.addEventListener("toggle", () => fill(place, zoomable(part, own)), { once: true });
    node.open = at < PARTS_OPEN_AT_FIRST;
    return node;
  }
  const key =
    "Shading marks the events, in the order of the table, on the channels that they were measured on. " +
    "Each channel is scaled to its own peak in view. Drag across a trace to zoom.";
  return el(
    "section.stack",
    parts.length === 1 ? zoomable(parts[0], events) : parts.map(section),
    el("p.hint", key),
  );
}

const overlaps = ({ start_s, end_s }, from, to) => start_s < to && end_s > from;

/** Groups the traces that overlap in time. */
function partsOf(traces) {
  const parts = [];
  for (const trace of traces.toSorted((one, other) => one.start_s - other.start_s)) {
    if (!(trace.start_s < parts.at(-1)?.end_s)) parts.push({ ...trace, traces: [] });
    const part = parts.at(-1);
    part.traces.push(trace);
    part.end_s = Math.max(part.end_s, trace.end_s);
  }
  return parts;
}

function zoomable({ start_s, end_s, traces }, events) {
  const plots = el("div.traces");
  const [finest] = extent(traces.map(stepOf));
  let [from, to] = [start_s, end_s];

  function view(middle, length) {
    length = Math.min(end_s - start_s, Math.max(length, FEWEST_SPANS * finest));
    from = Math.max(start_s, Math.min(middle - length / 2, end_s - length));
    to = from + length;
    const drag = (one, other) => view(from + (length * (one + other)) / 2, length * Math.abs(other - one));
    fill(plots, channelCharts(traces, events, from, to, drag));
  }

  const move = (text, shift, factor) =>
    button(text, () => view((from + to) / 2 + shift * (to - from), factor * (to - from)));
  function toEvent(at) {
    const event = events[at] ?? { start_s, end_s };
    view((event.start_s + event.end_s) / 2, 2 * (event.end_s - event.start_s));
  }
  toEvent();
  const choices = [["", "All of it"], ...events.map(({ number }, at) => [at, `Event ${number}`])];
  const moves = [
    move("Zoom in", 0, 0.5),
    move("Zoom out", 0, 2),
    move("Earlier", -0.5, 1),
    move("Later", 0.5, 1),
  ];
  return [el("div.buttons", menu("Go to", choices, toEvent), moves), plots];
}

function channelCharts(traces, events, from, to, drag) {
  const channels = [...Map.groupBy(traces, (trace) => trace.channel)];
  const shown = channels.slice(0, MOST_CHANNELS);
  const time = linearScale(from, to, { steps: 8, round: false });
  const inView = events.filter((event) => overlaps(event, from, to));
  const toNumber = new Set(inView.length <= MOST_NUMBERED ? inView : []);
  const charts = shown.map(([name, pieces], place) => {
    const isLast = place === shown.length - 1;
    const x = isLast ? { ...time, title: "Time from the record’s start (s)" } : { ...time, ticks: [] };
    const envelopes = pieces.map((piece) => envelope(piece).filter(([at]) => at >= from && at <= to));
    const [, peak] = extent([
      0,
      ...envelopes.flat().map(([, least, greatest]) => Math.max(-least, greatest)),
    ]);
    const isLeftOut = events.length > 0 && events.every(({ leftOut }) => leftOut.has(name));
    const marked = inView.filter(({ leftOut }) => !leftOut.has(name));
    const remark = isLeftOut ? " left out" : ` peak ${withUnit(number(peak, 2), "m/s")}`;
    const title = [name, el("span.muted", remark)];
    const y = { ...linearScale(-peak, peak, { round: false }), ticks: [], title };
    const chart = new Chart(`Ground velocity of ${name}, with ${count(marked.length, "event")} marked`, x, y);
    for (const event of marked) {
      const numeral = toNumber.delete(event) && String(event.number);
      chart.span(Math.max(from, event.start_s), Math.min(to, event.end_s), numeral);
    }
    chart.node.classList.toggle("left-out", isLeftOut);
    for (const points of envelopes) chart.band(points, "trace");
    return chart.onDrag(drag).node;
  });
  const cut = `These are the first ${shown.length} of ${channels.length} channels.`;
  return [el("div", charts), shown.length < channels.length && el("p.hint", cut)];
}

const stepOf = ({ start_s, end_s, min_m_s }) => (end_s - start_s) / min_m_s.length;

const envelope = (trace) =>
  trace.min_m_s.map((least, at) => [trace.start_s + (at + 0.5) * stepOf(trace), least, trace.max_m_s[at]]);

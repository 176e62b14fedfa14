// A record's channels on one time axis, with the events that were picked in it.

import { el } from "../lib/dom.js";
import { count, number, withUnit } from "../lib/format.js";
import { extent, linearScale } from "../lib/scale.js";
import { Chart } from "./chart.js";

const MOST_CHANNELS = 24;
// More numbers than this would run into each other.
const MOST_NUMBERED = 30;

/** `traces` are previews from /v1/waveforms, where a channel with gaps has several. `events` are its rows. */
export function tracesPicture(traces, events) {
  const channels = [...Map.groupBy(traces, (trace) => trace.channel)];
  const shown = channels.slice(0, MOST_CHANNELS);
  const span = extent(traces.flatMap((trace) => [trace.start_s, trace.end_s]));
  const time = linearScale(...span, { steps: 8, round: false });
  const charts = shown.map(([name, pieces], place) => {
    const x =
      place === shown.length - 1
        ? { ...time, title: "Time from the record’s start (s)" }
        : { ...time, ticks: [] };
    const [, peak] = extent(pieces.flatMap((piece) => [...piece.min_m_s, ...piece.max_m_s]).map(Math.abs));
    const title = [name, el("span.muted", ` peak ${withUnit(number(peak, 2), "m/s")}`)];
    const y = { ...linearScale(-peak, peak, { round: false }), ticks: [], title };
    const chart = new Chart(`Ground velocity of ${name}, with ${count(events.length, "event")} marked`, x, y);
    const numbered = place === 0 && events.length <= MOST_NUMBERED;
    events.forEach((event, at) => chart.span(event.start_s, event.end_s, numbered && String(at + 1)));
    for (const piece of pieces) chart.band(envelope(piece), "trace");
    return chart.node;
  });
  const cut =
    shown.length < channels.length && ` These are the first ${shown.length} of ${channels.length} channels.`;
  const key = "Shading marks the events, in the order of the table. Each channel is scaled to its own peak.";
  return el("section.stack", el("div.traces", charts), el("p.hint", key, cut));
}

function envelope({ start_s, end_s, min_m_s, max_m_s }) {
  const step = (end_s - start_s) / min_m_s.length;
  return min_m_s.map((least, at) => [start_s + (at + 0.5) * step, least, max_m_s[at]]);
}

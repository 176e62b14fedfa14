// A plot on two axes. Its lines stretch with the page, and its text, being HTML, keeps its size.

import { el, spaceOut, svg } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { along } from "../lib/scale.js";

const SIZE = 1000;
const LEAST_DRAG_PX = 5;

/** `x` and `y` are scales, each with an optional `title` and `print`. `name` says what it shows. */
export class Chart {
  constructor(name, x, y) {
    Object.assign(this, { x, y });
    this.drawing = svg("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" });
    const labels = x.ticks.map((tick) =>
      el("span.x-tick", { style: { left: along(x.at(tick)) } }, printed(x, tick)),
    );
    this.area = el(
      "div.plot",
      { role: "img", "aria-label": name },
      y.ticks.map((tick) =>
        el("span.y-tick", { style: { bottom: along(y.at(tick)) } }, el("span", printed(y, tick))),
      ),
      labels,
      this.drawing,
    );
    this.node = el(
      "figure.chart",
      y.title && el("figcaption", y.title),
      spaceOut(this.area, labels),
      x.title && el("p.x-title", x.title),
    );
  }

  /** Through `[x, y]` points. A null breaks it. */
  line(points, kind = "line") {
    return this.path(
      kind,
      runs(points).map((run) => this.through(run)),
    );
  }

  /** Between the bounds of `[x, low, high]` points. */
  band(points, kind = "band") {
    const outline = (run) => [...run, ...run.map(([x, , high]) => [x, high]).reverse()];
    return this.path(
      kind,
      runs(points).map((run) => `${this.through(outline(run))}Z`),
    );
  }

  /** A point, with a whisker if it has bounds. */
  dot(x, y, { low, high, outside } = {}) {
    if (low != null && high != null)
      this.line(
        [
          [x, low],
          [x, high],
        ],
        "whisker",
      );
    const style = { left: along(this.x.at(x)), bottom: along(this.y.at(y)) };
    this.area.append(el("span.dot", { style, class: outside ? "outside" : null }));
    return this;
  }

  /** Shades a stretch of the x axis. */
  span(from, to, text, kind) {
    const style = { left: along(this.x.at(from)), width: along(this.x.at(to) - this.x.at(from)) };
    this.drawing.before(el("span.span", { style, class: kind }, text && el("span", text)));
    return this;
  }

  /** A vertical line. Its text stands on the side that has more room. */
  rule(x, text, kind) {
    const words = text && el("span", { class: this.x.at(x) > 0.5 ? "before" : null }, text);
    this.area.append(el("span.rule", { style: { left: along(this.x.at(x)) }, class: kind }, words));
    return this;
  }

  /** Gives a function that moves a vertical line to a value, or hides it. */
  cursor() {
    const line = this.area.appendChild(el("span.rule", { hidden: true }));
    return (x) => {
      line.hidden = x == null;
      line.style.left = along(this.x.at(x ?? 0));
    };
  }

  /** Where a pointer is along the x axis, from 0 to 1. */
  shareAt({ clientX }) {
    const { left, width } = this.area.getBoundingClientRect();
    return Math.min(1, Math.max(0, (clientX - left) / width));
  }

  /** Calls `chosen` with the two shares of the x axis between which a mouse was dragged. */
  onDrag(chosen) {
    const { area } = this;
    area.onpointerdown = (down) => {
      if (down.pointerType === "touch" || down.button) return;
      const [start, shade] = [this.shareAt(down), area.appendChild(el("span.span.stops"))];
      area.setPointerCapture(down.pointerId);
      area.onpointermove = (event) => {
        const end = this.shareAt(event);
        Object.assign(shade.style, {
          left: along(Math.min(start, end)),
          width: along(Math.abs(end - start)),
        });
      };
      area.onpointerup = (event) => {
        area.onpointermove = area.onpointerup = null;
        shade.remove();
        if (Math.abs(event.clientX - down.clientX) > LEAST_DRAG_PX) chosen(start, this.shareAt(event));
      };
    };
    return this;
  }

  path(kind, pieces) {
    this.drawing.append(svg(`path.${kind}`, { d: pieces.join("") }));
    return this;
  }

  through(points) {
    const place = ([x, y]) => `${(SIZE * this.x.at(x)).toFixed(1)} ${(SIZE * (1 - this.y.at(y))).toFixed(1)}`;
    return `M${points.map(place).join("L")}`;
  }
}

const printed = (scale, tick) => (scale.print ? scale.print(tick) : number(tick, 8));

function runs(points) {
  const found = [[]];
  for (const point of points) {
    if (point.includes(null)) found.push([]);
    else found.at(-1).push(point);
  }
  return found.filter((run) => run.length);
}

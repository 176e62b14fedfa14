// A plot on two axes. Its lines stretch with the page, and its text, being HTML, keeps its size.

import { el, svg } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { along } from "../lib/scale.js";

const SIZE = 1000;

/** `x` and `y` are scales, each with an optional `title` and `print`. `name` says what it shows. */
export class Chart {
  constructor(name, x, y) {
    Object.assign(this, { x, y });
    this.drawing = svg("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" });
    this.area = el(
      "div.plot",
      { role: "img", "aria-label": name },
      y.ticks.map((tick) =>
        el("span.y-tick", { style: { bottom: along(y.at(tick)) } }, el("span", printed(y, tick))),
      ),
      x.ticks.map((tick) => el("span.x-tick", { style: { left: along(x.at(tick)) } }, printed(x, tick))),
      this.drawing,
    );
    this.node = el(
      "figure.chart",
      y.title && el("figcaption", y.title),
      this.area,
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
  span(from, to, text) {
    const style = { left: along(this.x.at(from)), width: along(this.x.at(to) - this.x.at(from)) };
    this.drawing.before(el("span.span", { style }, text && el("span", text)));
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

// A Leaflet map with a scale, the base map if one is set, and a canvas to draw on.

import * as Leaflet from "../leaflet/leaflet-src.esm.js";
import { el } from "../lib/dom.js";
import { notice } from "../lib/notices.js";
import { drawGraticule } from "./graticule.js";

const CLOSEST_FIT = 15;

/** A tile that fails leaves a blank, which could pass for empty ground, so the map says so. */
function addBasemap(map, url) {
  const warning = Leaflet.control({ position: "topright" });
  warning.onAdd = () => notice("caution", null, el("p", "Some of the base map could not be loaded."));
  Leaflet.tileLayer(url, { maxZoom: 19 })
    .on("tileerror", () => warning.addTo(map))
    .addTo(map);
  map.on("zoomstart viewprereset", () => warning.remove());
}

export class MapCanvas {
  /** `under(context, map)` draws beneath the graticule, and `over` above it. `pick(point)` hears of a click. */
  constructor(basemap, { under, over, pick }) {
    const name =
      "Map of the sites. Arrow keys move it, and plus and minus zoom. The table lists the same sites.";
    this.node = el("div.map", { role: "group", "aria-label": name });
    Object.assign(this, { under, over });
    // The canvas is drawn afresh for each view, so no zoom is animated. The wheel still scrolls the page.
    const map = (this.map = Leaflet.map(this.node, {
      zoomAnimation: false,
      fadeAnimation: false,
      zoomControl: false,
      attributionControl: false,
      scrollWheelZoom: false,
      trackResize: false,
      // Tiles blur between their zooms. Without them, the map can fit its sites closely.
      zoomSnap: basemap.url ? 1 : 0.25,
      maxZoom: 19,
    }).setView([0, 0], 1));
    Leaflet.control.zoom({ position: "bottomright" }).addTo(map);
    Leaflet.control.scale({ imperial: false }).addTo(map);
    if (basemap.url) addBasemap(map, basemap.url);
    this.canvas = map.getPane("overlayPane").appendChild(el("canvas"));
    map.on("move zoom", () => this.redraw());
    map.on("click", ({ containerPoint }) => pick(containerPoint));
    map.on("focus", () => map.scrollWheelZoom.enable());
    map.on("blur", () => map.scrollWheelZoom.disable());
    new ResizeObserver(() => this.resized()).observe(this.node);
  }

  /** Shows all of `[[south, west], [north, east]]`, as soon as the map has a size. */
  fit(bounds) {
    this.wanted = bounds;
    this.resized();
  }

  resized() {
    if (!this.node.clientWidth) return;
    this.node.style.setProperty("--drawn-width", this.node.offsetWidth);
    this.node.style.setProperty("--drawn-height", this.node.offsetHeight);
    this.map.invalidateSize();
    if (this.wanted)
      this.map.fitBounds(this.wanted, { padding: [24, 24], maxZoom: CLOSEST_FIT, animate: false });
    this.wanted = null;
    this.redraw();
  }

  popup(position, content) {
    this.map.panInside(position, { padding: [24, 24], animate: false });
    Leaflet.popup({ maxWidth: 240, maxHeight: 220, offset: [0, 0] })
      .setLatLng(position)
      .setContent(content)
      .openOn(this.map);
  }

  redraw() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => {
      const { canvas, map } = this;
      const { x, y } = map.getSize();
      Object.assign(canvas, { width: x * devicePixelRatio, height: y * devicePixelRatio });
      Object.assign(canvas.style, { width: `${x}px`, height: `${y}px` });
      Leaflet.DomUtil.setPosition(canvas, map.containerPointToLayerPoint([0, 0]));
      const context = canvas.getContext("2d");
      context.scale(devicePixelRatio, devicePixelRatio);
      if (!x) return;
      this.under(context, map);
      drawGraticule(context, map);
      this.over(context, map);
    });
  }
}

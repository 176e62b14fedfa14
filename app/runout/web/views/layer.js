// The latest result of every located site: the layer that GIS tools get from /ogc.

import { simulatedNotice } from "../answer/evidence.js";
import { grid } from "../form/field.js";
import { scenarioField } from "../form/options.js";
import { el, fill } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { address } from "../lib/http.js";
import { empty, eventually } from "../lib/notices.js";
import { PROVENANCE } from "../table/columns.js";
import { rowsSection } from "../table/results.js";
import { Rows } from "../table/rows.js";

const SITES_PER_PAGE = 5000;

export function layerView(task) {
  const scenario = scenarioField(null);
  const results = el("div");

  function show(event) {
    event?.preventDefault();
    fill(
      results,
      eventually(() => layer(task, scenario.value)),
    );
  }

  show();
  return el(
    "div.stack",
    results,
    el("form.panel.filters", { onsubmit: show }, grid([scenario]), el("button", "Map this scenario")),
    el(
      "p.muted.small",
      "QGIS and ArcGIS can add this layer, as OGC API Features, from ",
      el("code", address("ogc")),
    ),
  );
}

async function layer(task, scenario) {
  const rows = await Rows.ofLayer(`ogc/collections/${task.name}/items`, { scenario, limit: SITES_PER_PAGE });
  const { tally } = rows;
  if (!tally.all) {
    return empty(
      "No site on this map yet",
      el("p", "A site appears once it is answered with a latitude and a longitude."),
    );
  }
  return el(
    "article.panel.stack",
    el("h2", `${scenario ? `What-if “${scenario}”` : "Latest results"}: ${count(tally.all, "site")}`),
    tally.simulated && simulatedNotice("simulated"),
    await rowsSection(task, rows, ["site_id"], PROVENANCE),
  );
}

// The latest result of every located site: the layer that GIS tools get from /ogc.

import { simulatedNotice } from "../answer/evidence.js";
import { grid, keepInAddress } from "../form/field.js";
import { scenarioChoice } from "../form/options.js";
import { el, fill } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { address } from "../lib/http.js";
import { empty, eventually } from "../lib/notices.js";
import { PROVENANCE } from "../table/columns.js";
import { rowsSection, verdictCounts } from "../table/results.js";
import { Rows } from "../table/rows.js";

const SITES_PER_PAGE = 5000;

export function layerView(task, state) {
  const gis = "QGIS and ArcGIS can add this layer, as OGC API Features, from ";
  return eventually(async () => {
    const scenario = await scenarioChoice(task, "None: the real results", state.values.scenario);
    const [form, results] = [el("form.panel.filters", grid([scenario])), el("div")];
    const show = () =>
      fill(
        results,
        eventually(() => layer(task, scenario.value, state)),
      );
    keepInAddress(form, [scenario], state);
    form.addEventListener("input", show);
    form.hidden = scenario.control.length === 1;
    show();
    return [form, results, el("p.muted.small", gis, el("code", address("ogc")))];
  });
}

async function layer(task, scenario, state) {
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
    await verdictCounts(task, rows, "site"),
    tally.simulated && simulatedNotice("simulated"),
    await rowsSection(task, rows, { leading: ["site_id"], trailing: PROVENANCE, state }),
  );
}

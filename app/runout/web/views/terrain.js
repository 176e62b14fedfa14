// Terrain: rasters and outlines in; basins, channels or slide paths over their hillshade, out.

import { mainOutput } from "../answer/verdict.js";
import { Chart } from "../charts/chart.js";
import { FileField, partsOf } from "../form/drop.js";
import { Field, folded, grid, valuesOf } from "../form/field.js";
import { fieldsOf } from "../form/inputs.js";
import { levelField, modelField, readingFields, scenarioField } from "../form/options.js";
import { workbench } from "../form/workbench.js";
import { json, upload } from "../lib/api.js";
import { el, fill, menu } from "../lib/dom.js";
import { exact } from "../lib/format.js";
import { boundsText, label, labelWithUnit, valueWithUnit } from "../lib/names.js";
import { extent, linearScale } from "../lib/scale.js";
import { keepHillshade } from "../map/shapes.js";
import { tableResults, verdictCounts } from "../table/results.js";
import { Rows } from "../table/rows.js";
import { along } from "./profile.js";

const HILLSHADE_PX = 1600;
const STAGE_MS = 1500;
const MOST_CHARTED = 200;
const MOST_SENTENCES = 5;
const FILES = {
  dem: { title: "Terrain model", meaning: "Elevations, as GeoTIFF or Esri ASCII.", required: true },
  outlets: {
    meaning: "Points whose basins you want, as a table or a GIS file. Without them, every channel is scored.",
  },
  releases: {
    title: "Slide releases",
    meaning: "Points or polygons where slides start, as a table or a GIS file.",
    required: true,
  },
  dnbr: { title: "Burn: dNBR", meaning: "A raster." },
  severity: { title: "Burn: severity", meaning: "A raster of classes 1 to 4. Without it, dNBR gives them." },
  soil_kf: { title: "Soil KF map", meaning: "A raster, or polygons with a column KFFACT." },
  perimeter: { title: "Fire perimeter", meaning: "Polygons. Ground outside them is unburned." },
};
const PLACES = ["outlets", "releases"];
const amount = (name, title, unit, meaning) => ({
  name,
  title,
  unit,
  meaning,
  minimum: 0,
  minimum_allowed: true,
  maximum: Infinity,
  limits: "at least 0",
});
const FOR_BASINS = [
  amount("snap_m", "Farthest move of an outlet", "m", "To its channel. 100 unless you say."),
  amount("min_area_km2", "Smallest basin", "km2", "A channel starts here. 0.025 unless you say."),
  amount(
    "max_area_km2",
    "Largest basin",
    "km2",
    "A larger one is not scored, but can still flood. Unless you say, 8 with a burn and 50 without.",
  ),
  amount("max_length_m", "Longest segment", "m", "500 unless you say."),
  amount("dnbr_scale", "dNBR scale", "1", "1000 if it runs from −1 to 1."),
  {
    name: "dnbr_breaks",
    title: "dNBR breaks",
    meaning: "Where low, moderate and high severity start: 125,250,500.",
  },
  amount("min_burned_area_km2", "Least burned area", "km2", "Above a segment. 0.01 unless you say."),
  amount("min_burned_fraction", "Least burned share", "1", "Outside the perimeter. 0.25 unless you say."),
  amount("min_gradient", "Least gradient", "1", "Outside the perimeter. 0.12 unless you say."),
  amount("max_confinement_deg", "Widest confinement", "deg", "Outside the perimeter. 174 unless you say."),
];
const FOR_FILES = [
  { name: "crs", title: "Coordinate system", meaning: "For any file that states none, as in EPSG:32611." },
  {
    name: "elevation_unit",
    choices: [
      ["m", "Metres"],
      ["ft", "Feet"],
    ],
    blank: "From the file",
  },
  { name: "layer", meaning: "For a GIS file with several." },
];

/** A number, or several with spaces between them. A comma could be a decimal mark. */
class ValuesField extends Field {
  get value() {
    return this.text ? (this.input.unit ? this.text.split(/[\s;]+/) : this.text) : undefined;
  }

  set value(value) {
    super.value = value;
  }

  check() {
    if (!this.text || !this.input.unit) return null;
    // "20 000" is one number to many readers, and would be scored as 20 and as 0.
    if (/\d\s+\d{3}\b/.test(this.text))
      return "Put a semicolon between values, and no separator for thousands.";
    return this.value.map((text) => this.checkNumber(text)).find(Boolean) ?? null;
  }
}

const hasSlides = (task) => task.terrain.files.includes("releases");

/** The task as terrain asks it. A slide is asked as a profile is. */
export const onTerrain = (task) => (hasSlides(task) ? along(task) : task);

export function terrainView(task, state) {
  const asked = onTerrain(task);
  const [dem, ...others] = task.terrain.files.map((name) => new FileField({ name, ...FILES[name] }));
  const { max_cell_m, inputs: measured } = task.terrain;
  if (max_cell_m) dem.hint.append(` Its cells must be ${exact(max_cell_m)} m or finer.`);
  const places = others.filter(({ name }) => PLACES.includes(name));
  const burn = others.filter((file) => !places.includes(file));
  // Any of them may come as a column of the outlets or releases, so only the server knows what is missing.
  const inputs = fieldsOf(asked, asked.inputs, { Kind: ValuesField, required: false });
  const isNeeded = ({ name }) => asked.inputs.some((input) => input.name === name && input.required);
  const [found, given] = [true, false].map((is) =>
    inputs.filter(({ name }) => measured.includes(name) === is),
  );
  for (const { hint } of given.filter(isNeeded))
    hint.prepend(el("strong", `Required, unless the ${places[0].name} give it. `));
  const needsBurn = measured.some((name) => /burn|dnbr/.test(name));
  const options = [modelField(task), scenarioField(), levelField()];
  const [network, reading] = [hasSlides(task) ? [] : FOR_BASINS, FOR_FILES].map((some) =>
    some.map((option) => new Field(option)),
  );
  reading.push(...readingFields("decimal", "encoding"));
  const files = [dem, ...others];
  const several = "For a row of each value, such as several storms, type them with semicolons between.";
  return workbench({
    task: asked,
    state,
    fields: [...inputs, ...files, ...options, ...network, ...reading],
    content: [
      el(
        "h2",
        hasSlides(task) ? "Trace slides down a terrain model" : "Find basins and channels on a terrain model",
      ),
      el("div.drops", dem.node, places[0].node),
      needsBurn && grid(burn),
      given.length > 0 &&
        el("fieldset.stack", el("legend", "What terrain cannot give"), grid(given), el("p.hint", several)),
      grid(options),
      found.length > 0 && folded("Your own values, in place of the terrain’s", grid(found)),
      network.length > 0 && folded("Which channels are scored", !needsBurn && grid(burn), grid(network)),
      folded("If a file is not read as it should be", grid(reading)),
    ],
    verb: hasSlides(task) ? "Trace the slides" : "Score the terrain",
    stacked: true,
    async ask(job) {
      const query = { ...valuesOf([...inputs, ...options, ...network, ...reading]), preview: HILLSHADE_PX };
      const sent = upload(`v1/terrain/${task.name}`, query, partsOf(files), { ...job, beforeRows: true });
      const timer = setInterval(() => tellStage(task, job), STAGE_MS);
      const { id, answer } = await sent.finally(() => clearInterval(timer));
      if (answer) await keepHillshade(answer.hillshade);
      return terrainResults(task, await json(`v1/requests/${id}`));
    },
  });
}

/** Only the worker that has the run knows its stage, so there may be nothing to tell. */
async function tellStage(task, { stage, signal }) {
  const runs = await json("v1/terrain/progress").catch(() => []);
  const run = runs.findLast((each) => each.task === task.name);
  if (run && !signal.aborted) stage(run.stage);
}

export async function terrainResults(task, record, state) {
  const [asked, rows] = [onTerrain(task), await Rows.ofTerrain(record.id)];
  const { readings, varied } = record.answer;
  const naming = readings.site_id?.header ?? "site_id";
  const kind = hasSlides(task)
    ? "slide"
    : rows.tally.filled.includes("terminal")
      ? "channel segment"
      : "basin";
  const noun = varied.length ? "row" : kind;
  const each =
    varied.length > 0 &&
    `Each ${kind} has a row for each ${asked.inputs
      .filter(({ name }) => varied.includes(name))
      .map(label)
      .join(" and ")
      .toLowerCase()}. `;
  const lead = el(
    "div",
    await verdicts(asked, rows, kind, varied),
    el("p.detail", each, await greatest(asked, rows, naming)),
  );
  const after = hasSlides(task) && (await speeds(asked, rows, naming, varied));
  return tableResults(asked, record, rows, { noun, lead, after, state, leading: [naming, ...varied] });
}

/** Each of a few storms has a sentence of its own. Counted together, they would tell nothing of any. */
async function verdicts(task, rows, kind, [name, ...others]) {
  if (!name) return verdictCounts(task, rows, kind);
  const values = await rows.distinct(name);
  if (others.length || values.length > MOST_SENTENCES) return verdictCounts(task, rows, "row");
  return Promise.all(values.map((value) => verdictCounts(task, rows, kind, { [name]: value })));
}

async function greatest(task, rows, naming) {
  const output = mainOutput(task, [Object.fromEntries(rows.tally.filled.map((name) => [name, true]))]);
  const row = await rows.greatest(output.name);
  if (row[output.name] == null) return null;
  const bounds = boundsText(task, output, row, valueWithUnit);
  const value = `${valueWithUnit(task, output, row[output.name])}${bounds ? ` (${bounds})` : ""}`;
  return `The greatest ${label(output).toLowerCase()} is ${value}, at ${row[naming]}.`;
}

/** The speed of a chosen slide along its path. */
async function speeds(task, rows, naming, varied) {
  const slides = (await rows.page(0, MOST_CHARTED)).map(({ row }) => row).filter((row) => !row.error);
  const [[distance], [speed]] = [task.profile.place, task.profile.point_outputs];
  const nameOf = (row) => [row[naming], ...varied.map((name) => row[name])].join(", ");
  const place = el("div.along");
  function draw(at) {
    const row = slides[at];
    const [places, values, low, high] = [
      distance.name,
      speed.name,
      `${speed.name}_low`,
      `${speed.name}_high`,
    ].map((name) => row[name] ?? []);
    const chart = new Chart(
      `${label(speed)} of ${nameOf(row)}`,
      { ...linearScale(0, places.at(-1)), title: labelWithUnit(distance) },
      { ...linearScale(0, extent([...values, ...high])[1], { steps: 3 }), title: labelWithUnit(speed) },
    );
    chart
      .band(places.map((x, at) => [x, low[at] ?? null, high[at] ?? null]))
      .line(places.map((x, at) => [x, values[at]]));
    if (row.stop_latitude != null) chart.rule(row[task.profile.stop], "Likely stop", "stop");
    fill(place, chart.node).classList.toggle("extrapolated", !row.in_range);
  }
  if (!slides.length) return null;
  draw(0);
  const runOn = slides.filter((row) => row.farthest_stop_latitude == null).map(nameOf);
  const beyond =
    runOn.length > 0 &&
    el("p.flag", `These may run on past the end of their drawn path: ${runOn.join("; ")}.`);
  return [
    beyond,
    menu(
      "Slide",
      slides.map((row, at) => [at, nameOf(row)]),
      draw,
    ),
    place,
  ];
}

// A task asked along a surveyed line of ground.

import { answerPicture } from "../answer/answer.js";
import { Chart } from "../charts/chart.js";
import { Field, folded, grid, valuesOf } from "../form/field.js";
import { fieldsOf, inputsSection, siteFields } from "../form/inputs.js";
import { levelField, modelField, scenarioField } from "../form/options.js";
import { workbench } from "../form/workbench.js";
import { json } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { parseNumber } from "../lib/format.js";
import { label, labelWithUnit } from "../lib/names.js";
import { empty } from "../lib/notices.js";
import { extent, linearScale } from "../lib/scale.js";

const KEY =
  "Shading is the interval; where it fills to the top, it has no upper bound. Lines only join the points.";

/** Two columns of numbers, typed or pasted from a spreadsheet. */
class PointsField extends Field {
  get pairs() {
    return this.text.split("\n").map((line) =>
      line
        .trim()
        .split(/\s*[;\s]\s*|, /)
        .map(parseNumber),
    );
  }

  check() {
    const bad = this.pairs.findIndex((pair) => pair.length !== 2 || pair.some(Number.isNaN));
    return (
      super.check() ?? (bad < 0 ? null : `Line ${bad + 1} is not two numbers with a space between them.`)
    );
  }
}

/** The task as a profile asks it: its models, with the profile's inputs and outputs. */
const along = (task) => ({ ...task, inputs: task.profile.inputs, outputs: task.profile.outputs });

export function profileView(task) {
  const { summary, example, place, example_points } = task.profile;
  const [inputs, site] = [fieldsOf(along(task), task.profile.inputs), siteFields(task)];
  const [model, ...options] = [modelField(task), levelField(), scenarioField()];
  const points = new PointsField({
    name: "points",
    title: place.map(labelWithUnit).join(" and "),
    meaning: "A point on each line, from the top down. You can paste two columns from a spreadsheet.",
    required: true,
    lines: 7,
  });
  points.value = example_points.map((pair) => pair.join(" ")).join("\n");
  return workbench({
    fields: [...inputs, points, model, ...site, ...options],
    content: [
      inputsSection(inputs, example),
      points.node,
      grid([model]),
      folded("Site, interval and scenario", grid([...site, ...options])),
    ],
    verb: "Predict",
    placeholder: empty("No answer yet", el("p", summary)),
    async ask() {
      const surveyed = points.pairs.map(([x, z]) => ({ [place[0].name]: x, [place[1].name]: z }));
      const body = { ...valuesOf([...inputs, ...site]), points: surveyed };
      return profilePicture(task, await json(`v1/profile/${task.name}`, valuesOf([model, ...options]), body));
    },
  });
}

export function profilePicture(task, answer) {
  const [distance, elevation] = task.profile.place;
  const series = (...names) =>
    answer.points.map((point) => [distance.name, ...names].map((name) => point[name] ?? null));
  const x = { ...linearScale(...extent(series().flat()), { round: false }), title: labelWithUnit(distance) };

  function chart(field, ...names) {
    const values = series(...names).flatMap(([, ...amounts]) => amounts.filter((amount) => amount !== null));
    const y = {
      ...linearScale(...extent(values.length ? values : [0]), { steps: 4 }),
      title: labelWithUnit(field),
    };
    return new Chart(`${label(field)} along the profile`, x, y);
  }

  const outputs = task.profile.point_outputs.map((output) => {
    const [name, ...bounds] = ["", "_low", "_high"].map((end) => output.name + end);
    const plot = chart(output, name, ...bounds);
    const band = series(...bounds).map(([at, low, high]) => [at, low, high ?? plot.y.ticks.at(-1)]);
    return plot.band(band).line(series(name)).node;
  });
  const ground = chart(elevation, elevation.name).line(series(elevation.name), "ground").node;
  const key = el("p.hint", KEY);
  return answerPicture(along(task), answer, el("section.along", ground, outputs, key));
}

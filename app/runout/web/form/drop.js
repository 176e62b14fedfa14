// A field for files, which takes them dropped on it or chosen in the browser's dialog.

import { el, fill } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { Field } from "./field.js";

export class FileField extends Field {
  /** With `submits`, choosing a file sends the form. */
  constructor({ multiple = false, submits = false, ...input }) {
    super({ type: "file", missing: "Choose a file.", ...input });
    const { control, node } = this;
    const chosen = el("span.chosen");
    const describe = () => {
      const names = this.files.map((file) => `${file.name} (${size(file.size)})`).join(", ");
      fill(chosen, names || ["Drop ", multiple ? "files" : "a file", " here, or ", el("span.link", "browse")]);
    };
    control.multiple = multiple;
    control.before(chosen);
    node.classList.add("drop");
    // The control itself covers the zone, so the browser handles the drop, the click and the keyboard.
    control.addEventListener("dragenter", () => node.classList.add("over"));
    for (const end of ["dragleave", "drop"]) control.addEventListener(end, () => node.classList.remove("over"));
    control.addEventListener("change", () => {
      describe();
      if (submits && this.files.length) control.form.requestSubmit();
    });
    describe();
  }

  get files() {
    return [...this.control.files];
  }
}

/** The fields' files, as `[part, file]` pairs. */
export const partsOf = (fields) => fields.flatMap((field) => field.files.map((file) => [field.name, file]));

const size = (bytes) => (bytes < 1e6 ? `${number(bytes / 1e3, 2)} kB` : `${number(bytes / 1e6, 2)} MB`);

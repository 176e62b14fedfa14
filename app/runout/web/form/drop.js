// A field for files, which takes them dropped on it or chosen in the browser's dialog.

import { button, el, fill, uniqueId } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { Field } from "./field.js";

export class FileField extends Field {
  constructor({ multiple = false, ...input }) {
    super({ type: "file", missing: "Choose a file.", ...input });
    const { control, node } = this;
    this.chosen = el("span", { id: uniqueId() });
    this.remover = button("Remove", () => this.remove(), { class: "quiet" });
    control.multiple = multiple;
    control.setAttribute("aria-describedby", `${this.chosen.id} ${control.getAttribute("aria-describedby")}`);
    control.after(this.chosen, this.remover);
    node.classList.add("drop");
    // The control itself covers the zone, so the browser handles the drop, the click and the keyboard.
    control.addEventListener("dragenter", () => node.classList.add("over"));
    for (const end of ["dragleave", "drop"])
      control.addEventListener(end, () => node.classList.remove("over"));
    control.addEventListener("change", () => {
      this.keep([...control.files]);
      // Otherwise the same file, mended and chosen again, would not count as a change.
      control.value = "";
    });
    this.keep([]);
  }

  get text() {
    return this.files.map((file) => `${file.name} (${size(file.size)})`).join(", ");
  }

  keep(files) {
    this.files = files;
    this.remover.hidden = this.input.required || !files.length;
    const invitation = [
      `Drop ${this.control.multiple ? "files" : "a file"} here, or `,
      el("span.link", "browse"),
    ];
    fill(this.chosen, this.text || invitation);
  }

  remove() {
    this.keep([]);
    this.control.focus();
    this.control.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

/** The fields' files, as `[part, file]` pairs. */
export const partsOf = (fields) => fields.flatMap((field) => field.files.map((file) => [field.name, file]));

const size = (bytes) => (bytes < 1e6 ? `${number(bytes / 1e3, 2)} kB` : `${number(bytes / 1e6, 2)} MB`);

// Where an API key is entered. It is kept for this tab alone, and only once the server has accepted it.

import { Field } from "../form/field.js";
import { apiKey, forgetKey, keepKey } from "../lib/api.js";
import { button, el } from "../lib/dom.js";
import { address, send } from "../lib/http.js";

/** `changed` is called when the key is another, or gone. */
export function keyView(changed, { demanded }) {
  const field = new Field({
    name: "key",
    title: "API key",
    type: "password",
    required: true,
    meaning: "It is kept in this tab until you close it, and sent only to this server.",
  });

  async function onsubmit(event) {
    event.preventDefault();
    const fault = field.check() ?? (await refusal(field.value));
    field.fault(fault);
    if (fault) return field.control.focus();
    keepKey(field.value);
    changed();
  }

  function forget() {
    forgetKey();
    changed();
  }

  const state = apiKey() ? "This tab has a key." : "This server answers you without a key.";
  return [
    el("header", el("h1", "API key"), el("p.lead", demanded ? "This server needs an API key." : state)),
    el(
      "form.panel.stack.narrow",
      { novalidate: true, onsubmit },
      field.node,
      el("div.buttons", el("button.primary", "Use this key"), apiKey() && button("Forget the key", forget)),
      el("p.muted", "Whoever runs the server can make one for you."),
    ),
  ];
}

async function refusal(key) {
  if (!/^[!-~]+$/.test(key)) return "A key has only plain letters, digits and signs, and no spaces.";
  return send(address("v1/console/basemap"), key).then(
    () => null,
    (error) =>
      error.status === 401 ? "The server does not know this key, or it was revoked." : error.detail,
  );
}

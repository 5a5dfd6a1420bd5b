// Puts and deletes one key. Each calls done with the key and the write's position.

import { call, tablePath } from "./api.js";
import { ask, el } from "./dom.js";
import { bytesOf, datum, fromBase64, line, toBase64 } from "./format.js";

async function write(method, table, key, body) {
  const response = await call(method, `${tablePath(table)}/key`, { query: { key_base64: toBase64(key) }, body });
  return response.headers.get("Tabled-Position");
}

// putKey edits a row, or with none starts a new one.
export function putKey(table, row, done) {
  const keyInput = el("input", { id: "put-key", spellcheck: "false", autocomplete: "off" });
  const valueInput = el("textarea", { id: "put-value", rows: 10, spellcheck: "false", autofocus: Boolean(row) });
  const key = field("Key", keyInput, row && datum(row, "key"));
  const value = field("Value", valueInput, row && datum(row, "value"));
  ask({
    title: `Put a key in ${table}`,
    fields: [
      el("div.fields", {}, key.label, value.label),
      el("div.options", {}, key.option, value.option),
      row?.headers.length > 0 && el("p.warning", {}, "The new record will not have the headers of this one."),
    ],
    action: "Put",
    async submit() {
      const bytes = key.bytes();
      if (!row && bytes.length === 0 && !key.base64.checked) throw new Error('Type a key. For the empty key, tick "Key is base64".');
      done(asDatum(bytes), await write("PUT", table, bytes, value.bytes()));
    },
  });
}

export function deleteKey(table, key, done) {
  ask({
    title: `Delete a key from ${table}?`,
    fields: [el("pre", {}, line(key, 1000)), el("p.muted", {}, "This writes a tombstone, so every reader of the log loses the key.")],
    action: "Delete",
    kind: "danger",
    submit: async () => done(key, await write("DELETE", table, bytesOf(key))),
  });
}

function field(name, input, data) {
  const base64 = el("input", { id: `${input.id}-base64`, type: "checkbox" });
  input.value = data?.text ?? "";
  // Inputs rewrite line endings. What one cannot hold exactly is edited as base64.
  if (data && input.value !== data.text) {
    input.value = toBase64(bytesOf(data));
    base64.checked = true;
  }
  function bytes() {
    if (!base64.checked) return bytesOf({ text: input.value });
    try {
      return fromBase64(input.value);
    } catch {
      throw new Error(`The ${name.toLowerCase()} is not base64. Correct it, or clear its box to store it as text.`);
    }
  }
  return { label: el("label", {}, name, input), option: el("label", {}, base64, `${name} is base64`), base64, bytes };
}

function asDatum(bytes) {
  try {
    return { text: new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes) };
  } catch {
    return { base64: toBase64(bytes) };
  }
}

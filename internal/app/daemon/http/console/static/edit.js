// Puts and deletes one key, only if it is still as the user saw it. A target is
// {table, conditional, done}, and done is called with the key and the write's position.

import { tablePath, write } from "./api.js";
import { ask, checkbox } from "./dialog.js";
import { el, fill } from "./dom.js";
import { bytesField } from "./encoding.js";
import { asDatum, block, datum, identity, note, plural, toBase64, whole } from "./format.js";
import { readRow, timeLeft } from "./row.js";

const deadlineHeader = "tabled-expires";
const versionOf = (row) => row?.version ?? "absent";
const nameOf = (key) => JSON.stringify((key.text ?? key.base64).slice(0, 200));

// putKey edits a row, or with none starts a new one.
export function putKey(target, row) {
  const keyField = !row && bytesField("Key", el("input", { id: "put-key", spellcheck: "false", autocomplete: "off", autofocus: true }));
  const valueField = bytesField("Value", el("textarea", { id: "put-value", rows: 8, spellcheck: "false", autofocus: Boolean(row) }), row ? datum(row, "value") : undefined);
  const ttl = el("input", {
    id: "put-ttl", autocomplete: "off", disabled: !target.conditional,
    placeholder: target.conditional ? "none, or such as 30s or 24h" : "needs a log that takes conditions",
  });
  const kept = keptMetadata();
  kept.offer(row);
  const guard = versionGuard(target, row, (current) => {
    kept.offer(current);
    dialog.rename(current ? "Overwrite" : "Put");
  });
  const dialog = ask({
    title: `Put a key in ${target.table}`,
    fields: [row ? el("pre", {}, whole(datum(row, "key"))) : keyField.node, valueField.node, el("label", {}, "Time to live", ttl), kept.node, guard.node],
    action: "Put",
    async submit(attempt) {
      const key = row ? datum(row, "key") : asDatum(keyField.bytes());
      if (!row && key.text === "" && keyField.isText()) throw new Error('Type a key. For the empty key, choose "Bytes, in hex".');
      const lifetime = ttl.value.trim() && { ttl: ttl.value.trim(), expires: undefined };
      await guard.write(attempt, key, valueField.bytes(), { ...kept.chosen(), ...lifetime });
      return `The key ${nameOf(key)} was stored in ${target.table}.`;
    },
  });
}

export function deleteKey(target, row) {
  const key = datum(row, "key");
  const guard = versionGuard(target, row, () => dialog.rename("Delete anyway"));
  const dialog = ask({
    title: `Delete a key from ${target.table}`,
    fields: [el("pre", {}, whole(key)), el("p.muted", {}, "This writes a tombstone, so every reader of the log loses the key."), guard.node],
    action: "Delete",
    kind: "danger",
    async submit(attempt) {
      await guard.write(attempt, key, null);
      return `The key ${nameOf(key)} was deleted from ${target.table}.`;
    },
  });
}

// keptMetadata offers to carry the headers and the deadline of a row over to the new record.
function keptMetadata() {
  const node = el("div.options");
  let headers;
  let expires;
  let keepHeaders;
  let keepDeadline;
  function offer(row) {
    headers = row?.headers.filter((header) => header.key !== deadlineHeader) ?? [];
    expires = row?.expires;
    keepHeaders = checkbox("keep-headers", `Keep its ${plural(headers.length, "header")}`, keepHeaders?.input.checked ?? true);
    keepDeadline = checkbox("keep-deadline", expires && ["Keep its deadline (", timeLeft(expires), "), unless a time to live is given"], keepDeadline?.input.checked ?? true);
    fill(node, headers.length > 0 && keepHeaders.node, expires && keepDeadline.node);
  }
  const chosen = () => ({ headers: keepHeaders.input.checked ? headers : undefined, expires: keepDeadline.input.checked ? expires : undefined });
  return { node, offer, chosen };
}

// versionGuard writes on the version that the user saw last. On a conflict it shows both
// values, and calls onconflict with the row that won, which a second write then replaces.
function versionGuard({ table, conditional, done }, row, onconflict) {
  const seen = new Map(row ? [[identity(datum(row, "key")), row]] : []);
  const conflict = el("div.conflict", { id: "conflict", tabindex: -1 });
  const caveat = "This is only a check: a write that comes between the two is overwritten.";
  const onlyCheck = checkbox("only-check", `Write with no condition, just after reading the key. ${caveat}`, !conditional);
  onlyCheck.node.hidden = true;
  const node = [
    !conditional && el("p.muted", { id: "unconditional" }, `This log takes no conditions, so the key is read again just before the write. ${caveat}`),
    onlyCheck.node, conflict,
  ];

  function conflictWith(current, key, value) {
    const what = !current ? "has been deleted, or has expired" : seen.get(identity(key)) ? "has changed since you saw it" : "exists already";
    seen.set(identity(key), current);
    const side = (id, heading, content) => el("div.field", {}, heading, el("pre", { id, tabindex: 0 }, content));
    fill(conflict, el("div.split", {},
      side("theirs", current ? `Stored now, as version ${current.version}` : "Stored now", current ? block(datum(current, "value")) : note("absent")),
      side("yours", "Yours", value ? block(asDatum(value)) : note("delete"))));
    conflict.focus(); // so that a second Enter does not overwrite unread
    onconflict(current);
    return new Error(`Conflict: this key ${what}. Nothing was written.`);
  }

  async function guardedWrite({ signal, sending }, key, value, metadata) {
    const keyPart = { key: key.text, key_base64: key.base64 };
    const version = versionOf(seen.get(identity(key)));
    const valuePart = value?.length ? { value_base64: toBase64(value) } : { value: value && "" };
    const body = { rows: [{ ...keyPart, ...valuePart }], ...metadata };
    if (onlyCheck.input.checked) {
      const current = await readRow(table, key, { fresh: true }, signal);
      if (versionOf(current) !== version) throw conflictWith(current, key, value);
    } else {
      body.conditions = [{ ...keyPart, version }];
    }
    sending();
    try {
      done(key, (await write("PATCH", tablePath(table), body)).headers.get("Tabled-Position"));
    } catch (error) {
      // On Pulsar, another program's producer keeps every condition out.
      if (conditional && error.code === "unavailable") onlyCheck.node.hidden = false;
      if (error.code !== "conflict") throw error;
      throw await readRow(table, key, { fresh: true }).then((current) => conflictWith(current, key, value), () => error);
    }
  }
  return { node, write: guardedWrite };
}

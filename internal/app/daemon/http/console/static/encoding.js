// Edits bytes in a text input, under an encoding that is always in sight.

import { el, fill } from "./dom.js";
import { asDatum, bytesOf, fromBase64, hex, identity, line, plural, toBase64 } from "./format.js";

const utf8 = (text) => bytesOf({ text });

function checked(text, pattern, problem) {
  if (!pattern.test(text)) throw new Error(problem);
  return text;
}

function unescaped(_, letter) {
  return checked(letter, /^[r\\]$/, "has a backslash that starts neither \\r nor \\\\") === "r" ? "\r" : "\\";
}

// An input turns every line ending into LF, so the others need an encoding. Show
// gives nothing for a datum that is not text, and read throws on what it cannot take.
const encodings = {
  text: { label: "Text", show: ({ text }) => text, read: utf8 },
  crlf: { label: "Text, lines end in CRLF", multiline: true, show: ({ text }) => text?.replaceAll("\r\n", "\n"), read: (text) => utf8(text.replaceAll("\n", "\r\n")) },
  escaped: {
    label: "Text, with \\r for CR and \\\\ for \\",
    show: ({ text }) => text?.replaceAll("\\", "\\\\").replaceAll("\r", "\\r"),
    read: (text) => utf8(text.replace(/\\(.?)/gs, unescaped)),
  },
  hex: {
    label: "Bytes, in hex",
    show: (data) => hex(bytesOf(data)),
    read: (text) => Uint8Array.from(text.match(/\S\S?/g) ?? [], (pair) => parseInt(checked(pair, /^[\da-f]{2}$/i, "is not pairs of hex digits"), 16)),
  },
  base64: {
    label: "Bytes, in base64",
    show: identity,
    read(text) {
      const joined = checked(text.replaceAll("\n", ""), /^[A-Za-z\d+/]*={0,2}$/, "is not base64");
      if (joined.length % 4 !== 0) throw new Error("is not base64");
      return fromBase64(joined);
    },
  },
};

// bytesField starts with the first encoding that holds the original exactly. Another
// shows the same bytes anew, until something is typed. From then on it says how to read that.
export function bytesField(name, input, original = { text: "" }) {
  const offered = Object.keys(encodings).filter((id) => !encodings[id].multiline || input.localName === "textarea");
  const select = el("select", { id: `${input.id}-encoding`, "aria-label": `Encoding of the ${name.toLowerCase()}`, onchange: refresh },
    offered.map((value) => el("option", { value }, encodings[value].label)));
  const stored = el("small", { id: `${input.id}-stored` });
  const originalID = identity(original);
  let typed = false;

  function holds(id) {
    const probe = input.cloneNode();
    const shown = encodings[id].show(original);
    probe.value = shown;
    return shown != null && toBase64(encodings[id].read(probe.value)) === originalID;
  }

  function bytes() {
    try {
      return typed ? encodings[select.value].read(input.value) : bytesOf(original);
    } catch (error) {
      throw new Error(`The ${name.toLowerCase()} ${error.message}. Correct it, or choose "Text" to store it as typed.`);
    }
  }

  function refresh() {
    if (!typed) input.value = encodings[select.value].show(original);
    try {
      const result = bytes();
      stored.className = "muted";
      fill(stored, `Stores ${plural(result.length, "byte")}: `, line(asDatum(result), 60));
    } catch (error) {
      stored.className = "gap";
      fill(stored, error.message);
    }
  }

  input.addEventListener("input", () => {
    typed = true;
    for (const option of select.options) option.disabled = false;
    refresh();
  });
  for (const option of select.options) option.disabled = !holds(option.value);
  select.value = [...select.options].find((option) => !option.disabled).value;
  refresh();
  const node = el("div.field", {}, el("div", {}, el("label", { for: input.id }, name), select), input, stored);
  return { node, bytes, isText: () => select.value === "text" };
}

// Reads JSON by its tokens. Printing a parsed value would round large numbers,
// reorder fields and drop repeated ones.

export function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

export const tokensOf = (json) => json.match(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/gs);

const largestObject = 64 * 1024;

// fieldsOf maps the names of an object's fields to their JSON. Other text gives
// null, and so does an object that is empty, very large, or has a name twice.
export function fieldsOf(text) {
  if (text == null || text.length > largestObject || !isJSON(text)) return null;
  const [first, ...tokens] = tokensOf(text);
  if (first !== "{") return null;
  const fields = new Map();
  let field = [];
  let depth = 0;
  for (const token of tokens) {
    if (depth === 0 && (token === "," || token === "}")) {
      const name = JSON.parse(field[0]);
      if (fields.has(name)) return null;
      fields.set(name, field.slice(2).join(""));
      field = [];
      continue;
    }
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    field.push(token);
  }
  return fields;
}

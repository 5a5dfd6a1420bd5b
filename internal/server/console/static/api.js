// Calls the daemon's HTTP API. Paths are relative, so a proxy may add a prefix.

// The token lasts as long as the tab. It is no cookie, so no other page can send it.
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

export class Problem extends Error {
  constructor(status, { code, detail, title, partition }) {
    super(detail || title || `The daemon answered with status ${status}.`);
    Object.assign(this, { status, code, partition });
  }
}

export const tablePath = (name) => `tables/${encodeURIComponent(name)}`;

export async function call(method, path, { query = {}, headers = {}, ...options } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  if (token.get()) headers = { ...headers, Authorization: `Bearer ${token.get()}` };
  let response;
  try {
    response = await fetch(`v1/${path}${search.size ? "?" : ""}${search}`, { method, headers, cache: "no-store", ...options });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error(method === "GET" ? "The daemon does not answer." : "The daemon did not answer, so the write may or may not be stored.");
  }
  if (!response.ok) throw new Problem(response.status, await response.json().catch(() => ({})));
  return response;
}

export const get = async (path, query, signal) => (await call("GET", path, { query, signal })).json();

// events yields the server-sent events of a path. EventSource cannot send a token.
export async function* events(path, options) {
  const reader = (await call("GET", path, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  let event = {};
  try {
    for (let chunk; !(chunk = await reader.read()).done;) {
      const lines = chunk.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      for (const line of lines) {
        const field = /^(event|id|data): ?(.*)$/s.exec(line);
        if (field) event[field[1]] = field[2];
        if (line !== "") continue;
        if (event.data) yield { name: event.event, id: event.id, data: JSON.parse(event.data) };
        event = {};
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// latest returns a function that gives each request a signal, and aborts the one
// before, so that a slow answer never replaces a newer one.
export function latest(signal) {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return AbortSignal.any([signal, controller.signal]);
  };
}

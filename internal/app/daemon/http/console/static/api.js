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

let skew = 0;

// now is the time on the daemon's clock, which is the one that judges deadlines.
export const now = () => Date.now() + skew;

// The header Date has whole seconds, so it only corrects a clock that is well off.
export function setClock(response) {
  const difference = Date.parse(response.headers.get("Date")) + 500 - Date.now();
  skew = Math.abs(difference) > 3000 ? difference : 0;
}

export async function call(method, path, { query = {}, headers = {}, writes = false, ...options } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  if (token.get()) headers = { ...headers, Authorization: `Bearer ${token.get()}` };
  let response;
  try {
    response = await fetch(`v1/${path}${search.size ? "?" : ""}${search}`, { method, headers, cache: "no-store", ...options });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error(writes ? "The daemon did not answer, so the write may or may not be stored." : "The daemon does not answer.");
  }
  if (!response.ok) throw new Problem(response.status, await response.json().catch(() => ({})));
  return response;
}

export const get = async (path, query, signal) => (await call("GET", path, { query, signal })).json();

export const write = (method, path, body) => call(method, path, { body: JSON.stringify(body), writes: true });

// A stream has a comment every 10 seconds, so one that is silent for this long is dead.
const silence = 25_000;

// events yields the server-sent events of a path. EventSource cannot send a token.
export async function* events(path, options) {
  const reader = (await call("GET", path, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  let event = {};
  const watchdog = () => setTimeout(() => reader.cancel(), silence);
  let timer = watchdog();
  try {
    for (let chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(timer);
      timer = watchdog();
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
    clearTimeout(timer);
    reader.cancel().catch(() => {});
  }
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// oneAtATime skips a call while the one before is under way.
export function oneAtATime(work) {
  let running;
  return (...values) => (running ??= work(...values).finally(() => (running = undefined)));
}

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

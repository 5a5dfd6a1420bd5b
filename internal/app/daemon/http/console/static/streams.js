// Shares out the right to keep a stream open. A browser has six connections to a host
// for all of its windows, so only the few that were used last may each hold one.

const mostStreams = 3;

// streamShare tells whether this window may stream, and calls onchange when that changes.
// Windows talk on a channel, since locks are missing where a page comes by plain HTTP.
export function streamShare(signal, onchange) {
  const channel = new BroadcastChannel("streams");
  const id = Math.random();
  const newer = new Set(); // the windows that have claimed since this one did
  let claimed; // when; undefined while the window is hidden
  let allowed = false;

  function settle() {
    const before = allowed;
    allowed = claimed !== undefined && newer.size < mostStreams;
    if (allowed !== before) onchange();
  }

  function announce(wanted) {
    claimed = wanted ? Date.now() : undefined;
    newer.clear();
    channel.postMessage({ id, claimed });
    settle();
  }

  channel.onmessage = ({ data }) => {
    if (data.claimed > claimed || (data.claimed === claimed && data.id > id)) newer.add(data.id);
    else newer.delete(data.id);
    settle();
  };
  const claim = () => announce(!document.hidden);
  for (const name of ["focus", "pageshow", "visibilitychange"]) addEventListener(name, claim, { signal });
  addEventListener("pagehide", () => announce(false), { signal });
  signal.addEventListener("abort", () => {
    announce(false);
    channel.close();
  });
  claim();
  return () => allowed;
}

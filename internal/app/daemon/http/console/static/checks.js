// Runs the doctor and verify. Each reads the whole log, so it waits to be asked.

import { linkTo } from "./address.js";
import { get, tablePath } from "./api.js";
import { button, card, el, fill, grid, setText } from "./dom.js";
import { count, datum, note, plural, whole } from "./format.js";

export const doctorCard = (table, signal) => check({
  id: "doctor", title: "Doctor", about: "Reads the log, and explains what endangers the table. It changes nothing.", table, signal,
  describe: ({ records, rows, findings }) => [
    el(findings.length ? "p" : "p.good", {}, `${findings.length ? plural(findings.length, "finding") : "No findings"} in ${plural(records, "record")} and ${plural(rows, "row")}.`),
    findings.map(({ severity, problem, cure }) => el(severity === "danger" ? "p.problem" : "p.warning", {}, el("strong", {}, `${severity}: `), problem, "\n", el("strong", {}, "cure: "), cure)),
  ],
});

export const verifyCard = (table, signal) => check({
  id: "verify", title: "Verify", about: "Reads the log afresh, and compares each row with the view.", table, signal, query: { limit: 20 },
  describe({ rows, differing, differences }) {
    if (differing === 0) return el("p.good", {}, `The view matches the log, which has ${plural(rows, "row")}.`);
    const link = (key) => el("a", { href: linkTo(table, { key }) }, whole(key));
    return [
      el("p.problem", {}, `The view differs from the log in ${plural(differing, "key")}.${differing > differences.length ? ` These are the first ${count(differences.length)}.` : ""}`),
      grid("differences", ["Key", "In the view", "In the log"], differences.map((each) => [link(datum(each, "key")), each.view ?? note("absent"), each.log ?? note("absent")])),
    ];
  },
});

function check({ id, title, about, table, signal, query, describe }) {
  const result = el("div.result", { id: `${id}-result`, role: "status" }, el("p.muted", {}, about));
  const toggle = button(id, "Run", () => (running ? running.abort() : run()));
  let running;
  async function run() {
    running = new AbortController();
    setText(toggle, "Stop");
    fill(result, el("p.muted", {}, "Reading the log…"));
    try {
      const answer = await get(`${tablePath(table)}/${id}`, query, AbortSignal.any([signal, running.signal]));
      fill(result, describe(answer), el("p.muted", {}, `As of ${new Date().toLocaleString()}.`));
    } catch (error) {
      fill(result, running.signal.aborted ? el("p.muted", {}, "Stopped, with no result.") : el("p.problem", {}, error.message));
    }
    running = undefined;
    setText(toggle, "Run");
  }
  return card(title, toggle, result);
}

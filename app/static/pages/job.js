import { errorOf, events, get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { moment, words } from "../format.js";
import { chart } from "../parts/chart.js";
import { button } from "../parts/controls.js";
import { Curve } from "../parts/curve.js";
import { attempt, failure, waiting } from "../parts/notices.js";
import { badge, card, facts, heading, hint } from "../parts/sections.js";
import { latestOnly } from "../latest.js";
import { resultLink } from "./lists.js";

const STREAM_LOST = "The service stopped reporting, but the job goes on. Reload the page to follow it.";

export async function jobPage({ id, signal }) {
  let job = await get(`jobs/${id}`, signal);
  const [state, plot, outcome, status] = [h("div", { class: "stack" }), h("div"), h("div"), h("span", { role: "status" })];
  const cancel = button("Cancel", attempt(outcome, () => post(`jobs/${id}/cancel`), "Cancelling…"), "danger");
  const curve = new Curve();
  const redraw = latestOnly(async () => fill(plot, await chart(curve.spec()).catch(failure)));

  function show() {
    const reported = Object.entries(job.progress).filter(([, value]) => typeof value !== "object");
    cancel.hidden = Boolean(job.finished_at);
    if (status.textContent !== job.status) fill(status, badge(job.status));
    fill(
      state,
      job.status === "queued" && waiting("Waiting for a worker…"),
      job.status === "running" && !reported.length && waiting("Starting…"),
      job.status === "cancelled" && hint("It was cancelled, and stored nothing."),
      job.error && failure(errorOf(job.error)),
      reported.length > 0 && facts(reported.map(([name, value]) => [words(name), value])),
      job.report && h("pre", { tabindex: 0 }, JSON.stringify(job.report, null, 2)),
      resultLink(job),
    );
    if (!job.finished_at && curve.add(job.progress)) redraw();
  }

  async function follow() {
    for await (job of events(`jobs/${id}/events`, signal)) show();
    if (!job.finished_at) throw new Error(STREAM_LOST);
    if (job.model && !signal.aborted) location.replace(`#/models/${job.model}`);
  }

  show();
  if (!job.finished_at) follow().catch(() => fill(outcome, failure(new Error(STREAM_LOST))));
  return [heading(`${words(job.kind)} · ${id.slice(-6)}`, moment(job.created_at), status, cancel), outcome, card(null, state, plot)];
}

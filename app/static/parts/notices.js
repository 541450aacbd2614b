// What the page says of its own state: waiting, warnings and failures.
import { fill, h } from "../dom.js";

export const waiting = (message = "Loading…") => h("p", { class: "waiting", role: "status" }, message);
export const failure = (error) => h("p", { class: "notice failure", role: "alert" }, error.message);

export function notices(messages, kind = "warning") {
  if (!messages?.length) return null;
  return h("ul", { class: `notice ${kind}`, "aria-label": `${kind}s` }, messages.map((message) => h("li", {}, message)));
}

/** An element that shows what `load` gives, or why it failed, without holding up the rest of the page. */
export function eventually(load, message) {
  const place = h("div", { class: "stack" }, waiting(message));
  load().catch(failure).then((content) => fill(place, content));
  return place;
}

/** A handler that runs `work` once at a time, and shows its failure in `outcome`. */
export function attempt(outcome, work, message) {
  let isRunning = false;
  return async (event) => {
    event.preventDefault();
    if (isRunning) return;
    isRunning = true;
    fill(outcome, waiting(message ?? "Working…"));
    fill(outcome, await work(event).then(() => null, failure));
    isRunning = false;
  };
}

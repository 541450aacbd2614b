// A place to drop or choose a file.
import { request } from "../api.js";
import { h } from "../dom.js";
import { attempt } from "./notices.js";
import { hint } from "./sections.js";

export function dropZone() {
  const outcome = h("div");
  async function upload(event) {
    const files = [...(event.dataTransfer ?? input).files];
    // Or the same file, once mended, could not be chosen again.
    input.value = "";
    if (files.length !== 1) throw new Error("Give one file at a time.");
    const body = new FormData();
    body.append("file", files[0]);
    const dataset = await (await request("datasets", { method: "POST", body })).json();
    location.hash = `#/datasets/${dataset.id}`;
  }
  const send = attempt(outcome, upload, "Reading the file…");
  const input = h("input", { type: "file", class: "unseen", onchange: send });
  const zone = h(
    "label",
    { class: "drop", ondrop: send, ondragover: (event) => event.preventDefault() },
    input,
    h("strong", {}, "Drop a file here, or choose one"),
    hint("A table such as CSV, NONMEM data, Excel or Parquet, or a ZIP of pictures"),
  );
  return [zone, outcome];
}

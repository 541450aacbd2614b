// The blocks that pages are laid out in.
import { h } from "../dom.js";
import { text } from "../format.js";

export const hint = (...content) => h("p", { class: "hint" }, content);
export const row = (...content) => h("div", { class: "row" }, content);
export const card = (title, ...content) => h("section", { class: "card stack" }, title && h("h2", {}, title), content);
export const badge = (status) => h("span", { class: `badge ${status}` }, status);

export const heading = (title, subtitle, ...actions) =>
  h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), subtitle && hint(subtitle)), row(actions));

export const facts = (pairs) =>
  h("dl", { class: "facts" }, pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, text(value)))));

/** Each column is `{title, cell(row), numeric?}`. */
export function table(label, columns, rows) {
  const look = (column) => ({ class: column.numeric ? "numeric" : null });
  const head = h("tr", {}, columns.map((column) => h("th", { scope: "col", ...look(column) }, column.title)));
  const body = rows.map((row) => h("tr", {}, columns.map((column) => h("td", look(column), text(column.cell(row))))));
  // Focusable, so that the arrow keys scroll it.
  const region = { class: "scrolling", role: "region", "aria-label": label, tabindex: 0 };
  return h("div", region, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

export function pager(path, offset, size, total) {
  if (total <= size && !offset) return null;
  return row(
    hint(`${Math.min(offset + 1, total)} to ${Math.min(offset + size, total)} of ${total}`),
    offset > 0 && h("a", { href: `${path}?offset=${Math.max(0, offset - size)}` }, "Previous"),
    offset + size < total && h("a", { href: `${path}?offset=${offset + size}` }, "Next"),
  );
}

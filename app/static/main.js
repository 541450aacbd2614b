// Shows the page that the address names.
import { key, signIn } from "./api.js";
import { h } from "./dom.js";
import { comparePage } from "./pages/compare.js";
import { datasetPage } from "./pages/dataset.js";
import { explorerPage } from "./pages/explorer.js";
import { fitPage } from "./pages/fit.js";
import { jobPage } from "./pages/job.js";
import { datasetsPage, jobsPage, modelsPage } from "./pages/lists.js";
import { modelPage } from "./pages/model.js";
import { signInPage } from "./pages/signin.js";
import { startPage } from "./pages/start.js";
import { loadVega } from "./parts/chart.js";
import { failure, waiting } from "./parts/notices.js";
import { heading } from "./parts/sections.js";

const PAGES = [
  [/^\/?$/, startPage],
  [/^\/datasets$/, datasetsPage],
  [/^\/datasets\/([\w-]+)$/, datasetPage],
  [/^\/fit$/, fitPage],
  [/^\/jobs$/, jobsPage],
  [/^\/jobs\/([\w-]+)$/, jobPage],
  [/^\/models$/, modelsPage],
  [/^\/models\/compare$/, comparePage],
  [/^\/models\/([\w-]+)$/, modelPage],
  [/^\/models\/([\w-]+)\/doses$/, explorerPage],
];
const main = document.querySelector("main");
const signOut = document.querySelector("#sign-out");
const theme = document.querySelector("#theme");
let visit = new AbortController();

async function content(signal) {
  const token = location.hash.match(/^#signin=(.+)/)?.[1];
  if (token) {
    history.replaceState(null, "", "#/");
    try {
      await signIn(token);
    } catch (error) {
      if (!key.get()) return signInPage(error);
    }
  }
  if (!key.get()) return signInPage();
  // The service takes a moment to bundle it, the first time. A failure is shown where a chart is due.
  loadVega().catch(() => {});
  const [path, query] = location.hash.slice(1).split("?");
  const [pattern, page] = PAGES.find(([pattern]) => pattern.test(path)) ?? [];
  if (!page) throw new Error("There is no such page. Choose one above.");
  return page({ id: path.match(pattern)[1], query: new URLSearchParams(query), signal });
}

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  main.replaceChildren(waiting());
  const shown = await content(signal).catch((error) =>
    error.status === 401 ? signInPage(error) : [heading("This page cannot be shown"), failure(error)],
  );
  if (signal.aborted) return;
  main.replaceChildren(h("div", { class: "stack" }, shown));
  document.title = `${main.querySelector("h1").textContent} · Latentia`;
  signOut.hidden = !key.get();
  const section = location.hash.match(/^#\/\w*/)?.[0] ?? "#/";
  for (const link of document.querySelectorAll("header nav a")) link.ariaCurrent = link.hash === section ? "page" : null;
  (main.querySelector("[autofocus]") ?? main).focus();
  scrollTo(0, 0);
}

theme.value = document.documentElement.dataset.theme = localStorage.getItem("latentia-theme") ?? "system";
theme.onchange = () => localStorage.setItem("latentia-theme", (document.documentElement.dataset.theme = theme.value));
signOut.onclick = () => {
  key.forget();
  show();
};
addEventListener("hashchange", show);
show();

// The URL is the console's only state: the page, the position in `at`, and each page's own filters.

import { queryString } from "./api.js";

/** @import { Query } from "./api.js" */
/** @typedef {"page" | "time" | "filter"} Move */

/** The parameters that page a list. */
const FIRST_PAGES = { cursor: undefined, skip: undefined };

/** @type {(move: Move) => void} */
let listener = () => {};

/** @param {(move: Move) => void} onMove */
export function followMoves(onMove) {
  listener = onMove;
  addEventListener("popstate", () => onMove("page"));
  addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a[href^='/']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.getAttribute("href") ?? "/");
  });
}

/** @param {string} name */
export const param = (name) => new URLSearchParams(location.search).get(name) || undefined;

/** @param {string[]} names */
export const params = (names) => Object.fromEntries(names.map((name) => [name, param(name)]));

/** A link that keeps the moment. @param {string} path @param {Query} [query] */
export const href = (path, query) => path + queryString({ at: param("at"), span: param("span"), ...query });

/** This page, with some parameters changed. Lists start again at another moment. @param {Query} changes */
export function here(changes) {
  const kept = Object.fromEntries(new URLSearchParams(location.search));
  return location.pathname + queryString({ ...kept, ...("at" in changes && FIRST_PAGES), ...changes });
}

/** @param {string} workload `namespace/name` */
export const workloadPath = (workload) => `/workloads/${workload.split("/").map(encodeURIComponent).join("/")}`;

/** @param {string} target */
export function go(target) {
  const isElsewhere = new URL(target, location.href).pathname !== location.pathname;
  history.pushState(null, "", target);
  if (isElsewhere) scrollTo(0, 0);
  listener("page");
}

/** Starts again from the first page of a list. @param {Query} changes */
export function filter(changes) {
  history.replaceState(null, "", here({ ...FIRST_PAGES, ...changes }));
  listener("filter");
}

/** @param {string | number | undefined} at live if absent @param {"pushState" | "replaceState"} [entry] */
export function moveTo(at, entry = "pushState") {
  history[entry](null, "", here({ at }));
  listener("time");
}

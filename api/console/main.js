// The frame around the pages, and the loop that keeps them at the URL's moment.

import { Problem, get, hasToken, setToken, watch } from "./api.js";
import { fill, h } from "./dom.js";
import { cyclePage } from "./pages/cycle.js";
import { overviewPage } from "./pages/overview.js";
import { timelinePage } from "./pages/timeline.js";
import { topologyPage } from "./pages/topology.js";
import { whatIfPage } from "./pages/whatif.js";
import { workloadPage } from "./pages/workload.js";
import { workloadsPage } from "./pages/workloads.js";
import { followMoves, href, moveTo, param } from "./place.js";
import { View } from "./session.js";
import { Slider } from "./slider.js";
import { Panels, failure } from "./widgets.js";

/** @import { Child } from "./dom.js" */
/** @import { Move } from "./place.js" */

const LIVE_REST_MS = 1000;
const THEME = "usher-theme";

/** @type {Record<string, [title: string, page: (panels: Panels) => Child]>} */
const SECTIONS = {
  "": ["Overview", overviewPage],
  workloads: ["Workloads", workloadsPage],
  topology: ["Topology", topologyPage],
  timeline: ["Timeline", timelinePage],
  cycles: ["Cycle", cyclePage],
  whatif: ["What if", whatIfPage],
};

const slider = new Slider();
const tabs = Object.entries(SECTIONS).map(([section, [title]]) => ({ section, link: h("a", { href: "/" }, title) }));
const notice = h("div", "notice");
const main = h("main", { tabindex: -1 });
let panels = new Panels();
let isPageOpen = false;
let turn = 0;
/** @type {View | undefined} */
let shown;
/** @type {AbortController | undefined} */
let watching;

/** @param {Move} move */
async function show(move) {
  const own = ++turn;
  main.setAttribute("aria-busy", "true");
  try {
    if (move === "page" || !isPageOpen) openPage();
    const view = await View.open();
    if (own !== turn) return;
    // A cycle's page and the time control move together.
    const cycle = Number(/^\/cycles\/(\d+)$/.exec(location.pathname)?.[1]);
    if (move === "page" && view.isLive && cycle > 0 && cycle < view.head.cycle) {
      return moveTo(`cycle:${cycle}`, "replaceState");
    }
    if (move === "time" && cycle >= 0) {
      history.replaceState(null, "", `/cycles/${view.moment.cycle}${location.search}`);
    }
    shown = view;
    fill(notice);
    slider.show(view);
    pointTabs();
    await panels.load(view);
    slider.loadMarks();
  } catch (error) {
    if (own !== turn) return;
    if (error instanceof Problem && error.status === 401) return askForToken();
    [shown, isPageOpen] = [undefined, false];
    fill(main);
    fill(
      notice,
      failure(error, () => show("filter")),
    );
  }
  if (own !== turn) return;
  main.setAttribute("aria-busy", "false");
  followLog();
}

function openPage() {
  const [, section, ...rest] = location.pathname.split("/");
  const [title, page] = SECTIONS[section];
  const workload = section === "workloads" && rest.map(decodeURIComponent).join("/");
  const hadFocus = main.contains(document.activeElement);
  [panels, isPageOpen] = [new Panels(), true];
  document.title = `${workload || title} · usher`;
  fill(main, workload ? workloadPage(panels, workload) : page(panels));
  if (hadFocus) main.focus({ preventScroll: true });
  pointTabs();
}

function pointTabs() {
  for (const { section, link } of tabs) {
    link.setAttribute("href", href(section === "cycles" ? `/cycles/${shown?.moment.cycle ?? 0}` : `/${section}`));
    link.ariaCurrent = location.pathname.split("/")[1] === section ? "page" : null;
  }
}

/** Holds a watch open only while it is live and in sight, as a browser has few connections for each server. */
function followLog() {
  if (param("at") || document.hidden) return stopWatching();
  if (watching) return;
  const { signal } = (watching = new AbortController());
  let [isStale, isBusy] = [false, false];
  watch(signal, async () => {
    isStale = true;
    if (isBusy) return;
    isBusy = true;
    while (isStale && !signal.aborted) {
      isStale = false;
      const head = await get("/v1/head").catch(() => undefined);
      if (!signal.aborted && (!head || head.seq !== shown?.head.seq)) await show("filter");
      await new Promise((resolve) => setTimeout(resolve, LIVE_REST_MS));
    }
    isBusy = false;
  });
}

function stopWatching() {
  watching?.abort();
  watching = undefined;
}

function askForToken() {
  const wasRefused = hasToken();
  setToken(null);
  stopWatching();
  const token = h("input", {
    id: "token",
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "off",
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    setToken(token.value.trim());
    location.reload();
  };
  const form = h(
    "form",
    { class: "card sign-in", onsubmit },
    h("h1", "", "Sign in to usher"),
    h(
      "p",
      "muted",
      "Any role may use the console. An admin makes a token with ",
      h("code", "", "usher token create"),
      ".",
    ),
    h("label", "", "Token", token),
    wasRefused && h("p", { class: "bad", role: "alert" }, "That token is unknown, or has been revoked."),
    h("button", "primary", "Sign in"),
  );
  fill(document.body, form);
  token.focus();
}

function signOut() {
  setToken(null);
  location.reload();
}

function switchTheme() {
  const theme = document.documentElement.dataset.theme;
  const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME, (document.documentElement.dataset.theme = isDark ? "light" : "dark"));
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  if (event.target instanceof HTMLInputElement && event.key === "Escape") return main.focus({ preventScroll: true });
  const isTyping = event.target instanceof Element && event.target.matches("input:not([type=range]), select");
  // AltGr, which some keyboards need for brackets, counts as Ctrl and Alt.
  if (isTyping || event.metaKey || (event.ctrlKey && !event.altKey)) return;
  /** @type {Record<string, (() => unknown) | undefined>} */
  const actions = {
    "[": () => slider.step(-1),
    "]": () => slider.step(1),
    l: () => moveTo(undefined),
    t: () => slider.field.select(),
    "/": () => /** @type {HTMLElement | null} */ (main.querySelector("input[type=search]"))?.focus(),
  };
  const action = actions[event.key];
  if (action) event.preventDefault();
  action?.();
}

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
const bar = h(
  "div",
  "bar row",
  h("span", "brand", h("img", { src: "/console/icon.svg", alt: "" }), "usher"),
  h(
    "nav",
    "",
    tabs.map(({ link }) => link),
  ),
  h("button", { class: "quiet", onclick: switchTheme }, "Light / dark"),
  hasToken() && h("button", { class: "quiet", onclick: signOut }, "Sign out"),
);
fill(document.body, h("header", "top", bar, slider.element), notice, main);
addEventListener("keydown", shortcut);
document.addEventListener("visibilitychange", () => main.isConnected && followLog());
followMoves(show);
show("page");

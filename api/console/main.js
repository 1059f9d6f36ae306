// The frame around the pages, and the loop that keeps them at the URL's moment.

import { Problem, get, hasToken, setToken } from "./api.js";
import { component, h, render } from "./dom.js";
import { SECOND, dateTime, number } from "./format.js";
import { accountingPage } from "./pages/accounting.js";
import { cyclePage } from "./pages/cycle.js";
import { incidentsPage } from "./pages/incidents.js";
import { overviewPage } from "./pages/overview.js";
import { timelinePage } from "./pages/timeline.js";
import { topologyPage } from "./pages/topology.js";
import { whatIfPage } from "./pages/whatif.js";
import { workloadPage } from "./pages/workload.js";
import { workloadsPage } from "./pages/workloads.js";
import { failure, isLoading } from "./panels.js";
import { followMoves, here, href, moveTo, param } from "./place.js";
import { View } from "./session.js";
import { signInForm, signOut } from "./sign-in.js";
import { Slider, step, thumb } from "./slider.js";

/** @import { Child } from "./dom.js" */
/** @import { Move } from "./place.js" */

/** A server that takes longer to name its last record counts as lost. */
const PATIENCE_MS = 4 * SECOND;
const THEME = "usher-theme";

/** @type {Record<string, [title: string, page: (view: View) => Child]>} */
const SECTIONS = {
  "": ["Overview", overviewPage],
  workloads: ["Workloads", workloadsPage],
  topology: ["Topology", topologyPage],
  timeline: ["Timeline", timelinePage],
  cycles: ["Cycle", cyclePage],
  incidents: ["Incidents", incidentsPage],
  accounting: ["Accounting", accountingPage],
  whatif: ["What if", whatIfPage],
};

/** @type {View | undefined} */
let view;
/** @type {Child} */
let page;
let turn = 0;
const status = { isMoving: false, isLost: false, isSignedOut: false };

/** @param {Move | "refresh"} move */
async function show(move) {
  const own = ++turn;
  status.isMoving = true;
  draw();
  try {
    const opened = await View.open(view, thumb.isDragged);
    if (own !== turn) return;
    // A cycle's page and the time control move together.
    const [, section, named] = location.pathname.split("/");
    const cycle = Number(named ?? opened.head.cycle);
    if (section === "cycles" && move === "page" && opened.isLive && cycle > opened.first.cycle) {
      return moveTo(`cycle:${cycle}`, "replaceState");
    }
    if (section === "cycles" && (move === "time" || !named || opened.isLive)) {
      history.replaceState(null, "", `/cycles/${opened.moment.cycle}${location.search}`);
    }
    [view, page, status.isLost] = [opened, pageOf(opened), false];
  } catch (error) {
    if (own !== turn) return;
    notice(error);
    // A page that could not be refreshed stays, under a notice. One that the URL has left goes.
    const escape =
      !status.isLost &&
      param("at") &&
      h("p", "", h("a", { href: here({ at: undefined }) }, "Go to the end of the log"));
    if (move !== "refresh" || !status.isLost) page = [failure(error, () => show("filter")), escape];
  }
  status.isMoving = false;
  draw();
}

/** @param {View} view */
function pageOf(view) {
  const [, section, ...rest] = location.pathname.split("/");
  const [title, draw] = SECTIONS[section];
  const workload = section === "workloads" && rest.map(decodeURIComponent).join("/");
  document.title = `${workload || title} · usher`;
  return h(
    "div",
    { key: workload || section, class: "contents" },
    workload ? workloadPage(view, workload) : draw(view),
  );
}

/** Asks every second whether the server is there and the log has grown. */
async function follow() {
  while (!status.isSignedOut) {
    await new Promise((resolve) => setTimeout(resolve, SECOND));
    if (document.hidden) continue;
    try {
      const head = await get("/v1/head", {}, { signal: AbortSignal.timeout(PATIENCE_MS) });
      // A slow page must get to finish.
      const isBusy = status.isMoving || isLoading();
      if (status.isLost || (!isBusy && view?.isLive && head.seq !== view.head.seq)) show("refresh");
    } catch (error) {
      notice(error);
    }
    draw();
  }
}

/** @param {unknown} error */
function notice(error) {
  if (!(error instanceof Problem)) return;
  status.isLost = error.status === 0 || error.status >= 500;
  if (error.status !== 401 || status.isSignedOut) return;
  status.isSignedOut = true;
  render(signInForm(hasToken()), document.body);
  setToken(null);
}

function draw() {
  if (status.isSignedOut) return;
  const tab = (/** @type {[string, [string, unknown]]} */ [section, [title]]) =>
    h(
      "a",
      { href: href(`/${section}`), "aria-current": location.pathname.split("/")[1] === section ? "page" : undefined },
      title,
    );
  const bar = h(
    "div",
    "bar row",
    h("span", "brand", h("img", { src: import.meta.resolve("./icon.svg"), alt: "" }), "usher"),
    h("nav", "", Object.entries(SECTIONS).map(tab)),
    h("button", { class: "quiet", onclick: switchTheme }, "Light / dark"),
    hasToken() && h("button", { class: "quiet", onclick: signOut }, "Sign out"),
  );
  const header = h("header", "top", bar, view && [component(Slider, { view, isLost: status.isLost }), banners(view)]);
  render([header, h("main", { tabindex: -1, "aria-busy": status.isMoving }, page)], document.body);
}

/** @param {View} view */
function banners({ isBundle, first, head, log, present, moment }) {
  const window = `${dateTime(log.start)} to ${dateTime(present)}, records ${number(first.seq)} to ${number(head.seq)}`;
  return [
    isBundle &&
      h("p", { id: "bundle", class: "banner" }, `This is a bundle, and not a running cluster. It holds ${window}.`),
    status.isLost &&
      h(
        "p",
        { class: "banner bad", role: "alert" },
        `The server does not answer, so nothing here is newer than record ${number(moment.seq)}. The console keeps trying.`,
      ),
  ];
}

function switchTheme() {
  const theme = document.documentElement.dataset.theme;
  const isDark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem(THEME, (document.documentElement.dataset.theme = isDark ? "light" : "dark"));
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  /** @type {(selector: string) => HTMLInputElement | null} */
  const find = (selector) => document.querySelector(selector);
  if (event.target instanceof HTMLInputElement && event.key === "Escape")
    return find("main")?.focus({ preventScroll: true });
  const isTyping = event.target instanceof Element && event.target.matches("input:not([type=range]), select");
  // AltGr, which some keyboards need for brackets, counts as Ctrl and Alt.
  if (isTyping || event.metaKey || (event.ctrlKey && !event.altKey)) return;
  /** @type {Record<string, (() => unknown) | undefined>} */
  const actions = {
    "[": () => view && step(view, -1),
    "]": () => view && step(view, 1),
    l: () => moveTo(undefined),
    t: () => find("#time")?.select(),
    "/": () => find("main input[type=search]")?.focus(),
  };
  const action = actions[event.key];
  if (action) event.preventDefault();
  action?.();
}

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
document.body.replaceChildren();
addEventListener("keydown", shortcut);

addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
// Marks and ticks are spaced by the window's width.
let resizing = 0;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(show, SECOND / 4, "refresh");
});
followMoves(show);
show("page");
follow();

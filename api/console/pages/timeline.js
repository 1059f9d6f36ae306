// Workloads as bars over time, with each preemptor linked to its victims.

import { share, ticks } from "../charts.js";
import { h, svg } from "../dom.js";
import { clock, counted, duration, words } from "../format.js";
import { here, href, param, workloadPath } from "../place.js";
import { card, empty, legend, pager, searchBox, workloadLink } from "../widgets.js";

/** @import { Stretch, View } from "../session.js" */
/** @import { Panels } from "../widgets.js" */

const PAGE = 100;
const ROW = 24;
const BAR = 12;

/** @param {Panels} panels */
export function timelinePage(panels) {
  const key = legend([
    ["Pending", "Waiting"],
    ["QuotaReserved", "Checks"],
    ["Admitted", "Running"],
    ["Evicting", "Evicting or shrinking"],
    ["mark Preemption", "Preemptor to victim"],
  ]);
  const around = param("around");
  const title = () =>
    around
      ? [h("a", { href: here({ around: undefined, cursor: undefined }) }, "Timeline"), ` / around ${around}`]
      : "Timeline";
  const tools = [
    key,
    searchBox("search", "Find a workload"),
    searchBox("namespace", "Namespace"),
    searchBox("queue", "Queue"),
  ];
  return [h("h1", "unseen", "Timeline"), card(panels.caption(title), panels.add(timeline), tools)];
}

/** @param {View} view */
async function timeline(view) {
  const filters = Object.fromEntries(
    ["search", "namespace", "queue", "around", "cursor"].map((name) => [name, param(name)]),
  );
  /** @type {Api.Spans} */
  const { items, total, next } = await view.read("/v1/spans", { ...view.bounds(), ...filters, limit: PAGE });
  if (!items.length) return [empty("No workload matches in this stretch of time."), pager(next)];
  // The margin leaves room to see what began with the last record.
  const { start, end } = view.stretch;
  const stretch = { start, end: end < view.log.end ? end : end + (end - start) / 50 + 1 };
  const now = place(view.time, stretch);
  const plot = svg(
    "svg",
    { height: items.length * ROW },
    items.map((workload, row) =>
      workload.intervals.toSorted(evictionsOnTop).map((interval) => bar(workload, interval, row, stretch)),
    ),
    svg("line", { class: "now", x1: now, x2: now, y1: 0, y2: "100%" }),
    links(items, stretch),
  );
  const names = h(
    "div",
    "",
    items.map((workload) =>
      h("div", "lane", workloadLink(nameOf(workload)), h("span", "muted", workload.clusterQueue)),
    ),
  );
  const chart = h(
    "div",
    { class: "gantt", "--row": `${ROW}px` },
    h("div", "axis", ticks(stretch, 10)),
    names,
    plot,
    h("div", "", items.map(part)),
  );
  return [chart, pager(next, `${counted(total, "workload")}, in order of submission`)];
}

/** @param {Api.WorkloadSpans} workload */
const nameOf = ({ namespace, name }) => `${namespace}/${name}`;

/** @param {number} time @param {Stretch} stretch */
const place = (time, stretch) => `${100 * share(time, stretch)}%`;

/** An eviction may be too short to show beside its neighbours. @param {Api.Interval} a @param {Api.Interval} b */
const evictionsOnTop = (a, b) => Number(Boolean(stop(a))) - Number(Boolean(stop(b)));

/** Why all its pods, or some, have been told to stop. @param {Api.Interval} interval */
const stop = ({ eviction, shrink }) => eviction ?? shrink;

/** Its part in preemptions, as a link to both sides, which may be pages apart. @param {Api.WorkloadSpans} workload */
function part(workload) {
  const by = workload.intervals.map(stop).findLast((eviction) => eviction?.by)?.by;
  const text = workload.victims ? `preempted ${workload.victims.length}` : by && `preempted by ${by}`;
  const link =
    text &&
    h(
      "a",
      { href: href("/timeline", { around: nameOf(workload) }), title: "Show both sides of its preemptions" },
      text,
    );
  return h("div", "lane", link || h("span", "muted", workload.ended));
}

/** @param {Api.WorkloadSpans} workload @param {Api.Interval} interval @param {number} row @param {Stretch} stretch */
function bar(workload, interval, row, stretch) {
  const [{ state, from, to, message, pods, shrink }, eviction] = [interval, stop(interval)];
  const [start, end] = [Date.parse(from.time ?? "") || stretch.start, Date.parse(to?.time ?? "") || stretch.end];
  if (start === end && !eviction) return undefined;
  // A bar is as thick as the part of its largest size that it runs.
  const most = Math.max(...workload.intervals.map(({ pods }) => pods ?? 0));
  const height = pods && !eviction ? Math.max((BAR * pods) / most, 3) : BAR;
  const name = shrink ? `Shrinking to ${counted(pods ?? 0, "pod")}` : words(state);
  const [left, right] = [start, end].map((time) => 100 * share(time, stretch));
  const length = to ? ` for ${duration(end - start)}` : "";
  return svg(
    "a",
    { href: href(workloadPath(nameOf(workload)), { at: from.seq }), tabindex: -1 },
    svg("title", "", `${name} from ${clock(start)}${length}\n${eviction?.message ?? message ?? ""}`),
    svg("rect", {
      class: shrink ? "Evicting" : state,
      x: `${left}%`,
      width: `${Math.max(right - left, 0.3)}%`,
      y: row * ROW + (ROW - height) / 2,
      height,
      rx: 2,
    }),
  );
}

/** @param {Api.WorkloadSpans[]} workloads @param {Stretch} stretch */
function links(workloads, stretch) {
  const rows = new Map(workloads.map((workload, row) => [nameOf(workload), row]));
  const middle = (/** @type {number} */ row) => (row + 0.5) * ROW;
  return workloads.map(({ intervals }, row) =>
    intervals.map(stop).map((eviction) => {
      const preemptor = rows.get(eviction?.by ?? "");
      if (!eviction || preemptor === undefined) return undefined;
      const x = place(Date.parse(eviction.time), stretch);
      return svg(
        "g",
        "link",
        svg("line", { x1: x, x2: x, y1: middle(preemptor), y2: middle(row) }),
        svg("circle", { class: "preemptor", cx: x, cy: middle(preemptor), r: 4.5 }),
        svg("circle", { cx: x, cy: middle(row), r: 3 }),
      );
    }),
  );
}

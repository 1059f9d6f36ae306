// Workloads as bars over time, with each preemptor linked to its victims.

import { share, ticks } from "../charts.js";
import { pager, workloadFilters, workloadQuery } from "../controls.js";
import { h } from "../dom.js";
import { counted, dateTime, duration, timeBeside, words } from "../format.js";
import { panel } from "../panels.js";
import { here, href, param, workloadPath } from "../place.js";
import { card, empty, legend, workloadLink } from "../widgets.js";
import { promise } from "./reservations.js";

/** @import { Stretch, View } from "../session.js" */

const PAGE = 100;
const ROW = 24;
const BAR = 12;

/** @param {View} view */
export function timelinePage(view) {
  const key = legend([
    ["Pending", "Waiting"],
    ["QuotaReserved", "Checks"],
    ["Admitted", "Running"],
    ["Evicting", "Evicting or shrinking"],
    ["Reserved", "Room held for it"],
    ["mark Preemption", "Preemptor to victim"],
  ]);
  const around = param("around");
  const title = around
    ? [h("a", { href: here({ around: undefined, cursor: undefined }) }, "Timeline"), ` / around ${around}`]
    : "Timeline";
  return [h("h1", "unseen", "Timeline"), card(title, panel(view, timeline), [key, workloadFilters()])];
}

/** @param {View} view */
async function timeline(view) {
  /** @type {[Api.Spans, Api.Page_ReservationView]} */
  const [{ items, total, next }, reservations] = await Promise.all([
    view.read("/v1/spans", { ...view.bounds(), ...workloadQuery(), around: param("around"), limit: PAGE }),
    view.state("/v1/reservations"),
  ]);
  if (!items.length) return [empty("No workload matches in this stretch of time."), pager(next)];
  // The margin leaves room to see what began with the last record.
  const { start, end } = view.stretch;
  const stretch = { start, end: end < view.log.end ? end : end + (end - start) / 50 + 1 };
  const now = place(view.time, stretch);
  const plot = h(
    "svg",
    { height: items.length * ROW },
    items.map((workload, row) =>
      h(
        "g",
        { key: keyOf(workload) },
        workload.intervals.toSorted(evictionsOnTop).map((interval) => bar(workload, interval, row, stretch)),
      ),
    ),
    reservations.items.map((held) =>
      reservation(
        held,
        items.findLastIndex((workload) => nameOf(workload) === held.workload),
        stretch,
      ),
    ),
    h("line", { class: "now", x1: now, x2: now, y1: 0, y2: "100%" }),
    links(items, stretch),
  );
  const names = h(
    "div",
    "",
    items.map((workload) =>
      h(
        "div",
        { key: keyOf(workload), class: "lane" },
        workloadLink(nameOf(workload)),
        h("span", "muted", workload.clusterQueue),
      ),
    ),
  );
  const chart = h(
    "div",
    { class: "gantt", "--row": `${ROW}px` },
    h("div", "axis", ticks(stretch, 10)),
    names,
    plot,
    h(
      "div",
      "",
      items.map((workload) => part(workload, reservations.items)),
    ),
  );
  return [chart, pager(next, `${counted(total, "workload")}, in order of submission`)];
}

/** @param {Api.WorkloadSpans} workload */
const nameOf = ({ namespace, name }) => `${namespace}/${name}`;

/** A name can be used again. @param {Api.WorkloadSpans} workload */
const keyOf = (workload) =>
  `${nameOf(workload)} ${workload.intervals[0].beganEarlier ? "" : workload.intervals[0].from.seq}`;

/** @param {number} time @param {Stretch} stretch */
const place = (time, stretch) => `${100 * share(time, stretch)}%`;

/** An eviction may be too short to show beside its neighbours. @param {Api.Interval} a @param {Api.Interval} b */
const evictionsOnTop = (a, b) => Number(Boolean(stop(a))) - Number(Boolean(stop(b)));

/** Why all its pods, or some, have been told to stop. @param {Api.Interval} interval */
const stop = ({ eviction, shrink }) => eviction ?? shrink;

/** Its part in preemptions, as a link to both sides, which may be pages apart. @param {Api.WorkloadSpans} workload @param {Api.ReservationView[]} reservations */
function part(workload, reservations) {
  const held = reservations.find((held) => held.workload === nameOf(workload));
  const by = workload.intervals.map(stop).findLast((eviction) => eviction?.by)?.by;
  const text = workload.victims ? `preempted ${workload.victims.length}` : by && `preempted by ${by}`;
  const link =
    text &&
    h(
      "a",
      { href: href("/timeline", { around: nameOf(workload) }), title: "Show both sides of its preemptions" },
      text,
    );
  return h(
    "div",
    { key: keyOf(workload), class: "lane" },
    held
      ? h("span", { title: promise(held) }, `reserved for ${timeBeside(held.start, held.since)}`)
      : link || h("span", "muted", workload.ended),
  );
}

/** @param {Api.WorkloadSpans} workload @param {Api.Interval} interval @param {number} row @param {Stretch} stretch */
function bar(workload, interval, row, stretch) {
  const [{ state, from, to, message, pods, shrink, beganEarlier }, eviction] = [interval, stop(interval)];
  const [start, end] = [
    beganEarlier ? stretch.start : Date.parse(from.time ?? ""),
    Date.parse(to?.time ?? "") || stretch.end,
  ];
  if (start === end && !eviction) return undefined;
  // A bar is as thick as the part of its largest size that it runs.
  const most = Math.max(...workload.intervals.map(({ pods }) => pods ?? 0));
  const height = pods && !eviction ? Math.max((BAR * pods) / most, 3) : BAR;
  const name = shrink ? `Shrinking to ${counted(pods ?? 0, "pod")}` : words(state);
  const [left, right] = [start, end].map((time) => 100 * share(time, stretch));

  return h(
    "a",
    {
      href: href(workloadPath(nameOf(workload)), { at: beganEarlier ? new Date(start).toISOString() : from.seq }),
      tabindex: -1,
    },
    h("title", "", `${name} ${period(interval, stretch)}\n${eviction?.message ?? message ?? ""}`),
    h("rect", {
      class: shrink ? "Evicting" : state,
      x: `${left}%`,
      width: `${Math.max(right - left, 0.3)}%`,
      y: row * ROW + (ROW - height) / 2,
      height,
      rx: 2,
    }),
  );
}

/** @param {Api.Interval} interval @param {Stretch} stretch */
function period({ from, to, beganEarlier, began }, stretch) {
  const start = beganEarlier ? began : from.time;
  if (!start) return `from before ${dateTime(stretch.start)}${to?.time ? ` until ${dateTime(to.time)}` : ""}`;
  return `from ${dateTime(start)}${to?.time ? ` for ${duration(Date.parse(to.time) - Date.parse(start))}` : ""}`;
}

/** From when room was first held to the promised start, as things stand at the moment. @param {Api.ReservationView} held @param {number} row @param {Stretch} stretch */
function reservation(held, row, stretch) {
  const [left, right] = [held.since, held.start].map((time) => 100 * share(Date.parse(time), stretch));
  const box = {
    class: "Reserved",
    x: `${left}%`,
    width: `${Math.max(right - left, 0.6)}%`,
    y: row * ROW + 3,
    height: ROW - 6,
    rx: 3,
  };
  return (
    row >= 0 &&
    h("rect", box, h("title", "", `Room is held for it since ${dateTime(held.since)}. It ${promise(held)}.`))
  );
}

/** @param {Api.WorkloadSpans[]} workloads @param {Stretch} stretch */
function links(workloads, stretch) {
  const rows = new Map(workloads.map((workload, row) => [nameOf(workload), row]));
  const middle = (/** @type {number} */ row) => (row + 0.5) * ROW;
  return workloads.map(({ intervals }, row) =>
    intervals.map((interval) => {
      const eviction = stop(interval);
      const preemptor = rows.get(eviction?.by ?? "");
      if (!eviction || preemptor === undefined || interval.beganEarlier) return undefined;
      const x = place(Date.parse(eviction.time), stretch);
      return h(
        "a",
        { class: "link", href: href("/cycles", { at: interval.from.seq }), tabindex: -1 },
        h("title", "", `Preempted at ${dateTime(eviction.time)}. Click for its cycle.`),
        h("line", { x1: x, x2: x, y1: middle(preemptor), y2: middle(row) }),
        h("circle", { class: "preemptor", cx: x, cy: middle(preemptor), r: 4.5 }),
        h("circle", { cx: x, cy: middle(row), r: 3 }),
      );
    }),
  );
}

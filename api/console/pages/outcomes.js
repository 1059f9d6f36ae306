// The answers to a what-if and to a sweep.

import { columnChart } from "../charts.js";
import { h } from "../dom.js";
import { counted, dateTime, duration, number, sentence } from "../format.js";
import { here } from "../place.js";
import { badge, card, legend, meter, more, table, workloadLink } from "../widgets.js";

const QUEUES = 100;
/** The most workloads that the API lists. */
const ALL_WORKLOADS = 5000;

/** @param {Api.WhatIf} answer */
export function report({ summary, at, until, changes, workloads, total, queues, sizes, notes }) {
  const difference = (/** @type {Api.WorkloadDifference} */ { workload, difference, message, baseline, whatIf }) => [
    [workloadLink(workload), " ", badge(difference), h("div", "muted", sentence(`it ${message}.`))],
    course(baseline),
    course(whatIf),
  ];
  const stretch = `${fork(at)} Both runs reach ${dateTime(until)}.`;
  return h(
    "div",
    { id: "outcome", class: "stack" },
    h("p", "lead", sentence(summary)),
    card(
      "The change",
      h(
        "ul",
        "list",
        changes.map((text) => h("li", "", sentence(text))),
        [stretch, ...notes].map((text) => h("li", "muted", sentence(text))),
      ),
    ),
    sizes && total > 0 && waitsBySize(sizes),
    total > 0 &&
      card(
        "Workloads that fare differently",
        h(
          "div",
          "sides",
          table(["Workload", "Unchanged", "With the change"], workloads.map(difference)),
          more(workloads.length, total, here({ limit: ALL_WORKLOADS })),
        ),
      ),
    queues.length > 0 &&
      card(
        "Queues",
        table(
          ["Queue", "#Admissions", "#Evictions", "#Shrinks", "#Median wait", "#Longest wait"],
          queues.slice(0, QUEUES).map(queueRow),
        ),
        h("span", "muted", "unchanged → with the change"),
      ),
  );
}

/** @param {Api.Course | null | undefined} course */
function course(course) {
  if (!course) return h("span", "muted", "Never submitted");
  /** @type {[string, string | null | undefined][]} */
  const steps = [
    [course.runningAtFork ? "starts again" : "starts", course.started],
    ["evicted", course.eviction?.time],
    [course.evictions > 1 ? "last start" : "starts again", course.restarted],
    ["ends", course.finished],
  ];
  const timed = steps
    .flatMap(([step, time]) => (time ? [{ step, time }] : []))
    .sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  return [
    course.runningAtFork && h("div", "name muted", "already running"),
    timed.map(({ step, time }) => h("div", step === "evicted" ? "name bad" : "name", `${dateTime(time)} ${step}`)),
    !!course.shrinks && h("div", "name bad", `shrinks ${counted(course.shrinks, "time")}`),
    !course.finished && badge(course.state),
  ];
}

/** @param {Api.QueueOutcomes} queue */
function queueRow({ clusterQueue, baseline, whatIf }) {
  /** @type {((run: Api.QueueSummary) => string)[]} */
  const measures = [
    (run) => number(run.admissions),
    (run) => number(run.evictions),
    (run) => number(run.shrinks ?? 0),
    (run) => duration(run.wait?.p50 ?? 0),
    (run) => duration(run.wait?.max ?? 0),
  ];

  return [h("span", "clipped", clusterQueue), ...measures.map((measure) => pair(measure(baseline), measure(whatIf)))];
}

const pair = (/** @type {string} */ before, /** @type {string} */ after) =>
  before === after ? h("span", "muted", before) : h("span", "name", `${before} → `, h("strong", "", after));

/** @param {Api.Moment} at */
const fork = ({ seq, time }) => `Every change is made just after record ${seq}${time ? `, at ${dateTime(time)}` : ""}.`;

/** @param {Api.SizeOutcomes[]} sizes */
function waitsBySize(sizes) {
  const most = Math.max(...sizes.flatMap(({ baseline, whatIf }) => [baseline.meanMs, whatIf.meanMs]));
  const row = (/** @type {Api.SizeOutcomes} */ { size, baseline, whatIf }) => [
    size,
    number(whatIf.workloads),
    h("div", "pair", meter(most, { before: baseline.meanMs }), meter(most, { used: whatIf.meanMs })),
    pair(duration(baseline.meanMs), duration(whatIf.meanMs)),
    pair(duration(baseline.maxMs), duration(whatIf.maxMs)),
  ];
  const key = legend([
    ["before", "Unchanged"],
    ["used", "With the change"],
  ]);
  return card(
    "Waits by size",
    h("div", { id: "sizes" }, table(["GPUs", "#Workloads", "", "#Mean wait", "#Longest wait"], sizes.map(row))),
    key,
  );
}

/** @param {Api.Sweep} sweep */
export function sweepReport({ summary, over, at, queues, baseline, points, least, notes }) {
  const figure = /^[\w.]+/.exec(points[0].goal[0]?.condition ?? "")?.[0] ?? "wait.p95";
  const columns = points.map(({ value, goal, meetsGoal, whatIf }) => ({
    label: value,
    parts: [
      {
        style: meetsGoal ? "met" : "used",
        value: goal[0]?.value ?? whatIf.wait?.p95 ?? 0,
        title: `${figure} with ${value}`,
      },
    ],
  }));
  const row = (/** @type {string} */ value, /** @type {Api.RunSummary} */ run, /** @type {boolean} */ meetsGoal) => [
    value,
    ...[run.wait?.p50, run.wait?.p95, run.wait?.max].map((wait) => duration(wait ?? 0)),
    number(run.evictions ?? 0),
    number(run.stillWaiting),
    meetsGoal && h("span", "badge good", value === least ? "The least that meets the goal" : "Meets the goal"),
  ];
  const rows = [
    row("Unchanged", baseline, false),
    ...points.map(({ value, whatIf, meetsGoal }) => row(value, whatIf, meetsGoal)),
  ];
  const counts = queues.length ? `Only the workloads of ${queues.join(", ")} are counted.` : "";
  return h(
    "div",
    { id: "outcome", class: "stack" },
    h("p", "lead", summary),
    card(`${figure}, by ${over}`, [
      columnChart(columns, figure.startsWith("wait.") ? duration : number),
      table(["Value", "#Median wait", "#p95 wait", "#Longest wait", "#Evictions", "#Still waiting", ""], rows),
    ]),
    h("p", "muted", [fork(at), counts, ...notes].join(" ")),
  );
}

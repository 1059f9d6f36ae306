// One workload: its state, why, and its history.

import { Problem } from "../api.js";
import { h } from "../dom.js";
import { VOLCANO, counted, dateTime, sentence } from "../format.js";
import { panel, part } from "../panels.js";
import { here, href, workloadPath } from "../place.js";
import { badge, card, cycleLink, facts, heading, prose, table, timeLink } from "../widgets.js";
import { explanation, fixes } from "./why.js";
import { requests, size } from "./workloads.js";

/** @import { Child } from "../dom.js" */
/** @import { View } from "../session.js" */

const EVENTS = 50;
const WHOLE_HISTORY = 500;

/** @param {View} view @param {string} name `namespace/name` */
export function workloadPage(view, name) {
  const path = `/v1${workloadPath(name)}`;
  /** @type {Promise<Api.WorkloadView>} */
  const read = view.state(path);
  const why = () => view.state(`${path}/why`, { fixes: false });
  /** If it cannot be read, the top panel alone says so. @param {(workload: Api.WorkloadView) => Promise<Child>} draw */
  const about = (draw) => panel(view, () => read.then(draw, () => undefined));
  return [
    panel(view, () =>
      read.then(
        (workload) => title(name, workload),
        (error) => absent(view, name, error),
      ),
    ),
    about(async () => lead(await why())),
    h(
      "div",
      "columns",
      h(
        "div",
        "stack",
        // Proving fixes takes longest, so the rest does not wait for it.
        about(async ({ waiting }) => waiting && (await why()) && fixes(await view.state(`${path}/why`), view)),
        about(async () => explanation(await why(), view, name)),
      ),
      h(
        "div",
        "stack",
        part(view, async () => card("Details", details(await read))),
        about(async () => card("History", story(view, await view.state(`${path}/history`, { limit: EVENTS })))),
      ),
    ),
  ];
}

/** It was deleted by this moment, or is submitted later. @param {View} view @param {string} name @param {unknown} error */
async function absent(view, name, error) {
  if (!(error instanceof Problem && error.status === 404)) throw error;
  /** @type {Api.ObjectHistory} */
  const history = await view.read(`/v1${workloadPath(name)}/history`, { at: view.head.seq, limit: WHOLE_HISTORY });
  const deletion = history.events.findLast(({ seq }) => seq <= view.moment.seq);
  const alive = deletion ? history.events.findLast(({ seq }) => seq < deletion.seq) : history.events[0];
  const when = deletion
    ? `It was deleted at ${dateTime(deletion.time)}.`
    : "It has not been submitted yet at this moment.";
  return h(
    "div",
    "stack",
    heading([name, badge(deletion ? "Deleted" : "NotYetSubmitted")]),
    h("p", "lead", when, " ", alive && h("a", { href: here({ at: alive.seq }) }, `See it at ${dateTime(alive.time)}`)),
    card("Its whole history", story(view, history)),
  );
}

/** @param {string} name @param {Api.WorkloadView} workload */
function title(name, { state, finished, waiting, admission, shrinking }) {
  const isPlaced = admission?.podSetAssignments.some((assignment) => assignment.topologyAssignment);
  return heading(
    [
      name,
      badge(finished?.outcome ?? state),
      shrinking && badge("Shrinking"),
      waiting?.neverFits && !admission && badge("NeverFits"),
    ],
    isPlaced && h("a", { class: "button", href: href("/topology", { workload: name }) }, "Show its ranks"),
    h("a", { class: "button", href: href("/timeline", { around: name }) }, "Show on the timeline"),
  );
}

/** @param {Api.Why} why */
function lead({ summary, recorded }) {
  const preemptor = (recorded?.shrink ?? recorded?.eviction)?.preemptor?.workload;
  return h("p", "lead", prose(sentence(summary), preemptor && summary.includes(preemptor) ? [preemptor] : []));
}

/** @param {Api.WorkloadView} workload */
function details(workload) {
  const lines = (/** @type {Child[]} */ items) => items.length > 0 && items.map((item) => h("div", "", item));
  const assignments = (workload.admission ?? workload.finished?.admission)?.podSetAssignments ?? [];
  const flavors = new Set(assignments.flatMap(({ flavors }) => Object.values(flavors)));
  const isVolcano = flavors.has(VOLCANO);
  return facts([
    ["Queue", workload.queue],
    ["ClusterQueue", !isVolcano && workload.clusterQueue],
    ["Priority", workload.priority],
    ["Pods", lines(workload.podSets.map((podSet) => [h("span", "muted", podSet.name, " "), requests(podSet)]))],
    ["Running", size(workload)],
    ["Flavors", !isVolcano && [...flavors].join(", ")],
    ["Submitted", dateTime(workload.created)],
    ["Admitted", workload.admission?.admittedAt && dateTime(workload.admission.admittedAt)],
    ["Finished", workload.finished && dateTime(workload.finished.time)],
    ["Runtime", workload.runtime],
    ["Time limit", workload.timeLimit],
    ["Made from", workload.source],
    [
      "Checks",
      lines(Object.entries(workload.admissionChecks ?? {}).map(([check, state]) => [check, " ", badge(state)])),
    ],
    ["Labels", lines(Object.entries(workload.labels ?? {}).map(([key, value]) => h("code", "", `${key}=${value}`)))],
  ]);
}

/** @param {View} view @param {Api.ObjectHistory} history */
function story(view, { events, earlier }) {
  const row = (/** @type {Api.Event} */ event) => [
    timeLink(event, view),
    [
      prose(sentence(event.message), event.related),
      event.sender && h("span", "muted", ` · ${event.sender}`),
      (event.count ?? 0) > 1 && ` (${counted(event.count ?? 0, "time")})`,
    ],
    event.cycle
      ? cycleLink(event.cycle)
      : h(
          "a",
          { class: "name", href: href("/whatif", { drop: event.seq }), title: "What if this record had not happened?" },
          "what if…",
        ),
  ];
  return [
    table(["Time", "Event", ""], events.map(row).reverse()),
    !!earlier &&
      h("div", "pager row", h("a", { class: "button", href: here({ at: earlier }) }, "Go back to earlier events")),
  ];
}

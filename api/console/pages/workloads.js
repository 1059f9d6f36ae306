// The list of workloads.

import { h } from "../dom.js";
import { counted, duration, number, sentence, short, words } from "../format.js";
import { param } from "../place.js";
import { badge, card, chooser, cycleLink, empty, offer, pager, searchBox, table, workloadLink } from "../widgets.js";

/** @import { View } from "../session.js" */
/** @import { Panels } from "../widgets.js" */

const PAGE = 50;
const UNFINISHED = "Pending,QuotaReserved,Admitted,Evicting,Inactive";
const STATES = [UNFINISHED, ...UNFINISHED.split(","), "Finished", `${UNFINISHED},Finished`];

/** @param {Panels} panels */
export function workloadsPage(panels) {
  const label = (/** @type {string} */ state) =>
    state === UNFINISHED ? "Not finished" : state.includes(",") ? "Any state" : words(state);
  const states = offer(chooser("state", "State"), STATES, param("state"), label);
  const tools = [
    searchBox("search", "Find a workload"),
    searchBox("namespace", "Namespace"),
    searchBox("queue", "Queue"),
    states,
  ];
  return [h("h1", "unseen", "Workloads"), card("Workloads", panels.add(list), tools)];
}

/** @param {Api.PodSetView} podSet */
export function requests({ count, requests }) {
  const each = Object.entries(requests).map(([resource, quantity]) => `${quantity} ${short(resource)}`);
  return each.length ? `${number(count)} × ${each.join(", ")}` : counted(count, "pod");
}

/** How many of its pods run, unless that is all of them or none. @param {Api.WorkloadView} workload */
export function size({ state, podSets, admission, shrinking, uncheckedPods }) {
  const total = (/** @type {{count: number}[]} */ parts) => parts.reduce((sum, { count }) => sum + count, 0);
  const [given, asked] = [total(admission?.podSetAssignments ?? []), total(podSets)];
  if (shrinking) return `Shrinking from ${number(shrinking.from)} to ${counted(shrinking.to, "pod")}`;
  if (state !== "Admitted" || given >= asked) return undefined;
  const unchecked = uncheckedPods ? `, and ${number(uncheckedPods)} more once its checks are ready` : "";
  return `${number(given)} of ${counted(asked, "pod")}${unchecked}`;
}

/** @param {View} view */
async function list(view) {
  const filters = Object.fromEntries(["search", "namespace", "queue", "cursor"].map((name) => [name, param(name)]));
  /** @type {Api.Page_WorkloadView} */
  const { items, next } = await view.state("/v1/workloads", {
    ...filters,
    state: param("state") ?? UNFINISHED,
    limit: PAGE,
  });
  const row = (/** @type {Api.WorkloadView} */ workload) => [
    workloadLink(`${workload.namespace}/${workload.name}`),
    badge(workload.finished?.outcome ?? workload.state),
    workload.clusterQueue ?? workload.queue,
    workload.priority,
    [workload.podSets.map(requests).join(" + "), h("div", "muted", size(workload))],
    h("span", "name", duration(Math.max(0, view.time - Date.parse(workload.created)))),
    workload.evictions || h("span", "faint", "0"),
    h("span", "muted", standing(workload)),
  ];
  const columns = ["Workload", "State", "Queue", "#Priority", "Pods", "#Age", "#Evictions", "Why"];
  const none = next ? "None so far. The next page searches on." : "No workload matches at this moment.";
  return [items.length ? table(columns, items.map(row)) : empty(none), pager(next, `${items.length} on this page`)];
}

/** @param {Api.WorkloadView} workload */
function standing({ eviction, shrinking, waiting, inactive, admission }) {
  if (admission && waiting) return `Waits to grow: ${waiting.message}`;
  const why = eviction ?? shrinking?.eviction ?? waiting ?? inactive;
  return why ? sentence(why.message) : admission?.cycle && ["Given quota in ", cycleLink(admission.cycle)];
}

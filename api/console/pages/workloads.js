// The list of workloads.

import { chooser, pager, workloadFilters, workloadQuery } from "../controls.js";
import { h } from "../dom.js";
import { counted, number, sentence, short, words } from "../format.js";
import { age, panel } from "../panels.js";
import { param } from "../place.js";
import { badge, card, cycleLink, empty, table, workloadLink } from "../widgets.js";

/** @import { View } from "../session.js" */

const PAGE = 50;
const UNFINISHED = "Pending,QuotaReserved,Admitted,Evicting,Inactive";
const ANY = `${UNFINISHED},Finished`;
/** @type {Record<string, string>} */
const GROUPS = { [UNFINISHED]: "Not finished", [ANY]: "Any state", "QuotaReserved,Admitted,Evicting": "Holding quota" };

/** Someone who searches for a name wants it found, even if it has finished. */
const chosenState = () => param("state") ?? (param("search") ? ANY : UNFINISHED);

/** @param {View} view */
export function workloadsPage(view) {
  const states = chooser("state", "State", [...Object.keys(GROUPS), ...ANY.split(",")], chosenState(), {
    title: (state) => GROUPS[state] ?? words(state),
  });
  return [h("h1", "unseen", "Workloads"), card("Workloads", panel(view, list), [workloadFilters(), states])];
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
  const query = { ...workloadQuery(), reason: param("reason"), state: chosenState(), limit: PAGE };
  /** @type {Api.Page_WorkloadView} */
  let { items, next } = await view.state("/v1/workloads", query);
  // The server looks at a bounded number of workloads for each page.
  while (!items.length && next && param("search") === query.search)
    ({ items, next } = await view.state("/v1/workloads", { ...query, cursor: next }));
  const names = items.map(({ namespace, name }) => `${namespace}/${name}`);
  const row = (/** @type {Api.WorkloadView} */ workload, /** @type {number} */ at) => [
    workloadLink(names[at]),
    badge(workload.finished?.outcome ?? workload.state),
    h("span", "clipped", workload.clusterQueue ?? workload.queue),
    workload.priority,
    [workload.podSets.map(requests).join(" + "), h("div", "muted", size(workload))],
    age(view, workload.created),
    workload.evictions || h("span", "faint", "0"),
    h("span", "muted", standing(workload)),
  ];
  const columns = ["Workload", "State", "Queue", "#Priority", "Pods", "#Age", "#Evictions", "Why"];
  return [
    items.length ? table(columns, items.map(row), names) : empty("No workload matches at this moment."),
    pager(next, `${items.length} on this page`),
  ];
}

/** @param {Api.WorkloadView} workload */
function standing({ eviction, shrinking, waiting, inactive, admission }) {
  if (admission && waiting) return `Waits to grow: ${waiting.message}`;
  const why = eviction ?? shrinking?.eviction ?? waiting ?? inactive;
  return why ? sentence(why.message) : admission?.cycle && ["Given quota in ", cycleLink(admission.cycle)];
}

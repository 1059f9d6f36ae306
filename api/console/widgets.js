// The parts that pages are made of.

import { h } from "./dom.js";
import { counted, dateTime, number, timeBeside, words } from "./format.js";
import { here, href, workloadPath } from "./place.js";

/** @import { Child } from "./dom.js" */
/** @import { View } from "./session.js" */

const TONES = {
  good: ["Admitted", "Admit", "Fits", "Succeeded", "Spared", "Starts", "Earlier", "Larger", "ScaleUp", "Identical"],
  bad: [
    "Evicting",
    "Evict",
    "Evicted",
    "Failed",
    "Fail",
    "NodeFailure",
    "NeverStarts",
    "NeverFits",
    "Different",
    "LostCapacity",
  ],
  warn: [
    "Pending",
    "Wait",
    "Park",
    "Later",
    "Borrows",
    "InsufficientQuota",
    "NoPlacement",
    "ExceedsMaximumQuota",
    "Starvation",
    "Waiting",
    "IdleCapacity",
  ],
  force: [
    "Preemption",
    "Preempt",
    "Preempts",
    "Preempted",
    "Shrink",
    "Shrinking",
    "Smaller",
    "WaitingForVictims",
    "Evictions",
  ],
  info: ["QuotaChange", "QuotaReserved", "Reserved"],
};

/** @param {string} text */
export const empty = (text) => h("p", "empty", text);

/** @param {Child} title @param {Child} body @param {Child} [tools] */
export function card(title, body, tools) {
  return h("section", "card", h("header", "row", h("h2", "", title), tools), body);
}

/** @param {Child} title @param {Child[]} tools */
export const heading = (title, ...tools) => h("div", "heading row", h("h1", "", title), tools);

/**
 * A column whose title starts with `#` holds numbers. A row with a key stays itself when others come and go.
 * @param {string[]} columns @param {Child[][]} rows @param {string[]} [keys]
 */
export function table(columns, rows, keys = []) {
  const style = (/** @type {number} */ at) => (columns[at].startsWith("#") ? "number" : "");
  const head = h(
    "thead",
    "",
    h(
      "tr",
      "",
      columns.map((title, at) => h("th", style(at), title.replace(/^#/, ""))),
    ),
  );
  const body = h(
    "tbody",
    "",
    rows.map((cells, row) =>
      h(
        "tr",
        { key: keys[row] },
        cells.map((cell, at) => h("td", style(at), cell)),
      ),
    ),
  );
  return h("div", "scrolls", h("table", "", head, body));
}

/** Those with no value are left out. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl",
    "facts",
    given.map(([name, value]) => [h("dt", "", name), h("dd", "", value)]),
  );
}

/** @param {[label: string, value: Child, note?: Child][]} figures */
export function tiles(figures) {
  const tile = (/** @type {typeof figures[0]} */ [label, value, note]) =>
    h("div", "tile", h("span", "muted", label), h("div", "", h("strong", "", value), h("span", "muted", note)));
  return h("div", "tiles", figures.map(tile));
}

/** @param {string} code */
export function badge(code) {
  const [tone] = Object.entries(TONES).find(([, codes]) => codes.includes(code)) ?? [""];
  return h("span", `badge ${tone}`, words(code));
}

/** @param {[style: string, label: string][]} entries */
export function legend(entries) {
  return h(
    "div",
    "legend",
    entries.map(([style, label]) => h("span", "", h("i", style), label)),
  );
}

/** @param {number} whole @param {Record<string, number>} parts by style */
export function meter(whole, parts) {
  return h(
    "div",
    "meter",
    Object.entries(parts).map(([style, part]) => h("i", { class: style, "--part": part / (whole || 1) })),
  );
}

/** A workload that the reader may not see has no namespace, and no link. @param {string} workload */
export function workloadLink(workload) {
  return workload.includes("/")
    ? h("a", { class: "clipped", href: href(workloadPath(workload)), title: workload }, workload)
    : workload;
}

/** `rest` is where those that are not named can be seen. @param {{items: string[], total?: number}} workloads @param {string} rest */
export function workloadLinks({ items, total = items.length }, rest) {
  const named = items.filter((workload) => workload.includes("/"));
  const hidden = items.length - named.length;
  const others = hidden > 0 && h("span", "", `${counted(hidden, "workload")} in other namespaces`);
  return total > 0 && h("span", "links", named.map(workloadLink), others, more(items.length, total, rest));
}

/** The list of workloads at this moment. @param {string} [state] @param {import("./api.js").Query} [filters] */
export const listOf = (state, filters) => href("/workloads", { state, ...filters });

/** A message in which the workloads that it concerns are links. @param {string} message @param {string[]} [workloads] */
export function prose(message, workloads = []) {
  const parts = message.split(/([\w.-]+\/[\w.-]*\w)/);
  const unnamed = workloads.filter((workload) => !parts.includes(workload));
  const linked = parts.map((part) => (workloads.includes(part) ? workloadLink(part) : part));
  return [linked, workloadLinks({ items: unnamed.filter((workload) => !message.includes(workload)) }, "")];
}

/** @param {number} shown @param {number} total @param {string} href */
export const more = (shown, total, href) =>
  total > shown && h("a", { class: "more", href }, `and ${number(total - shown)} more`);

/** @param {number} cycle @param {Child} [label] */
export function cycleLink(cycle, label = `cycle ${cycle}`) {
  return h("a", { class: "name", href: href(`/cycles/${cycle}`, { at: `cycle:${cycle}` }) }, label);
}

/** Moves this page to a record. @param {{seq: number, time: string}} record @param {View} view */
export function timeLink({ seq, time }, view) {
  const title = `Go to ${dateTime(time)}, record ${seq}`;
  return h("a", { class: "name", href: here({ at: seq }), title }, timeBeside(time, view.time));
}

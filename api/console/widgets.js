// The parts that pages are made of.

import { Problem } from "./api.js";
import { fill, h, update } from "./dom.js";
import { clock, dateTime, number, sentence, words } from "./format.js";
import { filter, here, href, param, workloadPath } from "./place.js";

/** @import { Child } from "./dom.js" */
/** @import { View } from "./session.js" */

const TYPING_REST_MS = 200;
const TONES = {
  good: ["Admitted", "Admit", "Fits", "Succeeded", "Spared", "Starts", "Earlier", "Larger", "ScaleUp", "Identical"],
  bad: ["Evicting", "Evict", "Evicted", "Failed", "Fail", "NodeFailure", "NeverStarts", "NeverFits", "Different"],
  warn: ["Pending", "Wait", "Park", "Later", "Borrows", "InsufficientQuota", "NoPlacement", "ExceedsMaximumQuota"],
  force: ["Preemption", "Preempt", "Preempts", "Preempted", "Shrink", "Shrinking", "Smaller", "WaitingForVictims"],
  info: ["QuotaChange", "QuotaReserved"],
};

/** A page's controls are built once. Its panels are drawn again whenever the moment or a filter changes. */
export class Panels {
  /** @type {((view: View) => Promise<void>)[]} */
  #loaders = [];

  /** A region with loading and error states of its own. @param {(view: View) => Promise<Child>} draw */
  add(draw) {
    const element = h("div", { class: "panel", "aria-busy": "true" }, h("p", "loading", "Loading…"));
    let latest = 0;
    const load = async (/** @type {View} */ view) => {
      const turn = ++latest;
      element.setAttribute("aria-busy", "true");
      const content = await draw(view).catch((error) => failure(error, () => load(view)));
      if (turn !== latest) return;
      update(element, content);
      element.setAttribute("aria-busy", "false");
    };
    this.#loaders.push(load);
    return element;
  }

  /** Text that depends on the URL alone. @param {() => Child} draw */
  caption(draw) {
    const element = h("span", "", draw());
    this.#loaders.push(async () => update(element, draw()));
    return element;
  }

  /** @param {View} view */
  async load(view) {
    await Promise.all(this.#loaders.map((load) => load(view)));
  }
}

/** @param {unknown} error @param {() => unknown} retry */
export function failure(error, retry) {
  if (!(error instanceof Problem)) console.error(error);
  const { status, hint } = error instanceof Problem ? error : { status: 0, hint: undefined };
  return h(
    "div",
    { class: "failure", role: "alert" },
    h("strong", "", sentence(error instanceof Error ? error.message : String(error))),
    hint && h("p", "muted", sentence(hint)),
    (status === 0 || status >= 429) && h("button", { onclick: retry }, "Try again"),
  );
}

/** @param {string} text */
export const empty = (text) => h("p", "empty", text);

/** @param {Child} title @param {Child} body @param {Child} [tools] */
export function card(title, body, tools) {
  return h("section", "card", h("header", "row", h("h2", "", title), tools), body);
}

/** @param {Child} title @param {Child[]} tools */
export const heading = (title, ...tools) => h("div", "heading row", h("h1", "", title), tools);

/** A column whose title starts with `#` holds numbers. @param {string[]} columns @param {Child[][]} rows */
export function table(columns, rows) {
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
    rows.map((cells) =>
      h(
        "tr",
        "",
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
  return workload.includes("/") ? h("a", { class: "name", href: href(workloadPath(workload)) }, workload) : workload;
}

/** @param {string[]} workloads @param {number} [total] */
export function workloadLinks(workloads, total = workloads.length) {
  return h("span", "links", workloads.map(workloadLink), more(workloads.length, total));
}

/** A message in which the workloads that it concerns are links. @param {string} message @param {string[]} [workloads] */
export function prose(message, workloads = []) {
  const parts = message.split(/([\w.-]+\/[\w.-]*\w)/);
  const unnamed = workloads.filter((workload) => !parts.includes(workload));
  const linked = parts.map((part) => (workloads.includes(part) ? workloadLink(part) : part));
  return [linked, unnamed.length > 0 && workloadLinks(unnamed)];
}

/** @param {number} shown @param {number} total */
export const more = (shown, total) => total > shown && h("span", "muted more", `and ${number(total - shown)} more`);

/** @param {number} cycle @param {Child} [label] */
export function cycleLink(cycle, label = `cycle ${cycle}`) {
  return h("a", { class: "name", href: href(`/cycles/${cycle}`, { at: `cycle:${cycle}` }) }, label);
}

/** Moves this page to a record. @param {{seq: number, time: string}} record @param {View} view */
export function timeLink({ seq, time }, view) {
  const isSameDay = dateTime(time).slice(0, 10) === dateTime(view.time).slice(0, 10);
  return h(
    "a",
    { class: "name", href: here({ at: seq }), title: `Go to record ${seq}` },
    isSameDay ? clock(time) : dateTime(time),
  );
}

/** A text filter, kept in the URL. @param {string} name @param {string} label */
export function searchBox(name, label) {
  let timer = 0;
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => box.isConnected && filter({ [name]: box.value.trim() }), TYPING_REST_MS);
  };
  const box = h("input", {
    type: "search",
    name,
    placeholder: label,
    "aria-label": label,
    value: param(name),
    autocomplete: "off",
    oninput,
  });
  return box;
}

/** A filter with fixed choices, kept in the URL. @param {string} name @param {string} label @param {string[]} [resets] */
export function chooser(name, label, resets = []) {
  const onchange = () =>
    filter({ ...Object.fromEntries(resets.map((other) => [other, undefined])), [name]: select.value });
  /** @type {HTMLSelectElement} */
  const select = h("select", { name, "aria-label": label, onchange });
  return select;
}

/** @param {HTMLSelectElement} select @param {string[]} values @param {string} [chosen] @param {(value: string) => string} [label] */
export function offer(select, values, chosen, label = (value) => value) {
  const isSame = values.length === select.length && values.every((value, at) => select.options[at].value === value);
  if (!isSame)
    fill(
      select,
      values.map((value) => h("option", { value }, label(value))),
    );
  select.value = chosen ?? values[0];
  select.hidden = values.length < 2;
  return select;
}

/** @param {string | null | undefined} next @param {string} [summary] @param {string} [name] the cursor's parameter */
export function pager(next, summary, name = "cursor") {
  const link = (/** @type {string | undefined} */ cursor, /** @type {string} */ label) =>
    h("a", { class: "button", href: here({ [name]: cursor }) }, label);
  if (!next && !param(name)) return undefined;
  return h(
    "div",
    "pager row",
    h("span", "muted", summary),
    param(name) && link(undefined, "First page"),
    next && link(next, "Next page"),
  );
}

// Drops records or edits a quota, and sets the two outcomes side by side.

import { post } from "../api.js";
import { h } from "../dom.js";
import { clock, counted, dateTime, duration, number, sentence } from "../format.js";
import { filter, param } from "../place.js";
import { resourcesOf } from "../session.js";
import { badge, card, empty, more, offer, table, workloadLink } from "../widgets.js";

/** @import { View } from "../session.js" */
/** @import { Panels } from "../widgets.js" */

const SUGGESTIONS = 8;
const QUEUES_SUGGESTED = 200;
const WORKLOADS = 100;

/** @param {string} [text] */
const records = (text = "") => (text.match(/\d+/g) ?? []).map(Number);

/** @param {Panels} panels */
export function whatIfPage(panels) {
  /** @param {string} name @param {Record<string, string>} [rest] */
  const input = (name, rest) => h("input", { name, value: param(name), autocomplete: "off", ...rest });
  const drop = input("drop", { pattern: "[\\d, ]*", placeholder: "Such as 55, 56" });
  const to = input("to", { placeholder: "The end of the log", title: "A record number, cycle:16 or an RFC 3339 time" });
  const [queue, nominal] = [input("queue", { list: "queues" }), input("nominal")];
  const [flavor, resource] = ["flavor", "resource"].map((name) => h("select", { name }));
  /** @type {Api.QuotaView[]} */
  let holders = [];
  /** @type {string[]} */
  let resources = [];
  const offerSlots = (wanted = { flavor: flavor.value, resource: resource.value }) => {
    const slots = holders.find(({ name }) => name === queue.value.trim())?.resources ?? [];
    choose(flavor, [...new Set(slots.map((slot) => slot.flavor))], wanted.flavor);
    const ofFlavor = slots.filter((slot) => slot.flavor === flavor.value);
    choose(
      resource,
      resources.filter((name) => ofFlavor.some((slot) => slot.resource === name)),
      wanted.resource,
    );
    const current = ofFlavor.find((slot) => slot.resource === resource.value)?.nominal;
    nominal.placeholder = current ? `Now ${current}` : "";
    queue.required = nominal.value !== "";
  };
  const queues = panels.add(async (view) => {
    holders = await holdersNamed(view, queue.value.trim());
    resources = await resourcesOf(holders);
    offerSlots({
      flavor: flavor.value || (param("flavor") ?? ""),
      resource: resource.value || (param("resource") ?? ""),
    });
    return h(
      "datalist",
      { id: "queues" },
      holders.map(({ name }) => h("option", { value: name })),
    );
  });
  queue.addEventListener("change", () => filter({}));
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const edit = [queue, flavor, resource, nominal].map(({ name, value }) => [
      name,
      nominal.value.trim() && value.trim(),
    ]);
    // The fork is pinned, so that moving the slider starts no costly run.
    filter({
      drop: records(drop.value).join(","),
      fork: nominal.value && param("at"),
      to: to.value.trim(),
      ...Object.fromEntries(edit),
    });
  };
  const form = h(
    "form",
    { class: "stack", onsubmit },
    card("Drop records", [
      panels.add((view) => suggestions(view, drop)),
      h("div", "fields", h("label", "wide", "Record numbers", drop)),
    ]),
    card("Edit a quota, from this moment on", [
      h(
        "div",
        { class: "fields", oninput: () => offerSlots() },
        h("label", "wide", "Queue or cohort", queue),
        h("label", "", "Flavor", flavor),
        h("label", "", "Resource", resource),
        h("label", "wide", "Nominal quota", nominal),
      ),
      queues,
    ]),
    h("label", "", "Rerun inputs up to", to),
    h("button", { id: "run", class: "primary" }, "Run both outcomes"),
  );
  return [h("h1", "unseen", "What if"), h("div", "with-form", form, h("div", "outcomes", panels.add(outcomes())))];
}

/** @param {HTMLSelectElement} select @param {string[]} values @param {string} wanted */
function choose(select, values, wanted) {
  Object.assign(offer(select, values, values.includes(wanted) ? wanted : undefined), {
    hidden: false,
    disabled: !values.length,
  });
}

/** The first queues, and any that match a name beyond them. @param {View} view @param {string} name */
async function holdersNamed(view, name) {
  /** @type {(search?: string) => Promise<Api.Page_QuotaView>} */
  const read = (search) => view.state("/v1/quotas", { search, limit: QUEUES_SUGGESTED });
  const { items } = await read();
  return !name || items.some((holder) => holder.name === name) ? items : [...(await read(name)).items, ...items];
}

/** @param {View} view @param {HTMLInputElement} drop */
async function suggestions(view, drop) {
  /** @type {Api.Marks} */
  const { items } = await view.read("/v1/marks", { ...view.bounds(), limit: 2000 });
  const option = (/** @type {Api.Mark} */ { seq, time, message }) => {
    const onchange = () => {
      const others = records(drop.value).filter((other) => other !== seq);
      drop.value = (box.checked ? [...others, seq] : others).join(", ");
    };
    const box = h("input", { type: "checkbox", value: seq, checked: records(drop.value).includes(seq), onchange });
    return h(
      "li",
      "",
      h("label", "option", box, h("span", "", message, h("div", "muted", `${clock(time)} · record ${seq}`))),
    );
  };
  const inputs = items.filter(({ cycle }) => cycle === undefined).slice(-SUGGESTIONS);
  return inputs.length
    ? h("ul", "list", inputs.map(option))
    : empty("No quota change or node failure in the stretch shown.");
}

/** A run is costly, so it is made again only when the question changes. */
function outcomes() {
  /** @type {{question: string, answer: Promise<Api.WhatIf>} | undefined} */
  let last;
  return async (/** @type {View} */ view) => {
    const [drop, name, nominal] = [records(param("drop")), param("queue"), param("nominal")];
    if (!drop.length && !nominal) {
      return h(
        "div",
        "card",
        empty("Choose a change. The log is run again with it and without it, and nothing is written."),
      );
    }
    const isCohort =
      nominal && (await holdersNamed(view, name ?? "")).find((holder) => holder.name === name)?.kind === "Cohort";
    const quotas = nominal
      ? [{ [isCohort ? "cohort" : "queue"]: name, flavor: param("flavor"), resource: param("resource") ?? "", nominal }]
      : [];
    // The fork cannot come after a record that is dropped.
    const fork = param("fork") && (await view.read("/v1/head", { at: param("fork") })).seq;
    const request = {
      at: fork < Math.min(...drop) ? fork : undefined,
      to: param("to"),
      drop,
      quotas,
      limit: WORKLOADS,
    };
    const question = JSON.stringify(request);
    if (last?.question !== question) last = { question, answer: post("/v1/whatif", request) };
    try {
      return report(await last.answer);
    } catch (error) {
      last = undefined;
      throw error;
    }
  };
}

/** @param {Api.WhatIf} answer */
function report({ summary, at, until, changes, workloads, total, queues, notes }) {
  const difference = (/** @type {Api.WorkloadDifference} */ { workload, difference, message, baseline, whatIf }) => [
    [workloadLink(workload), " ", badge(difference), h("div", "muted", `It ${message}.`)],
    course(baseline),
    course(whatIf),
  ];
  const stretch = `Both runs start after record ${at.seq} and reach ${dateTime(until)}.`;
  return h(
    "div",
    { id: "outcome", class: "stack" },
    h("p", "lead", summary),
    card(
      "The change",
      h(
        "ul",
        "list",
        changes.map((text) => h("li", "", sentence(text))),
        [stretch, ...notes].map((text) => h("li", "muted", text)),
      ),
    ),
    total > 0 &&
      card(
        "Workloads that fare differently",
        h(
          "div",
          "sides",
          table(["Workload", "Unchanged", "With the change"], workloads.map(difference)),
          more(workloads.length, total),
        ),
      ),
    queues.length > 0 &&
      card(
        "Queues",
        table(
          ["Queue", "#Admissions", "#Evictions", "#Shrinks", "#Median wait", "#Longest wait"],
          queues.slice(0, WORKLOADS).map(queueRow),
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
    timed.map(({ step, time }) =>
      h("div", { class: step === "evicted" ? "name bad" : "name", title: dateTime(time) }, `${clock(time)} ${step}`),
    ),
    course.shrinks && h("div", "name bad", `shrinks ${counted(course.shrinks, "time")}`),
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
  const pair = (/** @type {string} */ before, /** @type {string} */ after) =>
    before === after ? h("span", "muted", before) : h("span", "name", `${before} → `, h("strong", "", after));
  return [clusterQueue, ...measures.map((measure) => pair(measure(baseline), measure(whatIf)))];
}

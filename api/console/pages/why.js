// Lays out an explanation. The server has already put each part into words.

import { h } from "../dom.js";
import { VOLCANO, counted, dateTime, sentence, short, words } from "../format.js";
import { age } from "../panels.js";
import { href } from "../place.js";
import { badge, card, cycleLink, facts, listOf, more, prose, table, workloadLink, workloadLinks } from "../widgets.js";

/** @import { Child } from "../dom.js" */
/** @import { View } from "../session.js" */

/** @param {Api.Why} why @param {View} view @param {string} name */
export function explanation({ state, current, recorded }, view, name) {
  const { admission: admitted, eviction: evicted, shrink, growth } = recorded ?? {};
  const decisions = [
    admitted && { cycle: admitted.cycle, card: admission(admitted, name) },
    evicted && { cycle: evicted.cycle, card: eviction("Why it was evicted", evicted) },
    shrink && { cycle: shrink.cycle, card: eviction("Why it shrank", shrink) },
    growth && { cycle: growth.cycle, card: grown(growth) },
  ].flatMap((decision) => decision ?? []);
  return h(
    "div",
    "stack",
    current.blockers.length + current.notes.length > 0 && standing(current, state === "Admitted", view, name),
    decisions.toSorted((a, b) => b.cycle - a.cycle).map(({ card }) => card),
  );
}

/** @param {Api.Why} why @param {View} view */
export function fixes({ current: { fixes, fixesNote, estimate } }, view) {
  const item = (/** @type {Api.Fix} */ fix) =>
    h("li", "row", h("div", "grow", prose(sentence(fix.message), fix.waitFor)), tryOut(fix.quotas ?? [], view));
  const list = h(
    "ul",
    "list",
    fixes.map(item),
    fixesNote && h("li", "muted", sentence(fixesNote.message)),
    estimate &&
      h("li", "", sentence(estimate.message), h("div", "muted", `Assuming: ${estimate.assumptions.join("; ")}.`)),
  );
  return (
    (fixes.length > 0 || fixesNote || estimate) &&
    card(
      "Smallest fixes",
      list,
      fixes.length > 0 && h("span", "muted", "Each is enough alone, and was proved on a fork"),
    )
  );
}

/** @param {Api.FlavorVerdict[]} verdicts */
export function flavors(verdicts) {
  const line = (/** @type {Api.FlavorVerdict} */ { flavor, chosen, message }) =>
    h("div", chosen ? "" : "muted", flavor !== VOLCANO && [h("strong", "", flavor), " "], message);
  return verdicts.length > 0 && verdicts.map(line);
}

/** @param {Api.QuotaRaise[]} raises @param {View} view */
function tryOut(raises, view) {
  if (raises.length !== 1 || raises[0].field !== "nominalQuota") return undefined;
  const [{ queue, flavor, resource, to }] = raises;
  return h(
    "a",
    { class: "button", href: href("/whatif", { queue, flavor, resource, nominal: to, from: view.moment.seq }) },
    "Try it",
  );
}

/** @param {Api.WhyCurrent} current @param {boolean} runs @param {View} view @param {string} name */
function standing({ blockers, waited, notes, ahead, holders, victims, spared }, runs, view, name) {
  const holding = (/** @type {Api.Listed_Holder["items"][number]} */ holder) => [
    workloadLink(holder.workload),
    holder.clusterQueue,
    holder.priority,
    `${holder.amount} ${short(holder.resource)}${holder.flavor === VOLCANO ? "" : ` of ${holder.flavor}`}`,
    holder.expectedEnd && dateTime(holder.expectedEnd),
  ];
  return card(!blockers.length ? "How it stands" : runs ? "Why its other pods wait" : "Why it waits", [
    h(
      "ul",
      "list",
      blockers.map(blocker),
      waited &&
        h("li", "", "It has waited ", age(view, waited.since), waited.message.slice(waited.message.indexOf(" since "))),
      notes.map(({ message }) => h("li", "", sentence(message))),
    ),
    facts([
      ["Ahead of it", workloadLinks(ahead, listOf("Pending"))],
      ["It preempts", victimLinks(victims, name)],
      ["It cannot preempt", sparedGroups(spared)],
    ]),
    holders.total > 0 && [
      table(["Held by", "Queue", "#Priority", "Amount", "Expected end"], holders.items.map(holding)),
      more(holders.items.length, holders.total, listOf("Admitted")),
    ],
  ]);
}

/** @param {Api.Blocker} blocker */
function blocker({ reason, message, nodes = [] }) {
  const ruledOut = nodes
    .flatMap((room) => room.ruledOut)
    .map(({ message, nodes: { items, total } }) =>
      h("div", { class: "muted", title: items.join(", ") }, `${counted(total, "node")} ruled out: ${message}`),
    );
  return h("li", "", badge(reason), " ", sentence(message), ruledOut);
}

/** @param {Api.WhyAdmitted} why @param {string} name */
function admission(
  { cycle, time, message, unexplained, trigger, order, flavors: verdicts, borrowed, placement, preempted, quota },
  name,
) {
  const move = (/** @type {Api.QuotaMove} */ move) => [
    move.name.replace(`${VOLCANO}.`, ""),
    move.flavor !== VOLCANO && move.flavor,
    move.resource,
    move.usedBefore,
    move.usedAfter,
    move.nominal,
  ];
  const body = [
    facts([
      ["Outcome", sentence(message)],
      ["Unexplained", unexplained?.message],
      ["Made possible by", trigger && sentence(trigger.message)],
      ["Its turn", messages(order)],
      ["Flavors", flavors(verdicts)],
      ["Borrowed", messages(borrowed)],
      ["Placement", messages(placement)],
      ["Preempted", victimLinks(preempted, name)],
    ]),
    quota.length > 0 && table(["Quota of", "Flavor", "Resource", "#Before", "#After", "#Nominal"], quota.map(move)),
  ];
  return card("Why it was admitted", body, decided(cycle, time));
}

/** @param {Api.WhyGrown} why */
function grown({ cycle, time, message }) {
  return card("Its last scale-up", facts([["Outcome", sentence(message)]]), decided(cycle, time));
}

/** @param {string} title @param {Api.WhyEvicted} why */
function eviction(title, why) {
  const { cycle, time, reason, cause, message, preemptor, rootCauses, victims, spared, lost, unexplained } = why;
  const body = facts([
    [words(reason), [sentence(message), cause && h("span", "muted", ` (${cause})`)]],
    ["Unexplained", unexplained?.message],
    ["Preemptor", preemptor && h("div", { id: "preemptor" }, prose(preemptor.message, [preemptor.workload]))],
    ["What led to it", messages(rootCauses ?? [])],
    ["Victims", victimLinks(victims, preemptor?.workload)],
    ["Spared", sparedGroups(spared)],
    ["Lost work", lost && sentence(lost.message)],
  ]);
  return card(title, body, decided(cycle, time));
}

/** @param {number} cycle @param {string} time */
const decided = (cycle, time) => h("span", "muted", `${dateTime(time)}, in `, cycleLink(cycle));

/** @param {{message: string}[]} parts */
const messages = (parts) => parts.length > 0 && parts.map(({ message }) => h("div", "", sentence(message)));

/** @param {Api.Listed_Victim} victims @param {string} [around] their preemptor */
const victimLinks = ({ items, total }, around) =>
  workloadLinks({ items: items.map(({ workload }) => workload), total }, href("/timeline", { around }));

/** @param {Api.SparedGroup[]} groups @returns {Child} */
function sparedGroups(groups) {
  return (
    groups.length > 0 &&
    groups.map(({ message, workloads }) =>
      h("div", "", sentence(message), workloadLinks(workloads, listOf("Admitted"))),
    )
  );
}

// Quotas, what waits, what happened, and usage over time.

import { usageChart } from "../charts.js";
import { chooser, pager, searchBox } from "../controls.js";
import { h } from "../dom.js";
import { magnitude, number, sentence, words } from "../format.js";
import { marks } from "../marks.js";
import { panel, part } from "../panels.js";
import { here, param, params } from "../place.js";
import { resourcesOf } from "../session.js";
import {
  badge,
  card,
  cycleLink,
  empty,
  legend,
  listOf,
  meter,
  more,
  table,
  timeLink,
  workloadLink,
  workloadLinks,
} from "../widgets.js";

/** @import { View } from "../session.js" */

const QUEUES = 25;
const EVENTS = 6;
const MORE_EVENTS = 25;
const EVERY_RESOURCE = "*";
const COLUMNS = [
  "Cohort or queue",
  "#Running",
  "#Pending",
  "Flavor",
  "Usage",
  "#Used",
  "#Nominal",
  "#Borrowed",
  "#Lent",
  "#Available",
];

/** @param {View} view */
export function overviewPage(view) {
  const key = (/** @type {[string, string]} */ last) => legend([["used", "Used"], ["borrowed", "Borrowed"], last]);
  const tools = [key(["lent", "Lent"]), searchBox("search", "Find a queue"), part(view, choosers)];
  return [
    h("h1", "unseen", "Overview"),
    h(
      "div",
      "columns",
      card("Quotas", panel(view, tree), tools),
      h("div", "stack", card("Pending, by reason", panel(view, pending)), card("Latest events", panel(view, events))),
    ),
    card("Usage over time", panel(view, usage), key(["quota", "Nominal quota"])),
  ];
}

/** The page of the table, which the charts follow. @param {View} view */
async function quotas(view) {
  /** @type {Api.Page_QuotaView[]} */
  const [first, page] = await Promise.all(
    [{}, params(["search", "cursor"])].map((query) => view.state("/v1/quotas", { ...query, limit: QUEUES })),
  );
  resourcesOf(first.items);
  const resources = resourcesOf(page.items);
  const [chosen, flavor] = [param("resource") ?? resources[0], param("flavor")];
  /** @type {(slot: {flavor: string, resource: string}) => boolean} */
  const shows = (slot) => [EVERY_RESOURCE, slot.resource].includes(chosen) && [undefined, slot.flavor].includes(flavor);
  return { page, resources, chosen, shows };
}

/** @param {View} view */
async function choosers(view) {
  const { page, resources, chosen } = await quotas(view);
  const flavors = [...new Set(page.items.flatMap((holder) => holder.resources.map(({ flavor }) => flavor)))].sort();
  const title = (/** @type {string} */ name) => (name === EVERY_RESOURCE ? "All resources" : name || "All flavors");
  return [
    (flavors.length > 1 || param("flavor")) && chooser("flavor", "Flavor", ["", ...flavors], undefined, { title }),
    chosen && chooser("resource", "Resource", [...resources, EVERY_RESOURCE], chosen, { title }),
  ];
}

/** @param {View} view */
async function tree(view) {
  const { page, chosen, shows } = await quotas(view);
  if (!page.items.length)
    return [
      empty(param("search") ? "No queue or cohort matches." : "There are no queues at this moment."),
      pager(page.next),
    ];
  const rows = page.items.flatMap((holder) =>
    quotaRows(holder, holder.resources.filter(shows), chosen === EVERY_RESOURCE),
  );
  return [table(COLUMNS, rows), pager(page.next)];
}

/** Counts are of the whole queue, so beside several flavors they have a row of their own. @param {Api.QuotaView} holder @param {Api.ResourceQuota[]} slots @param {boolean} namesResource */
function quotaRows(holder, slots, namesResource) {
  const isQueue = holder.kind !== "Cohort";
  const link = (/** @type {string | undefined} */ state, /** @type {string} */ text) =>
    h("a", { class: "clipped", title: text, href: listOf(state, { clusterQueue: holder.name }) }, text);
  const name = h(
    "div",
    { class: "branch", "--depth": holder.depth },
    isQueue
      ? link(undefined, holder.name)
      : [h("strong", { class: "clipped", title: holder.name }, holder.name), h("span", "muted", "cohort")],
    holder.inactive && h("span", { class: "badge bad", title: holder.inactive.message }, "Inactive"),
  );
  const count = (/** @type {string} */ state, /** @type {number} */ count) =>
    isQueue && (count ? link(state, number(count)) : figure("0"));
  const own = [name, count("QuotaReserved,Admitted,Evicting", holder.running), count("Pending", holder.pending)];
  const cells = slots.map((slot) => {
    const [nominal, used, borrowed, lent] = [slot.nominal, slot.used, slot.borrowed, slot.lent].map(magnitude);
    return [
      h(
        "span",
        { class: "clipped", title: `${slot.flavor} ${slot.resource}` },
        slot.flavor,
        namesResource && h("span", "muted", ` ${slot.resource}`),
      ),
      meter(Math.max(nominal, used), { used: used - borrowed, borrowed, lent }),
      slot.overdraft
        ? h("strong", { class: "bad", title: `${slot.overdraft} above its maximum` }, slot.used)
        : figure(slot.used),
      ...[slot.nominal, slot.borrowed, slot.lent, slot.free].map(figure),
    ];
  });
  if (cells.length === 1 && holder.resources.every(({ flavor }) => flavor === slots[0].flavor))
    return [[...own, ...cells[0]]];
  return [[...own, ...Array(COLUMNS.length - own.length).fill("")], ...cells.map((row) => ["", "", "", ...row])];
}

/** @param {string} quantity */
const figure = (quantity) =>
  quantity === "0" ? h("span", "faint", "0") : /^\d+$/.test(quantity) ? number(Number(quantity)) : quantity;

/** @param {View} view */
async function pending(view) {
  /** @type {Api.PendingView} */
  const { reasons, total } = await view.state("/v1/pending");
  const item = (/** @type {Api.PendingReason} */ { reason, message, count, examples }) =>
    h(
      "li",
      { key: reason },
      h(
        "div",
        { class: "row", title: sentence(message) },
        h("span", "grow", words(reason)),
        meter(total, { Pending: count }),
        h("strong", "count", number(count)),
      ),
      workloadLinks({ items: examples, total: count }, listOf("Pending", { reason })),
    );
  return total ? h("ul", "list", reasons.map(item)) : empty("Nothing is waiting.");
}

/** @param {View} view */
async function events(view) {
  const all = (await marks(view)).filter(({ seq }) => seq <= view.moment.seq);
  if (!all.length) return empty("No quota change, node failure or preemption on the slider up to this moment.");
  const latest = all.slice(-(Number(param("events")) || EVENTS)).reverse();
  const item = (/** @type {Api.Mark} */ mark) =>
    h(
      "li",
      { key: `${mark.seq} ${mark.object}`, class: "event" },
      timeLink(mark, view),
      h("i", { class: `mark ${mark.mark}`, title: words(mark.mark) }),
      h(
        "span",
        "",
        mark.kind === "Workload" ? workloadLink(mark.object) : h("strong", "", mark.object),
        mark.message.slice(mark.object.length),
        mark.cycle && [" in ", cycleLink(mark.cycle)],
        mark.count > 1 && h("span", "muted", ` (the first of ${number(mark.count)} at about that time)`),
      ),
    );
  const rest = more(latest.length, all.length, here({ events: latest.length + MORE_EVENTS }));
  return h("ul", "list", latest.map(item), rest && h("li", "", rest));
}

/** @param {View} view */
async function usage(view) {
  const { page, chosen, shows } = await quotas(view);
  if (!page.items.length) return empty("The table above has no queue to chart.");
  /** @type {Api.Usage} */
  const { points, queues } = await view.read("/v1/usage", {
    ...view.bounds(),
    queue: page.items.map(({ name }) => name).join(","),
  });
  const listed = queues.filter((queue) =>
    page.items.some(({ name, kind }) => name === queue.name && kind === queue.kind),
  );
  const figures = listed.flatMap(({ name, kind, resources }) =>
    resources
      .filter((series) => shows(series) && [...series.nominal, ...series.used].some(Boolean))
      .map((series) => {
        const slot = `${series.flavor} ${series.resource}`;
        const caption = h(
          "figcaption",
          "",
          h("strong", { class: "clipped", title: name }, name),
          h("span", "muted clipped", chosen === EVERY_RESOURCE ? slot : series.flavor),
          kind === "Cohort" && badge(kind),
        );
        return h("figure", { key: `${kind} ${name} ${slot}` }, caption, usageChart(view, points, series));
      }),
  );
  const what =
    [param("flavor"), chosen === EVERY_RESOURCE ? undefined : chosen].filter(Boolean).join(" ") || "anything";
  return figures.length
    ? h("div", "figures", figures)
    : empty(`The queues in the table have no quota or usage of ${what} in this stretch of time.`);
}

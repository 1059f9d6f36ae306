// Quotas, what waits, what happened, and usage over time.

import { usageChart } from "../charts.js";
import { h } from "../dom.js";
import { magnitude, number, sentence, words } from "../format.js";
import { href, param } from "../place.js";
import { resourcesOf } from "../session.js";
import { badge, card, chooser, empty, legend, meter, more, offer, pager, searchBox } from "../widgets.js";
import { table, timeLink, workloadLink, workloadLinks } from "../widgets.js";

/** @import { View } from "../session.js" */
/** @import { Panels } from "../widgets.js" */

const QUEUES = 25;
const CHARTED_QUEUES = 24;
const EVENTS = 6;
const EVERY_RESOURCE = "*";

/** @param {Panels} panels */
export function overviewPage(panels) {
  const choice = chooser("resource", "Resource");
  const tree = panels.add(async (view) => {
    const { page, resources, chosen } = await quotas(view);
    offer(choice, [...resources, EVERY_RESOURCE], chosen, (name) => (name === EVERY_RESOURCE ? "All resources" : name));
    if (!page.items.length)
      return empty(param("search") ? "No queue or cohort matches." : "There are no queues at this moment.");
    const columns = [
      "Cohort or queue",
      "Flavor",
      "Usage",
      "#Used",
      "#Nominal",
      "#Borrowed",
      "#Lent",
      "#Available",
      "#Running",
      "#Pending",
    ];
    return [
      table(
        columns,
        page.items.flatMap((holder) => quotaRows(holder, chosen)),
      ),
      pager(page.next),
    ];
  });
  return [
    h("h1", "unseen", "Overview"),
    h(
      "div",
      "columns",
      card("Quotas", tree, [
        legend([
          ["used", "Used"],
          ["borrowed", "Borrowed"],
          ["lent", "Lent"],
        ]),
        searchBox("search", "Find a queue"),
        choice,
      ]),
      h("div", "stack", card("Pending, by reason", panels.add(pending)), card("Latest events", panels.add(events))),
    ),
    card(
      "Usage over time",
      panels.add(usage),
      legend([
        ["used", "Used"],
        ["borrowed", "Borrowed"],
        ["quota", "Nominal quota"],
      ]),
    ),
  ];
}

/** @param {View} view */
async function quotas(view) {
  /** @type {Api.Page_QuotaView} */
  const page = await view.state("/v1/quotas", { search: param("search"), cursor: param("cursor"), limit: QUEUES });
  const resources = await resourcesOf(page.items);
  return {
    page,
    resources,
    chosen: [...resources, EVERY_RESOURCE].find((name) => name === param("resource")) ?? resources[0],
  };
}

/** @param {Api.QuotaView} holder @param {string} chosen */
function quotaRows(holder, chosen) {
  const isQueue = holder.kind !== "Cohort";
  const list = (/** @type {string | undefined} */ state) => href("/workloads", { queue: holder.name, state });
  const name = h(
    "div",
    { class: "branch", "--depth": holder.depth },
    isQueue
      ? h("a", { href: list(undefined) }, holder.name)
      : [h("strong", "", holder.name), h("span", "muted", "cohort")],
    holder.inactive && h("span", { class: "badge bad", title: holder.inactive.message }, "Inactive"),
  );
  const counts = isQueue
    ? [number(holder.running), holder.pending ? h("a", { href: list("Pending") }, number(holder.pending)) : figure("0")]
    : ["", ""];
  const slots = holder.resources.filter(({ resource }) => chosen === EVERY_RESOURCE || chosen === resource);
  const cells = slots.map((slot) => {
    const [nominal, used, borrowed, lent] = [slot.nominal, slot.used, slot.borrowed, slot.lent].map(magnitude);
    return [
      h("span", "name", slot.flavor, chosen === EVERY_RESOURCE && h("span", "muted", ` ${slot.resource}`)),
      meter(Math.max(nominal, used), { used: used - borrowed, borrowed, lent }),
      slot.overdraft
        ? h("strong", { class: "bad", title: `${slot.overdraft} above its maximum` }, slot.used)
        : figure(slot.used),
      ...[slot.nominal, slot.borrowed, slot.lent, slot.free].map(figure),
    ];
  });
  return (cells.length ? cells : [Array(7).fill("")]).map((row, at) =>
    at ? ["", ...row, "", ""] : [name, ...row, ...counts],
  );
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
      "",
      h(
        "div",
        { class: "row", title: sentence(message) },
        h("span", "grow", words(reason)),
        meter(total, { Pending: count }),
        h("strong", "count", number(count)),
      ),
      workloadLinks(examples, count),
    );
  return total ? h("ul", "list", reasons.map(item)) : empty("Nothing is waiting.");
}

/** @param {View} view */
async function events(view) {
  if (view.moment.seq <= view.firstSeq) return empty("The log starts here.");
  /** @type {Api.Marks} */
  const { items, total } = await view.read("/v1/marks", { from: view.bounds().from, to: view.moment.seq, limit: 2000 });
  const latest = items.slice(-EVENTS).reverse();
  const item = (/** @type {Api.Mark} */ mark) =>
    h(
      "li",
      "event",
      timeLink(mark, view),
      h("i", { class: `mark ${mark.mark}`, title: words(mark.mark) }),
      h(
        "span",
        "",
        mark.kind === "Workload" ? workloadLink(mark.object) : h("strong", "", mark.object),
        mark.message.slice(mark.object.length),
      ),
    );
  if (!total) return empty("No quota change, node failure or preemption in the stretch shown.");
  return h("ul", "list", latest.map(item), total > latest.length && h("li", "", more(latest.length, total)));
}

/** @param {View} view */
async function usage(view) {
  const { page, chosen } = await quotas(view);
  const only = param("search") && page.items.length === 1 ? page.items[0].name : undefined;
  /** @type {Api.Usage} */
  const { points, queues, total, next } = await view.read("/v1/usage", {
    ...view.bounds(),
    queue: only,
    limit: CHARTED_QUEUES,
    cursor: only ? undefined : param("charts"),
  });
  const figures = queues.flatMap(({ name, kind, resources }) =>
    resources
      .filter(
        (series) =>
          [EVERY_RESOURCE, series.resource].includes(chosen) && [...series.nominal, ...series.used].some(Boolean),
      )
      .map((series) => {
        const slot = chosen === EVERY_RESOURCE ? `${series.flavor} ${series.resource}` : series.flavor;
        const caption = h(
          "figcaption",
          "",
          h("strong", "", name),
          h("span", "muted", slot),
          kind === "Cohort" && badge(kind),
        );
        return h("figure", "", caption, usageChart(view, points, series));
      }),
  );
  return [
    figures.length ? h("div", "figures", figures) : empty("There is no usage to show."),
    pager(next, `${total} queues and cohorts`, "charts"),
  ];
}

// Room that a SchedulingPolicy holds for waiting workloads.

import { h } from "../dom.js";
import { counted, dateTime, short } from "../format.js";
import { card, listOf, workloadLink, workloadLinks } from "../widgets.js";

/** @param {Api.ReservationView} held */
export const promise = ({ start, isEstimate }) => `starts ${isEstimate ? "at about" : "by"} ${dateTime(start)}`;

/** @param {Api.Page_ReservationView} reservations */
export function reservationsCard({ items }) {
  const item = (/** @type {Api.ReservationView} */ held) => {
    const amounts = Object.entries(held.resources).map(([resource, quantity]) => `${quantity} ${short(resource)}`);
    const where = held.nodes.length
      ? ` on ${counted(held.nodes.length, "node")}${held.nodesMayChange ? ", which may change" : ""}`
      : "";
    const awaited = { items: held.waitsFor.items.map(({ workload }) => workload), total: held.waitsFor.total };
    return h(
      "li",
      "",
      workloadLink(held.workload),
      ` ${promise(held)}`,
      h("div", "muted", amounts.join(", "), where),
      awaited.total > 0 && [h("span", "muted", "It waits for"), workloadLinks(awaited, listOf("Admitted"))],
    );
  };
  return items.length > 0 && card("Reservations", h("ul", { id: "reservations", class: "list" }, items.map(item)));
}

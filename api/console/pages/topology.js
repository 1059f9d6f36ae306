// Domains and nodes by occupancy, with one workload's ranks or one node's details.

import { chooser, paged, picker } from "../controls.js";
import { h } from "../dom.js";
import { amount, counted, number, percent, sentence, short } from "../format.js";
import { panel, part } from "../panels.js";
import { here, param, params, workloadPath } from "../place.js";
import { card, empty, facts, legend, prose, table, tiles, timeLink, workloadLink } from "../widgets.js";
import { NodeMap } from "./node-map.js";
import { reservationsCard } from "./reservations.js";

/**
 * The OpenAPI document leaves manifests to Kubernetes' own schemas.
 * @typedef {object} NodeManifest
 * @property {{name: string, labels?: Record<string, string>}} metadata
 * @property {{allocatable?: Record<string, string>, usage?: Record<"placed" | "outside", Record<string, string>>}} status
 */

/** @import { View } from "../session.js" */

const RANKS_LISTED = 128;
const SUGGESTIONS = 20;

/** @param {View} view */
export function topologyPage(view) {
  const key = legend([
    ["node free", "Free"],
    ["node partial", "Partly used"],
    ["node full", "Full"],
    ["node failed", "Failed"],
    ["node cordoned", "Cordoned"],
    ["Reserved", "Reserved"],
  ]);
  return [
    h("h1", "unseen", "Topology"),
    part(view, async () => totals(await occupancy(view))),
    h(
      "div",
      "with-aside",
      card(breadcrumbs(), panel(view, map), [key, pickers(view), part(view, choosers)]),
      h(
        "aside",
        "stack",
        param("node") && panel(view, nodeCard),
        param("workload") && panel(view, ranksCard),
        part(view, async () => reservationsCard(await view.state("/v1/reservations"))),
      ),
    ),
  ];
}

/** @param {View} view */
async function map(view) {
  const [cluster, reservations, ranks] = await Promise.all([
    occupancy(view),
    view.state("/v1/reservations"),
    chosenRanks(view).catch(() => undefined),
  ]);
  if (cluster.domains[0].nodeCount) return new NodeMap(cluster, reservations.items, ranks).draw();
  return empty(
    param("flavor") ? `No node here has the flavor ${param("flavor")}.` : "There are no nodes at this moment.",
  );
}

/** @param {View} view */
async function choosers(view) {
  const { topologies, topology, flavors, resources, resource } = await occupancy(view);
  return [
    topology && chooser("topology", "Topology", topologies, topology, { resets: "within" }),
    flavors.length > 1 &&
      chooser("flavor", "Flavor", ["", ...flavors], undefined, { title: (name) => name || "All flavors" }),
    chooser("resource", "Resource", resources, resource),
  ];
}

/** @param {View} view @returns {Promise<Api.OccupancyView>} */
const occupancy = (view) => view.state("/v1/occupancy", params(["topology", "resource", "within", "flavor"]));

/** @param {View} view @returns {Promise<Api.RanksView | undefined>} */
async function chosenRanks(view) {
  const workload = param("workload");
  return workload && view.state(`/v1${workloadPath(workload)}/ranks`);
}

/** @param {Api.OccupancyView} cluster */
function totals({ domains: [all, ...domains], levels, resource, perUnit }) {
  const units = (/** @type {number} */ value) => amount(value / perUnit, resource);
  const narrowest = domains.filter(({ path }) => path.length === levels.length);
  const roomiest = narrowest.reduce(
    (best, domain) => (domain.freeNodes > best.freeNodes ? domain : best),
    narrowest[0],
  );
  /** @type {Parameters<typeof tiles>[0]} */
  const figures = [
    [`${resource} in use`, percent(all.used, all.capacity), `${units(all.used)} of ${units(all.capacity)}`],
    ["Wholly free nodes", number(all.freeNodes), `of ${number(all.nodeCount)}`],
    ["Free on partly used nodes", units(all.fragmented), `of ${units(all.free)} free`],
    [
      "Failed nodes",
      h("span", all.failedNodes ? "bad" : "", number(all.failedNodes)),
      `and ${number(all.cordonedNodes)} cordoned`,
    ],
  ];
  if (roomiest)
    figures.splice(2, 0, [
      `Most free nodes in one ${short(levels[levels.length - 1])}`,
      number(roomiest.freeNodes),
      roomiest.freeNodes > 0 && `in ${roomiest.path.join(" / ")}`,
    ]);
  return all.nodeCount > 0 && tiles(figures);
}

function breadcrumbs() {
  const path = param("within")?.split("/") ?? [];
  const crumb = (/** @type {string} */ name, /** @type {number} */ depth) =>
    depth === path.length ? name : [h("a", { href: here({ within: path.slice(0, depth).join("/") }) }, name), " / "];
  return ["All nodes", ...path].map(crumb);
}

/** @param {View} view */
function pickers(view) {
  return [
    picker("node", "Find a node", async (search) => {
      /** @type {{items: NodeManifest[]}} */
      const { items } = await view.state("/v1/nodes", { search, limit: SUGGESTIONS });
      return items.map(({ metadata }) => metadata.name);
    }),
    picker("workload", "Show ranks of…", async (search) => {
      /** @type {Api.Page_WorkloadView} */
      const { items } = await view.state("/v1/workloads", {
        search,
        state: "Admitted,QuotaReserved,Evicting",
        limit: SUGGESTIONS,
      });
      return items.map(({ namespace, name }) => `${namespace}/${name}`);
    }),
  ];
}

/** @param {string} name */
const closer = (name) => h("a", { href: here({ [name]: undefined }) }, "Close");

/** @param {View} view */
async function nodeCard(view) {
  const name = param("node") ?? "";
  const path = `/v1/nodes/${encodeURIComponent(name)}`;
  /** @type {[NodeManifest, Api.TenantsView, Api.ObjectHistory]} */
  const [{ metadata, status }, tenants, { events }] = await Promise.all([
    view.state(path),
    view.state(`${path}/workloads`),
    view.state(`${path}/history`, { limit: 5 }),
  ]);
  const usage = Object.entries(status.allocatable ?? {}).map(([resource, all]) => [
    short(resource),
    status.usage?.placed[resource] ?? 0,
    status.usage?.outside[resource] ?? 0,
    all,
  ]);
  const tenant = (/** @type {Api.Tenant} */ { workload, pods }) =>
    h(
      "li",
      "row",
      h("span", "grow", workloadLink(workload)),
      workload.includes("/")
        ? h("a", { href: here({ workload, skip: undefined }), title: "Show its ranks" }, counted(pods, "rank"))
        : counted(pods, "rank"),
    );
  const describe = (/** @type {Api.Event} */ { kind, object, message, related }) =>
    kind === "Workload" ? [workloadLink(object ?? ""), " ", message] : prose(sentence(message), related);
  const body = [
    h("ul", "list", tenants.items.map(tenant), !tenants.items.length && h("li", "muted", "No workload runs here.")),
    table(["Resource", "#Placed", "#Outside", "#Capacity"], usage),
    h(
      "ul",
      "list",
      events.toReversed().map((event) => h("li", "event", timeLink(event, view), h("span", "", describe(event)))),
    ),
    facts([
      [
        "Labels",
        Object.entries(metadata.labels ?? {}).map(([key, value]) => h("div", "", h("code", "", `${key}=${value}`))),
      ],
    ]),
  ];
  return card(name, body, closer("node"));
}

/** @param {View} view */
async function ranksCard(view) {
  const chosen = await chosenRanks(view);
  if (!chosen) return undefined;
  const rows = chosen.podSets.flatMap(({ name, ranks }) => ranks.map((rank) => ({ name, ...rank })));
  const cells = rows.map(({ name, rank, node, done, stopping, unchecked }) => [
    name,
    rank,
    [
      h("a", { href: here({ node }) }, node),
      h("span", "muted", done ? " done" : stopping ? " stopping" : unchecked && " unchecked"),
    ],
  ]);
  const body = rows.length
    ? paged(cells, RANKS_LISTED, (cells) => table(["Pod set", "#Rank", "Node"], cells))
    : empty("It is on no node at this moment.");
  return card(workloadLink(`${chosen.namespace}/${chosen.name}`), body, closer("workload"));
}

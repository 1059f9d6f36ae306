// Domains and nodes by occupancy, with one workload's ranks or one node's details.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { amount, counted, number, percent, sentence, short } from "../format.js";
import { filter, here, param, workloadPath } from "../place.js";
import {
  card,
  chooser,
  empty,
  facts,
  legend,
  meter,
  more,
  offer,
  prose,
  table,
  tiles,
  timeLink,
  workloadLink,
} from "../widgets.js";

/**
 * The OpenAPI document leaves manifests to Kubernetes' own schemas.
 * @typedef {object} NodeManifest
 * @property {{labels?: Record<string, string>}} metadata
 * @property {{allocatable?: Record<string, string>, usage?: Record<"placed" | "outside", Record<string, string>>}} status
 */

/** @import { Child } from "../dom.js" */
/** @import { View } from "../session.js" */
/** @import { Panels } from "../widgets.js" */

/** Up to this many nodes are drawn large, by name. */
const NAMED_NODES = 160;
/** Past this many they are drawn tiny, so that thousands fit a screen. */
const ROOMY_NODES = 1024;
const RANKS_LISTED = 128;

/** @param {Panels} panels */
export function topologyPage(panels) {
  const [topologies, resources] = [chooser("topology", "Topology", ["within"]), chooser("resource", "Resource")];
  const map = panels.add(async (view) => {
    const [cluster, ranks] = await Promise.all([occupancy(view), chosenRanks(view).catch(() => undefined)]);
    offer(topologies, cluster.topologies, cluster.topology ?? undefined);
    offer(resources, cluster.resources, cluster.resource);
    return cluster.domains[0].nodeCount
      ? new NodeMap(cluster, ranks).draw()
      : empty("There are no nodes at this moment.");
  });
  const key = legend([
    ["node free", "Free"],
    ["node partial", "Partly used"],
    ["node full", "Full"],
    ["node failed", "Failed"],
    ["node cordoned", "Cordoned"],
  ]);
  return [
    h("h1", "unseen", "Topology"),
    panels.add((view) => occupancy(view).then(totals, () => undefined)),
    h(
      "div",
      "with-aside",
      card(panels.caption(breadcrumbs), map, [key, workloadPicker(), topologies, resources]),
      h("aside", "stack", panels.add(nodeCard), panels.add(ranksCard)),
    ),
  ];
}

/** @param {View} view @returns {Promise<Api.OccupancyView>} */
function occupancy(view) {
  return view.state("/v1/occupancy", {
    topology: param("topology"),
    resource: param("resource"),
    within: param("within"),
  });
}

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

/** Suggests running workloads, which the server searches. */
function workloadPicker() {
  const options = h("datalist", { id: "running" });
  const suggest = async () => {
    const search = box.value.trim();
    /** @type {Api.Page_WorkloadView | undefined} */
    const page = await get("/v1/workloads", {
      search,
      state: "Admitted,QuotaReserved,Evicting",
      limit: 20,
      at: param("at"),
    }).catch(() => undefined);
    if (!page || search !== box.value.trim()) return;
    const names = page.items.map(({ namespace, name }) => `${namespace}/${name}`);
    fill(
      options,
      names.map((value) => h("option", { value })),
    );
    if (!search || names.includes(search)) filter({ workload: search });
  };
  const label = "Ranks of workload";
  const box = h("input", {
    type: "search",
    list: "running",
    placeholder: label,
    "aria-label": label,
    value: param("workload"),
    autocomplete: "off",
    onfocus: suggest,
    oninput: suggest,
  });
  return [box, options];
}

const COLLATOR = new Intl.Collator("en", { numeric: true });

/** Still depth first, with `rack-9` before `rack-10`. @param {Api.DomainOccupancy} a @param {Api.DomainOccupancy} b */
function inNaturalOrder({ path: a }, { path: b }) {
  const at = a.findIndex((value, level) => level < b.length && value !== b[level]);
  return at < 0 ? a.length - b.length : COLLATOR.compare(a[at], b[at]) || (a[at] < b[at] ? -1 : 1);
}

class NodeMap {
  /** @param {Api.OccupancyView} cluster @param {Api.RanksView} [chosen] */
  constructor(cluster, chosen) {
    this.cluster = cluster;
    this.isNamed = cluster.domains[0].nodeCount <= NAMED_NODES;
    this.chosenNode = param("node");
    /** @type {Map<string, number[]>} */
    this.ranks = new Map();
    for (const { node, rank } of chosen?.podSets.flatMap(({ ranks }) => ranks.filter(({ done }) => !done)) ?? []) {
      this.ranks.set(node, [...(this.ranks.get(node) ?? []), rank]);
    }
  }

  draw() {
    const {
      domains: [all, ...domains],
      nodesOmitted,
      unlabelledNodes,
    } = this.cluster;
    const onclick = (/** @type {MouseEvent} */ { target }) => {
      const node = target instanceof Element && target.closest("[data-node]")?.getAttribute("data-node");
      if (node) filter({ node });
    };
    const style = `map ${this.isNamed ? "named" : all.nodeCount > ROOMY_NODES ? "dense tiny" : "dense"} ${this.ranks.size ? "ranked" : ""}`;
    /** The containers that are open, widest first. */
    const open = [this.contents(all)];
    for (const domain of domains.toSorted(inNaturalOrder)) {
      const depth = domain.path.length - all.path.length;
      open[depth] = this.contents(domain);
      open[depth - 1].append(this.domain(domain, open[depth]));
    }
    return [
      nodesOmitted && h("p", "pad muted", "There are too many nodes to draw. Open a domain to see its own."),
      h("div", { class: style, onclick }, open[0]),
      unlabelledNodes &&
        h("p", "pad muted", `Not shown: ${counted(unlabelledNodes, "node")} without this topology's labels.`),
    ];
  }

  /** @param {Api.DomainOccupancy} domain */
  contents({ path, nodes = [] }) {
    return h(
      "div",
      path.length >= this.cluster.levels.length ? "nodes" : "domains",
      nodes.map((node) => this.node(node)),
    );
  }

  /** @param {Api.DomainOccupancy} domain @param {Child} contents */
  domain({ path, used, capacity, freeNodes, failedNodes, nodeCount }, contents) {
    const isNarrowest = path.length === this.cluster.levels.length;
    const title = `${short(this.cluster.levels[path.length - 1])} ${path.at(-1)}: ${percent(used, capacity)} used, ${freeNodes} of ${counted(nodeCount, "node")} free, ${failedNodes} failed`;
    const name = h("a", { href: here({ within: path.join("/") }), title }, path.at(-1) || "(none)");
    const figures = h(
      "span",
      "muted",
      `${percent(used, capacity)} · ${counted(freeNodes, "node")} free`,
      failedNodes > 0 && h("span", "bad", ` · ${failedNodes} failed`),
    );
    return h(
      "div",
      isNarrowest ? "domain narrowest" : "domain",
      h("header", "", name, figures),
      this.cluster.nodesOmitted && meter(capacity, { used }),
      contents,
    );
  }

  /** @param {Api.NodeOccupancy} node */
  node({ name, used, capacity, failed, cordoned }) {
    const { perUnit, resource } = this.cluster;
    const state = failed
      ? "failed"
      : cordoned
        ? "cordoned"
        : capacity === 0
          ? "without"
          : used === 0
            ? "free"
            : used < capacity
              ? "partial"
              : "full";
    const usage =
      failed || cordoned ? state : `${amount(used / perUnit, resource)} of ${amount(capacity / perUnit, resource)}`;
    const ranks = this.ranks.get(name);
    const held = ranks && (ranks.length > 2 ? counted(ranks.length, "rank") : `rank ${ranks.join(", ")}`);
    const attributes = {
      class: `node ${state}${ranks ? " holds" : ""}${name === this.chosenNode ? " chosen" : ""}`,
      "data-node": name,
      "--part": state === "partial" && used / capacity,
      title: `${name}: ${usage}${held ? `, ${held}` : ""}`,
    };
    return this.isNamed
      ? h("button", attributes, h("span", "", name), h("small", "", held ?? usage))
      : h("i", attributes);
  }
}

/** @param {string} name */
const closer = (name) => h("a", { href: here({ [name]: undefined }) }, "Close");

/** @param {View} view */
async function nodeCard(view) {
  const name = param("node");
  if (!name) return undefined;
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
        ? h("a", { href: here({ workload }), title: "Show its ranks" }, counted(pods, "rank"))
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
  const cells = rows
    .slice(0, RANKS_LISTED)
    .map(({ name, rank, node, done, stopping, unchecked }) => [
      name,
      rank,
      [
        h("a", { href: here({ node }) }, node),
        h("span", "muted", done ? " done" : stopping ? " stopping" : unchecked && " unchecked"),
      ],
    ]);
  const body = rows.length
    ? [table(["Pod set", "#Rank", "Node"], cells), more(cells.length, rows.length)]
    : empty("It is on no node at this moment.");
  return card(workloadLink(`${chosen.namespace}/${chosen.name}`), body, closer("workload"));
}

// Nodes within their domains, coloured by how full they are.

import { h } from "../dom.js";
import { amount, counted, percent, short } from "../format.js";
import { filter, here, param } from "../place.js";
import { meter } from "../widgets.js";

/** @import { Child } from "../dom.js" */

/** Up to this many nodes are drawn large, by name. */
const NAMED_NODES = 160;
/** Past this many they are drawn tiny, so that thousands fit a screen. */
const ROOMY_NODES = 1024;
const COLLATOR = new Intl.Collator("en", { numeric: true });

export class NodeMap {
  /** @param {Api.OccupancyView} cluster @param {Api.ReservationView[]} reservations @param {Api.RanksView} [chosen] */
  constructor(cluster, reservations, chosen) {
    this.heldFor = new Map(reservations.flatMap(({ nodes, workload }) => nodes.map((node) => [node, workload])));
    this.children = Map.groupBy(cluster.domains.slice(1), ({ path }) => JSON.stringify(path.slice(0, -1)));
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
      domains: [all],
      nodesOmitted,
      unlabelledNodes,
    } = this.cluster;
    const onclick = (/** @type {MouseEvent} */ { target }) => {
      const node = target instanceof Element && target.closest("[data-node]")?.getAttribute("data-node");
      if (node) filter({ node });
    };
    const style = `map ${this.isNamed ? "named" : all.nodeCount > ROOMY_NODES ? "dense tiny" : "dense"} ${this.ranks.size ? "ranked" : ""}`;

    return [
      nodesOmitted && h("p", "pad muted", "There are too many nodes to draw. Open a domain to see its own."),
      h("div", { class: style, onclick }, this.contents(all)),
      !!unlabelledNodes &&
        h("p", "pad muted", `Not shown: ${counted(unlabelledNodes, "node")} without this topology's labels.`),
    ];
  }

  /** @param {Api.DomainOccupancy} domain @returns {Child} */
  contents({ path, nodes = [] }) {
    // So that `rack-9` comes before `rack-10`.
    const within = this.children
      .get(JSON.stringify(path))
      ?.toSorted((a, b) => COLLATOR.compare(a.path[path.length], b.path[path.length]));
    return h(
      "div",
      path.length >= this.cluster.levels.length ? "nodes" : "domains",
      nodes.map((node) => this.node(node)),
      within?.map((domain) => this.domain(domain, this.contents(domain))),
    );
  }

  /** @param {Api.DomainOccupancy} domain @param {Child} contents */
  domain({ path, used, capacity, freeNodes, failedNodes, nodeCount }, contents) {
    const isNarrowest = path.length === this.cluster.levels.length;
    const title = `${short(this.cluster.levels[path.length - 1])} ${path.at(-1)}: ${percent(used, capacity)} used, ${freeNodes} of ${counted(nodeCount, "node")} free, ${failedNodes} failed`;
    const name = h("a", { class: "clipped", href: here({ within: path.join("/") }), title }, path.at(-1) || "(none)");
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
  node({ name, used, capacity, failed, taint, cordoned }) {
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
    const reserver = this.heldFor.get(name);
    const usage = taint
      ? "NoExecute"
      : failed || cordoned
        ? state
        : `${amount(used / perUnit, resource)} of ${amount(capacity / perUnit, resource)}`;
    const ranks = this.ranks.get(name);
    const held = ranks && (ranks.length > 2 ? counted(ranks.length, "rank") : `rank ${ranks.join(", ")}`);
    const attributes = {
      class: `node ${state}${ranks ? " holds" : ""}${reserver ? " Reserved" : ""}${name === this.chosenNode ? " chosen" : ""}`,
      "data-node": name,
      "--part": state === "partial" ? used / capacity : undefined,
      title: `${name}: ${usage}${taint ? ` taint ${taint}` : ""}${held ? `, ${held}` : ""}${reserver ? `, reserved for ${reserver}` : ""}`,
    };
    return this.isNamed
      ? h("button", attributes, h("span", "clipped", name), h("small", "", held ?? usage))
      : h("i", attributes);
  }
}

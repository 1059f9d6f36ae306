// One cycle: its competing heads, its effects, and the proof that it decides the same way again.

import { paged } from "../controls.js";
import { Component, component, h } from "../dom.js";
import { counted, dateTime, sentence } from "../format.js";
import { panel, part, rerun } from "../panels.js";
import { href } from "../place.js";
import {
  badge,
  card,
  cycleLink,
  empty,
  facts,
  heading,
  listOf,
  more,
  table,
  workloadLink,
  workloadLinks,
} from "../widgets.js";
import { flavors } from "./why.js";

/** @import { View } from "../session.js" */

const EFFECTS = 200;

/** @param {View} view */
export function cyclePage(view) {
  const path = `/v1/cycles/${location.pathname.split("/")[2]}`;
  if (path.endsWith("/0")) return empty("No cycle has run by this moment.");
  if (path.endsWith(`/${view.first.cycle}`)) return empty(`Cycle ${view.first.cycle} ran before this log begins.`);
  return [
    panel(view, async () => title(await view.read(path), view)),
    part(view, async () => (await view.read(path)) && panel(view, async () => heads(await view.read(`${path}/why`)))),
    part(view, async () => {
      const cycle = await view.read(path);
      return [component(Replay, { key: path, path }), card("What it recorded", effects(cycle))];
    }),
  ];
}

/** @typedef {{path: string}} ReplayProps */
/** @typedef {{runs?: number}} ReplayState */

/** @extends {Component<ReplayProps, ReplayState>} */
class Replay extends Component {
  render() {
    const { runs = 0 } = this.state;
    const about = "Rebuilds the state before this cycle, runs the engine on it, and compares the result with the log.";
    const proof = runs ? rerun({ path: `${this.props.path}/replay` }, verdict) : h("p", "pad muted", about);
    const button = h(
      "button",
      { id: "replay", class: "primary", onclick: () => this.setState({ runs: runs + 1 }) },
      "Decide it again",
    );
    return card("Replay", h("div", { key: runs, id: "proof", "aria-live": "polite" }, proof), button);
  }
}

/** @param {Api.CycleView} cycle @param {View} view */
function title({ number, seq, time }, { first, head }) {
  const name = [`Cycle ${number}`, h("span", "muted", `${dateTime(time)} · record ${seq}`)];
  return heading(
    name,
    number > first.cycle + 1 && cycleLink(number - 1, `‹ Cycle ${number - 1}`),
    number < head.cycle && cycleLink(number + 1, `Cycle ${number + 1} ›`),
  );
}

/** @param {Api.CycleHeads} account */
function heads({ summary, unexplained, heads: { items, total } }) {
  const row = (/** @type {Api.Listed_CompetingHead["items"][number]} */ head, /** @type {number} */ at) => [
    at + 1,
    workloadLink(head.workload),
    head.clusterQueue,
    head.priority,
    badge(head.reason),
    [
      h("div", "", sentence(head.message)),
      workloadLinks(head.victims, href("/timeline", { around: head.workload })),
      flavors(head.flavors),
      head.order && h("div", "muted", sentence(head.order.message)),
    ],
  ];
  const none = empty(unexplained ? sentence(unexplained.message) : "No workload competed in this cycle.");
  const body = total
    ? [
        table(["#Turn", "Workload", "Queue", "#Priority", "Outcome", "Why"], items.map(row)),
        more(items.length, total, listOf("Pending")),
      ]
    : none;
  return [h("p", "lead", summary), card("Competing heads, in order", body)];
}

/** @param {Api.CycleView} cycle */
function effects({ effects }) {
  const rows = effects.map(({ effect, workload, message }) => [
    badge(effect),
    workload && workloadLink(workload),
    sentence(message),
  ]);
  return rows.length
    ? paged(rows, EFFECTS, (rows) => table(["Effect", "Workload", "Detail"], rows))
    : empty("Nothing in the namespaces that you may see.");
}

/** @param {Api.ReplayView} replay */
function verdict({ identical, before, recorded, replayed }) {
  const outcome = (/** @type {Api.CycleView} */ { digest, effects }) => [
    h("code", "digest", digest),
    h("span", "muted", ` ${counted(effects.length, "effect")}`),
  ];
  return [
    facts([
      [
        "Verdict",
        identical
          ? [badge("Identical"), " The same effects and the same state, bit for bit."]
          : [badge("Different"), " It now decides as below."],
      ],
      ["State before", [h("code", "", before.digest), h("span", "muted", ` ${counted(before.workloads, "workload")}`)]],
      ["After, as recorded", outcome(recorded)],
      ["After, as replayed", outcome(replayed)],
    ]),
    !identical && effects(replayed),
  ];
}

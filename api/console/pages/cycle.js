// One cycle: its competing heads, its effects, and the proof that it decides the same way again.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, dateTime, sentence } from "../format.js";
import {
  badge,
  card,
  cycleLink,
  empty,
  facts,
  failure,
  heading,
  more,
  table,
  workloadLink,
  workloadLinks,
} from "../widgets.js";
import { flavors } from "./why.js";

/** @import { Child } from "../dom.js" */
/** @import { View } from "../session.js" */
/** @import { Panels } from "../widgets.js" */

const EFFECTS = 200;

const shownNumber = () => location.pathname.split("/")[2];

/** @param {Panels} panels */
export function cyclePage(panels) {
  const proof = h("div", { id: "proof", "aria-live": "polite" });
  const button = h("button", { id: "replay", class: "primary", onclick: () => replay(proof) }, "Decide it again");
  const proofCard = card("Replay", proof, button);
  /** @type {(view: View) => Promise<Api.CycleView>} */
  const read = (view) => view.read(`/v1/cycles/${shownNumber()}`);
  /** If it cannot be read, the top panel alone says so. @param {(view: View, cycle: Api.CycleView) => Promise<Child>} draw */
  const panel = (draw) =>
    panels.add((view) =>
      read(view).then(
        (cycle) => draw(view, cycle),
        () => undefined,
      ),
    );
  const top = panels.add(async (view) => {
    proofCard.hidden = true;
    if (shownNumber() === "0") return empty("No cycle has run by this moment.");
    const cycle = await read(view);
    if (proof.dataset.cycle !== shownNumber())
      fill(
        proof,
        h(
          "p",
          "pad muted",
          "Rebuilds the state before this cycle, runs the engine on it, and compares the result with the log.",
        ),
      );
    [proof.dataset.cycle, proofCard.hidden] = [shownNumber(), false];
    return title(cycle, view.head.cycle);
  });
  return [
    top,
    panel(async (view, { number }) => heads(await view.read(`/v1/cycles/${number}/why`))),
    proofCard,
    panel(async (_, cycle) => card("What it recorded", effects(cycle))),
  ];
}

/** @param {Api.CycleView} cycle @param {number} last */
function title({ number, seq, time }, last) {
  const name = [`Cycle ${number}`, h("span", "muted", `${dateTime(time)} · record ${seq}`)];
  return heading(
    name,
    number > 1 && cycleLink(number - 1, `‹ Cycle ${number - 1}`),
    number < last && cycleLink(number + 1, `Cycle ${number + 1} ›`),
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
      head.victims.total > 0 && workloadLinks(head.victims.items, head.victims.total),
      flavors(head.flavors),
      head.order && h("div", "muted", sentence(head.order.message)),
    ],
  ];
  const none = empty(unexplained ? sentence(unexplained.message) : "No workload competed in this cycle.");
  const body = total
    ? [table(["#Turn", "Workload", "Queue", "#Priority", "Outcome", "Why"], items.map(row)), more(items.length, total)]
    : none;
  return [h("p", "lead", summary), card("Competing heads, in order", body)];
}

/** @param {Api.CycleView} cycle */
function effects({ effects }) {
  const rows = effects
    .slice(0, EFFECTS)
    .map(({ effect, workload, message }) => [badge(effect), workload && workloadLink(workload), sentence(message)]);
  return rows.length
    ? [table(["Effect", "Workload", "Detail"], rows), more(rows.length, effects.length)]
    : empty("Nothing in the namespaces that you may see.");
}

/** @param {HTMLElement} proof */
async function replay(proof) {
  const number = shownNumber();
  fill(proof, h("p", "loading", "Deciding…"));
  const content = await get(`/v1/cycles/${number}/replay`).then(verdict, (error) =>
    failure(error, () => replay(proof)),
  );
  if (number === shownNumber()) fill(proof, content);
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

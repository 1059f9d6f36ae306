// The post-mortem's episodes, each with its chain of causes and its proof.

import { period } from "../controls.js";
import { h } from "../dom.js";
import { counted, dateTime, duration, number, rfc3339, sentence, short, words } from "../format.js";
import { EPISODES } from "../marks.js";
import { rerun } from "../panels.js";
import { here, href, param } from "../place.js";
import { SPANS } from "../session.js";
import { badge, card, empty, facts, heading, meter, table, workloadLinks } from "../widgets.js";

/** @import { View } from "../session.js" */

const WORKLOADS = 8;

/** @param {View} view */
export function incidentsPage(view) {
  const query = { from: param("from"), to: param("to"), limit: EPISODES };
  /** @type {(found: Api.Postmortem, again: () => void) => import("../dom.js").Child} */
  const prove = (found, again) => {
    const hasGrown = !query.to && view.head.seq > found.to.seq;
    const later =
      hasGrown && h("p", "muted", "The log has grown since. ", h("button", { onclick: again }, "Look again"));
    // Finding episodes is quick, and proving their causes is not.
    const question = { path: "/v1/postmortem", query: { ...query, to: query.to ?? found.to.seq } };
    return [
      later,
      found.total ? rerun(question, report, report(found)) : h("div", "card", empty(sentence(found.summary))),
    ];
  };
  return [
    heading("Incidents", period(view)),
    rerun({ path: "/v1/postmortem", query: { ...query, causes: false } }, prove),
  ];
}

/** @param {Api.Postmortem} postmortem */
function report({ episodes, total, resource }) {
  const isChosen = (/** @type {Api.Episode} */ { from }) => Number(String(from) === param("episode"));
  const order = episodes.some(isChosen) ? "the one that you chose first, and then the worst" : "the worst first";
  const left =
    total > episodes.length ? ` Choose a shorter period to see the other ${number(total - episodes.length)}.` : "";
  return [
    h("p", "muted", `${counted(total, "episode")}, ${order}.${left}`),
    episodes.toSorted((a, b) => isChosen(b) - isChosen(a)).map((episode) => episodeCard(episode, resource)),
  ];
}

/** @param {Api.Episode} episode @param {string} resource */
function episodeCard(episode, resource) {
  const { kind, summary, start, end, ongoing, workloads, chain, causes, cleared, notes } = episode;
  const length = Date.parse(end) - Date.parse(start);
  const when = `${dateTime(start)}${length ? `, for ${duration(length)}` : ""}${ongoing ? " so far" : ""}`;
  const team = (/** @type {Api.TeamHarm} */ harm) => [
    h("span", "clipped", harm.team),
    number(harm.workloads),
    number(harm.evictions),
    number(harm.lostResourceHours[resource] ?? 0),
    duration(harm.waitedMs),
  ];
  const span = Object.keys(SPANS).find((span) => SPANS[span] > length);
  const timeline = href("/timeline", { at: rfc3339(Date.parse(start) + Math.round(length / 2)), span });
  const isOpen = param("hurt") === String(episode.from);
  const hurt = isOpen
    ? workloadLinks(workloads, timeline)
    : workloadLinks({ ...workloads, items: workloads.items.slice(0, WORKLOADS) }, here({ hurt: episode.from }));
  const step = (/** @type {Api.ChainStep} */ { message, command }) =>
    h("li", "", sentence(message), h("code", "command", command));
  const body = [
    h("p", "pad lead", sentence(summary)),
    table(
      ["Team", "#Workloads", "#Evictions", `#Lost ${short(resource)}-hours`, "#Time waited"],
      episode.teams.map(team),
    ),
    facts([
      ["Worst hit", hurt],
      ["How it came about", chain.length > 0 && h("ol", "chain", chain.map(step))],
      ["Proof", causes.length > 0 && causes.map(cause)],
      [
        "Cleared",
        cleared.length > 0 &&
          h("details", "", h("summary", "", counted(cleared.length, "suspect")), cleared.map(cause)),
      ],
      ["Notes", notes.join(" ")],
    ]),
  ];
  const links = [
    h("a", { class: "button", href: href("/", { at: rfc3339(start) }) }, "Go to its start"),
    h("a", { class: "button", href: timeline }, "Timeline"),
  ];
  return h(
    "div",
    { key: `${kind} ${episode.from} ${summary.slice(0, 20)}`, class: "episode" },
    card([badge(kind), " ", when], body, links),
  );
}

/** @param {Api.Cause} cause */
function cause({ kind, message, proof }) {
  if (!proof) return h("div", "cause", sentence(message));
  const [was, is] = [proof.baseline, proof.whatIf].map((harm) =>
    proof.measure === "Evictions" ? harm.evictions : harm.waitedMs,
  );
  const bars = h(
    "div",
    { class: "pair", title: "The harm as it was, and in the rerun" },
    meter(Math.max(was, is), { before: was }),
    meter(Math.max(was, is), { used: is }),
  );
  return h(
    "div",
    "cause",
    h("div", "", h("span", "muted", `${words(kind)}: `), sentence(message)),
    h("div", "row", bars, h("strong", "", `${sentence(proof.message)}.`)),
    h("code", "command", proof.command),
  );
}

// The time control, which every page shares.

import { Problem, get } from "./api.js";
import { share, ticks } from "./charts.js";
import { chooser } from "./controls.js";
import { Component, h } from "./dom.js";
import { SECOND, dateTime, number, position, rfc3339, sentence, words } from "./format.js";
import { episodes, marks } from "./marks.js";
import { part } from "./panels.js";
import { href, moveTo, param } from "./place.js";
import { SPANS } from "./session.js";
import { legend } from "./widgets.js";

/** @import { View } from "./session.js" */

const STEPS = 1000;
const DRAG_REST_MS = 120;
/** Marks of one sort that would be closer than this are drawn as one. */
const MARK_PX = 12;
/** Finding episodes is costly, so the page goes first. */
const EPISODES_DELAY_MS = 800;
const SORTS = ["QuotaChange", "NodeFailure", "Preemption"];
const FORMS = "Type a time in UTC, such as 14:25 or 2026-03-02 14:25:42, a record number, cycle:16 or ago:10m.";

export const thumb = { isDragged: false };

/** It counts from the URL, which is ahead of the view when presses come quickly. @param {View} view @param {1 | -1} direction */
export function step({ moment, isCycle, first, head }, direction) {
  const named = param("at") === String(first.seq) ? first.cycle : Number(/^cycle:(\d+)$/.exec(param("at") ?? "")?.[1]);
  const from = Number.isNaN(named) ? moment.cycle + Number(direction < 0 && !isCycle) : named;
  const cycle = from + direction;
  if (cycle <= head.cycle && head.cycle > first.cycle) moveTo(cycle > first.cycle ? `cycle:${cycle}` : first.seq);
}

/** @typedef {{view: View, isLost: boolean}} SliderProps */
/** @typedef {{typed?: string, problem?: string, dragged?: number, episodes?: Api.Episode[]}} SliderState */

/** @extends {Component<SliderProps, SliderState>} */
export class Slider extends Component {
  #dragTimer = 0;

  componentDidMount() {
    this.#findEpisodes();
  }

  /** @param {{view: View}} last */
  componentDidUpdate({ view: last }) {
    if (last === this.props.view) return;
    const hasMoved = last.isLive !== this.props.view.isLive || (!last.isLive && last.time !== this.props.view.time);
    if (hasMoved) this.setState({ typed: undefined, problem: undefined });
    if (!thumb.isDragged) this.setState({ dragged: undefined });
    this.#findEpisodes();
  }

  render() {
    const [{ view, isLost }, { problem, dragged }] = [this.props, this.state];
    const { moment, first, head, track } = view;
    const stepper = (/** @type {1 | -1} */ direction, /** @type {string} */ label, /** @type {boolean} */ disabled) =>
      h(
        "button",
        {
          "aria-label": label,
          title: `${label} (${direction < 0 ? "[" : "]"})`,
          disabled,
          onclick: () => step(view, direction),
        },
        direction < 0 ? "‹" : "›",
      );
    const live = {
      class: isLost ? "live lost" : "live",
      "aria-pressed": view.isLive && !isLost,
      title: "Follow the log (L)",
      onclick: () => moveTo(undefined),
    };
    const controls = h(
      "div",
      "row",
      h("button", live, isLost ? "No answer" : view.isBundle ? "End" : "Live"),
      h(
        "span",
        "joined",
        stepper(-1, "Previous cycle", moment.seq <= first.seq || head.cycle === first.cycle),
        this.#field(),
        stepper(1, "Next cycle", moment.cycle === head.cycle),
      ),
      h(
        "span",
        { id: "position", class: "muted" },
        `UTC · cycle ${number(moment.cycle)} · record ${number(moment.seq)} of ${number(head.seq)}`,
      ),
      h("div", "key", legend([...SORTS, "Episode"].map((sort) => [`mark ${sort}`, words(sort)]))),
      chooser("span", "Stretch of time shown", ["", ...Object.keys(SPANS)], view.span, {
        title: (span) => (span === "all" ? "Whole log" : span || "Auto zoom"),
      }),
    );
    const range = h("input", {
      type: "range",
      max: STEPS,
      value: dragged ?? Math.round(STEPS * share(view.time, track)),
      "aria-label": "Position in the log",
      "aria-valuetext": dateTime(view.time),
      oninput: ({ target }) => this.#drag(target.valueAsNumber),
      onchange: ({ target }) => this.#drop(target.valueAsNumber),
    });
    return h(
      "section",
      { class: "time", "aria-label": "Time" },
      controls,
      problem && h("p", { class: "bad", role: "alert" }, problem),
      h(
        "div",
        "track",
        h("div", "marks", part(view, markButtons), this.#episodeLinks()),
        range,
        h("div", "axis", ticks(track, 10)),
      ),
    );
  }

  #field() {
    const { typed, dragged } = this.state;
    const shown = dateTime(dragged === undefined ? this.props.view.now() : this.#timeAt(dragged));
    return h("input", {
      id: "time",
      "aria-label": "Time in UTC",
      title: `${FORMS} (T)`,
      autocomplete: "off",
      spellcheck: false,
      value: typed ?? shown,
      // The clock stands still for someone who is about to type.
      onfocus: () => this.setState({ typed: shown }),
      onblur: () => this.setState({ typed: undefined }),
      oninput: ({ target }) => this.setState({ typed: target.value, problem: undefined }),
      onkeydown: ({ key, target }) => key === "Enter" && this.#enter(target.value.trim()),
    });
  }

  #episodeLinks() {
    const { track } = this.props.view;
    const link = (/** @type {Api.Episode} */ { from, start, end, summary }) => {
      const [left, right] = [start, end].map((time) => share(Date.parse(time), track));
      const title = `${dateTime(start)} ${sentence(summary)}`;
      return h("a", {
        class: "mark Episode",
        "--at": left,
        "--length": right - left,
        title,
        tabindex: -1,
        href: href("/incidents", { episode: from }),
      });
    };
    const shown = this.state.episodes?.filter(
      ({ start, end }) => Date.parse(start) <= track.end && Date.parse(end) >= track.start,
    );
    // The longest goes first, so that it hides none.
    return shown?.toSorted((a, b) => b.to - b.from - (a.to - a.from)).map(link);
  }

  #findEpisodes() {
    setTimeout(async () => this.setState({ episodes: await episodes(this.props.view) }), EPISODES_DELAY_MS);
  }

  /** @param {number} steps */
  #timeAt(steps) {
    const { start, end } = this.props.view.track;
    const time = start + ((end - start) * steps) / STEPS;
    return Math.min(end, end - start > STEPS * SECOND ? Math.ceil(time / SECOND) * SECOND : Math.round(time));
  }

  /** One drag makes one entry in the browser's history. @param {number} steps */
  #drag(steps) {
    if (!thumb.isDragged) history.pushState(null, "", location.href);
    thumb.isDragged = true;
    this.setState({ dragged: steps });
    clearTimeout(this.#dragTimer);
    this.#dragTimer = setTimeout(moveTo, DRAG_REST_MS, rfc3339(this.#timeAt(steps)), "replaceState");
  }

  /** @param {number} steps */
  #drop(steps) {
    thumb.isDragged = false;
    clearTimeout(this.#dragTimer);
    moveTo(rfc3339(this.#timeAt(steps)), "replaceState");
  }

  /** @param {string} text */
  async #enter(text) {
    if (!text) return this.setState({ typed: undefined }, () => moveTo(undefined));
    const at = position(text, this.props.view.time);
    try {
      /** @type {Api.Viewpoint} */
      const { time } = await get("/v1/viewpoint", { at });
      // `ago:` would mean another moment to whoever opens the link later.
      moveTo(at.startsWith("ago:") ? time : at);
    } catch (error) {
      const message = error instanceof Problem ? error.message : String(error);
      this.setState({
        problem: message.includes("is not a position") ? FORMS : `${sentence(message.replace(/^.*?position: /, ""))}.`,
      });
    }
  }
}

/** Each sort has a lane of its own, and each mark a place in it. @param {View} view */
async function markButtons(view) {
  const places = Math.floor(innerWidth / MARK_PX);
  const placeOf = (/** @type {Api.Mark} */ { time }) => Math.round(places * share(Date.parse(time), view.track));
  const button = (/** @type {Api.Mark[]} */ group) => {
    const [first, count] = [group[0], group.reduce((sum, { count }) => sum + count, 0)];
    const title = `${dateTime(first.time)} ${first.message}${count > 1 ? `, and ${number(count - 1)} more` : ""}`;
    // A crowd of marks would be a crowd of tab stops. The overview lists them as links.
    return h("button", {
      class: `mark ${first.mark}`,
      "--at": placeOf(first) / places,
      title,
      tabindex: -1,
      onclick: () => moveTo(first.seq),
    });
  };
  return [...Map.groupBy(await marks(view), (mark) => `${mark.mark} ${placeOf(mark)}`).values()].map(button);
}

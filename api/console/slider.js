// The time control, which every page shares.

import { get } from "./api.js";
import { ticks, share } from "./charts.js";
import { fill, h, update } from "./dom.js";
import { SECOND, clock, dateTime, number, rfc3339, words } from "./format.js";
import { filter, moveTo, param } from "./place.js";
import { SHORT_LOG, SPANS } from "./session.js";
import { legend } from "./widgets.js";

/** @import { Stretch, View } from "./session.js" */

const STEPS = 1000;
const MARKS = 120;
const DRAG_REST_MS = 120;
/** Finding marks reads the whole stretch, so on a long log they may be this stale. */
const MARKS_REST_MS = 30 * SECOND;

export class Slider {
  /** @type {View | undefined} */
  #view;
  /** @type {Stretch} */
  #stretch = { start: 0, end: 0 };
  /** @type {Api.Mark[]} */
  #marks = [];
  #asked = { from: "", to: "", span: "", time: 0 };
  #span = "";
  #dragTimer = 0;
  #isDragging = false;

  #live = h("button", { class: "live", title: "Follow the log (L)", onclick: () => moveTo(undefined) }, "Live");
  #back = h(
    "button",
    { "aria-label": "Previous cycle", title: "Previous cycle ([)", onclick: () => this.step(-1) },
    "‹",
  );
  #forth = h("button", { "aria-label": "Next cycle", title: "Next cycle (])", onclick: () => this.step(1) }, "›");
  /** @type {HTMLInputElement} */
  field = h("input", {
    id: "time",
    "aria-label": "Time in UTC",
    title: "A time in UTC, a record number, cycle:16 or ago:10m (T)",
    autocomplete: "off",
    spellcheck: "false",
    oninput: () => this.field.setCustomValidity(""),
    onkeydown: (event) => event.key === "Enter" && this.#enter(),
  });
  #position = h("span", { id: "position", class: "muted" });
  #range = h("input", {
    type: "range",
    max: STEPS,
    "aria-label": "Position in the log",
    oninput: () => this.#drag(),
    onchange: () => this.#drop(),
  });
  /** @type {HTMLSelectElement} */
  #zoom = h(
    "select",
    { "aria-label": "Stretch of time shown", onchange: () => filter({ span: this.#zoom.value }) },
    h("option", { value: "" }, "Auto zoom"),
    Object.keys(SPANS).map((span) => h("option", { value: span }, span === "all" ? "Whole log" : span)),
  );
  #markRow = h("div", "marks");
  #axis = h("div", "axis");
  #key = h("div", "key");

  element = h(
    "section",
    { class: "time", "aria-label": "Time" },
    h(
      "div",
      "row",
      this.#live,
      h("span", "joined", this.#back, this.field, this.#forth),
      this.#position,
      this.#key,
      this.#zoom,
    ),
    h("div", "track", this.#markRow, this.#range, this.#axis),
  );

  /** @param {View} view */
  show(view) {
    const [{ moment, head, time }, span] = [view, param("span") ?? ""];
    // A zoomed track holds still under the thumb, and moves on when the thumb reaches an end.
    const holds = span === this.#span && (this.#isDragging || (this.#stretch.start < time && time < this.#stretch.end));
    if (!holds || !span) this.#stretch = view.around(SPANS[span] ?? Infinity);
    if (document.activeElement !== this.field || (time !== this.#view?.time && !view.isLive))
      this.field.value = dateTime(time);
    if (!this.#isDragging && this.#timeOfThumb() !== time)
      this.#range.valueAsNumber = STEPS * share(time, this.#stretch);
    [this.#view, this.#span, this.#zoom.value] = [view, span, span];
    this.#range.setAttribute("aria-valuetext", dateTime(time));
    this.#live.setAttribute("aria-pressed", String(view.isLive));
    this.#back.disabled = moment.cycle === 0;
    this.#forth.disabled = moment.cycle === head.cycle;
    fill(this.#position, `UTC · cycle ${number(moment.cycle)} · record ${number(moment.seq)} of ${number(head.seq)}`);
    fill(this.#axis, ticks(this.#stretch, 10));
    this.#drawMarks();
  }

  async loadMarks() {
    if (!this.#view) return;
    const bounds = this.#view.bounds(this.#stretch);
    const asked = { from: bounds.from ?? "", to: String(bounds.to), span: this.#span, time: Date.now() };
    const isSame = asked.from === this.#asked.from && asked.to === this.#asked.to;
    const isRecent = this.#view.head.seq > SHORT_LOG && asked.time - this.#asked.time < MARKS_REST_MS;
    const onlyGrew = asked.span === this.#asked.span && (this.#view.isLive || asked.from === this.#asked.from);
    if (isSame || (isRecent && onlyGrew)) return;
    this.#asked = asked;
    try {
      /** @type {Api.Marks} */
      const { items } = await get("/v1/marks", { ...bounds, limit: MARKS });
      if (this.#asked === asked) this.#marks = items;
      fill(
        this.#key,
        legend(["QuotaChange", "NodeFailure", "Preemption"].map((mark) => [`mark ${mark}`, words(mark)])),
      );
      this.#drawMarks();
    } catch (error) {
      this.#asked = { ...asked, to: "", time: 0 };
      fill(this.#key, h("span", { class: "muted", title: String(error) }, "The marks could not be read"));
    }
  }

  /** @param {1 | -1} direction */
  async step(direction) {
    if (!this.#view) return;
    const { moment, head, firstSeq } = this.#view;
    if (direction > 0) return moment.cycle < head.cycle && moveTo(`cycle:${moment.cycle + 1}`);
    const locate = (/** @type {number} */ cycle) => get("/v1/head", { at: `cycle:${cycle}` }).catch(() => undefined);
    const cycle = (await locate(moment.cycle))?.seq < moment.seq ? moment.cycle : moment.cycle - 1;
    moveTo(cycle > 0 && (await locate(cycle)) ? `cycle:${cycle}` : firstSeq);
  }

  #drawMarks() {
    const { start, end } = this.#stretch;
    const button = (/** @type {Api.Mark} */ { mark, seq, time, message, count }) => {
      const label = `${clock(time)} ${message}${count > 1 ? `, and ${number(count - 1)} more` : ""}`;
      const at = share(Date.parse(time), this.#stretch);
      // A crowd of marks would be a crowd of tab stops. The overview lists them as links.
      return h("button", { class: `mark ${mark}`, "--at": at, title: label, tabindex: -1, onclick: () => moveTo(seq) });
    };
    update(
      this.#markRow,
      this.#marks.filter(({ time }) => start <= Date.parse(time) && Date.parse(time) <= end).map(button),
    );
  }

  #timeOfThumb() {
    const { start, end } = this.#stretch;
    const time = start + ((end - start) * this.#range.valueAsNumber) / STEPS;
    return Math.min(end, end - start > STEPS * SECOND ? Math.ceil(time / SECOND) * SECOND : Math.round(time));
  }

  /** One drag makes one entry in the browser's history. */
  #drag() {
    if (!this.#isDragging) history.pushState(null, "", location.href);
    this.#isDragging = true;
    this.field.value = dateTime(this.#timeOfThumb());
    clearTimeout(this.#dragTimer);
    this.#dragTimer = setTimeout(() => moveTo(rfc3339(this.#timeOfThumb()), "replaceState"), DRAG_REST_MS);
  }

  #drop() {
    this.#isDragging = false;
  }

  async #enter() {
    const text = this.field.value.trim();
    if (!text) return moveTo(undefined);
    const at = position(text, this.#view?.time ?? Date.now());
    try {
      const { seq } = await get("/v1/head", { at });
      // `ago:` would mean another moment to whoever opens the link later.
      moveTo(at.startsWith("ago:") ? seq : at);
    } catch (error) {
      this.field.setCustomValidity(error instanceof Error ? error.message : String(error));
      this.field.reportValidity();
    }
  }
}

/** Completes a time that lacks its day, its seconds or its zone. @param {string} text @param {number} shown */
function position(text, shown) {
  const time = /^(?:(\d{4}-\d\d-\d\d)[ T]+)?(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)? *(?:Z|UTC|([+-]\d\d:\d\d))?$/i.exec(text);
  if (!time) return /^\d{4}-\d\d-\d\d$/.test(text) ? `${text}T00:00:00Z` : text;
  const [, day = rfc3339(shown).slice(0, 10), hours, minutes, seconds = ":00", zone = "Z"] = time;
  return `${day}T${hours.padStart(2, "0")}:${minutes}${seconds}${zone}`;
}

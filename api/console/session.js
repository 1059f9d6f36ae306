// The moment being looked at, and the stretch of time around it.

import { get, queryString } from "./api.js";
import { DAY, HOUR, MINUTE, rfc3339 } from "./format.js";
import { param } from "./place.js";

/** @import { Query } from "./api.js" */
/** @typedef {{start: number, end: number}} Stretch */

/** @type {Record<string, number>} */
export const SPANS = { "10m": 10 * MINUTE, "1h": HOUR, "6h": 6 * HOUR, "24h": DAY, "7d": 7 * DAY, all: Infinity };
/** Charts show a log of at most this many records whole, unless a span is chosen. */
const SHORT_LOG = 5000;
/** A zoomed track moves on once the moment is within this part of an end. */
const TRACK_EDGE = 0.03;

/** @type {{seq: number, answers: Map<string, Promise<any>>}} */
let kept = { seq: -1, answers: new Map() };
/** @type {string[]} */
let knownResources = [];

export class View {
  #opened = performance.now();

  /** Resolves the URL's position. @param {View} [last] @param {boolean} [isDragged] */
  static async open(last, isDragged) {
    const at = param("at");
    return new View(await get("/v1/viewpoint", { at }), at, last, isDragged);
  }

  /** @param {Api.Viewpoint} viewpoint @param {string} [asked] @param {View} [last] @param {boolean} [isDragged] */
  constructor({ at, time, isCycle, first, head, present, isBundle }, asked, last, isDragged) {
    this.moment = at;
    this.isCycle = isCycle;
    this.first = first;
    this.head = head;
    this.isBundle = isBundle;
    this.isLive = asked === undefined;
    /** For the `at` of a read. */
    this.at = this.isLive ? undefined : at.seq;
    this.time = Date.parse(time);
    this.present = Date.parse(present);
    this.log = { start: Date.parse(first.time ?? present), end: Date.parse(head.time ?? present) };
    this.span = param("span") ?? "";
    /** What charts show. */
    this.stretch = this.#around(SPANS[this.span] ?? (head.seq - first.seq > SHORT_LOG ? HOUR : Infinity));
    /** What the slider spans. @type {Stretch} */
    this.track = (last && this.#heldTrack(last, isDragged)) ?? this.#around(SPANS[this.span] ?? Infinity);
  }

  /** The moment's time, which goes on between records while a growing log is followed. */
  now() {
    const goesOn = this.isLive && !this.isBundle && this.present > this.log.end;
    return this.time + (goesOn ? Math.round(performance.now() - this.#opened) : 0);
  }

  /** The `from` and `to` of a read. @param {Stretch} [stretch] */
  bounds({ start, end } = this.stretch) {
    return {
      from: start > this.log.start ? rfc3339(start) : undefined,
      to: end < this.log.end ? rfc3339(end) : this.head.seq,
    };
  }

  /** Reads the state at the moment. @param {string} path @param {Query} [query] */
  state(path, query) {
    return this.read(path, { ...query, at: this.at });
  }

  /** Panels that ask the same thing share the answer, until the moment moves. @param {string} path @param {Query} [query] */
  read(path, query = {}) {
    if (kept.seq !== this.moment.seq) kept = { seq: this.moment.seq, answers: new Map() };
    const [key, { answers }] = [path + queryString(query), kept];
    const answer = answers.get(key) ?? get(path, query);
    answers.set(key, answer);
    answer.catch(() => answers.delete(key));
    return answer;
  }

  /** A zoomed track holds still under the thumb. @param {View} last @param {boolean} [isDragged] @returns {Stretch | undefined} */
  #heldTrack({ span, track: { start, end } }, isDragged) {
    const edge = (end - start) * TRACK_EDGE;
    const isWithin = isDragged || (start + edge < this.time && this.time < end - edge);
    return span === this.span && SPANS[span] < Infinity && !this.isLive && isWithin ? { start, end } : undefined;
  }

  /** As much of the log as `span` allows, with the moment as near its middle as can be. @param {number} span */
  #around(span) {
    const end = Math.min(this.log.end, Math.max(this.time + span / 2, this.log.start + span));
    return { start: Math.max(this.log.start, end - span), end };
  }
}

/** GPUs first, then other extended resources, then cpu. @param {string[]} names */
export function byScarcity(names) {
  const rank = (/** @type {string} */ name) =>
    [/\/(gpu|tpu)$/, /\//, /^cpu$/, /^/].findIndex((kind) => kind.test(name));
  return [...new Set(names)].sort((a, b) => rank(a) - rank(b) || a.localeCompare(b));
}

/**
 * The resources of these quotas and of all that were shown before. The first stays the first, so that no search or
 * move in time changes what a page counts.
 * @param {Api.QuotaView[]} holders
 */
export function resourcesOf(holders) {
  const names = holders.flatMap((holder) => holder.resources.map(({ resource }) => resource));
  return (knownResources = [...new Set([...knownResources, ...byScarcity(names)])]);
}

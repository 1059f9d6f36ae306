// The moment being looked at, and the stretch of time around it.

import { get, queryString } from "./api.js";
import { DAY, HOUR, MINUTE, rfc3339 } from "./format.js";
import { param } from "./place.js";

/** @import { Query } from "./api.js" */
/** @typedef {{start: number, end: number}} Stretch */

/** @type {Record<string, number>} */
export const SPANS = { "10m": 10 * MINUTE, "1h": HOUR, "6h": 6 * HOUR, "24h": DAY, "7d": 7 * DAY, all: Infinity };
/** Charts show a log of at most this many records whole, unless a span is chosen. */
export const SHORT_LOG = 5000;

/** @type {Promise<Api.Page_RecordView> | undefined} */
let opening;
/** @type {Promise<Api.OccupancyView> | undefined} */
let occupancy;
/** @type {{seq: number, answers: Map<string, Promise<any>>}} */
let kept = { seq: -1, answers: new Map() };

export class View {
  /** Resolves the URL's position. */
  static async open() {
    const at = param("at");
    opening ??= get("/v1/log", { limit: 1 });
    try {
      const [first, head, moment] = await Promise.all([opening, get("/v1/head"), at && get("/v1/head", { at })]);
      return new View(first.items[0], head, moment || head, at);
    } catch (error) {
      opening = undefined;
      throw error;
    }
  }

  /** @param {Api.RecordView | undefined} first @param {Api.HeadView} head @param {Api.HeadView} moment @param {string} [asked] */
  constructor(first, head, moment, asked) {
    const end = head.time ? Date.parse(head.time) : Date.now();
    this.log = { start: first ? Date.parse(first.time) : end, end };
    this.firstSeq = first?.seq ?? 0;
    this.head = head;
    this.moment = moment;
    this.isLive = asked === undefined;
    /** For the `at` of a read. */
    this.at = this.isLive ? undefined : moment.seq;
    // A time that was asked for usually lies between two records.
    const askedTime = /^\d{4}-/.test(asked ?? "") && Date.parse(asked ?? "");
    this.time = askedTime || Date.parse(moment.time ?? "") || this.log.start;
    this.stretch = this.around(SPANS[param("span") ?? ""] ?? (head.seq > SHORT_LOG ? HOUR : Infinity));
  }

  /** As much of the log as `span` allows, with the moment as near its middle as can be. @param {number} span */
  around(span) {
    const end = Math.min(this.log.end, Math.max(this.time + span / 2, this.log.start + span));
    return { start: Math.max(this.log.start, end - span), end };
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
}

/**
 * The resources of these quotas: extended ones first, and then cpu. Among several extended ones, the server knows
 * which is the cluster's accelerator.
 * @param {Api.QuotaView[]} holders
 */
export async function resourcesOf(holders) {
  const names = [...new Set(holders.flatMap((holder) => holder.resources.map(({ resource }) => resource)))];
  const extended = names.filter((name) => name.includes("/"));
  const main = extended.length > 1 && (await (occupancy ??= get("/v1/occupancy")).catch(() => undefined))?.resource;
  const rank = (/** @type {string} */ name) =>
    extended.includes(name) ? (name === main ? 0 : 1) : name === "cpu" ? 2 : 3;
  return names.sort((a, b) => rank(a) - rank(b) || a.localeCompare(b));
}

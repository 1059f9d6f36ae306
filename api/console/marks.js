// The events and episodes that the slider marks. Pages list the same ones, so the two never disagree.

import { get } from "./api.js";
import { MINUTE } from "./format.js";

/** @import { Stretch, View } from "./session.js" */

const MARKS = 2000;
export const EPISODES = 10;
/** Finding episodes reads the whole log, so the console rests this long, or this many times as long as that took. */
const EPISODES_REST = { ms: MINUTE, times: 50 };

/** @type {Stretch & {seq?: number, items: Promise<Api.Mark[]>} | undefined} */
let kept;
/** @type {{seq: number, freshUntil: number, items: Promise<Api.Episode[]>} | undefined} */
let found;

/** Those on the slider's track, in order. A log that grows is read on from where the last read ended. @param {View} view */
export async function marks(view) {
  const [{ start, end }, { from, to }] = [view.track, view.bounds(view.track)];
  /** @type {(from?: string | number) => Promise<Api.Mark[]>} */
  const read = async (from) => (await get("/v1/marks", { from, to, limit: MARKS })).items;
  const seq = typeof to === "number" ? to : undefined;
  // Marks that were merged for a long stretch are too coarse for a short one.
  const last = kept && kept.start <= start && kept.end - kept.start <= 2 * (end - start) ? kept : undefined;
  if (last?.seq && seq && seq > last.seq) {
    kept = {
      start: last.start,
      end,
      seq,
      items: Promise.all([last.items, read(last.seq + 1)]).then((both) => both.flat()),
    };
  } else if (!last || last.end < end) {
    kept = { start, end, seq, items: read(from) };
  }
  const own = kept;
  const items = await own?.items.catch((error) => {
    if (kept === own) kept = undefined;
    throw error;
  });
  if (items && items.length > 4 * MARKS) kept = undefined;
  return (items ?? []).filter(({ time }) => start <= Date.parse(time) && Date.parse(time) <= end);
}

/** The worst of the log, without their causes. @param {View} view */
export function episodes({ head }) {
  if (!found || (found.seq !== head.seq && Date.now() > found.freshUntil)) {
    const began = Date.now();
    const items = get("/v1/postmortem", { causes: false, limit: EPISODES })
      .then(
        ({ episodes }) => episodes,
        () => [],
      )
      .finally(
        () => (own.freshUntil = Date.now() + Math.max(EPISODES_REST.ms, EPISODES_REST.times * (Date.now() - began))),
      );
    const own = (found = { seq: head.seq, freshUntil: Infinity, items });
  }
  return found.items;
}

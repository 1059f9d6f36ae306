// Time axes, and the chart of a queue's usage.

import { h, svg } from "./dom.js";
import { DAY, HOUR, MINUTE, SECOND, amount, dateTime, day, rfc3339 } from "./format.js";
import { moveTo } from "./place.js";

/** @import { Stretch, View } from "./session.js" */

const TICK_STEPS = [
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 90].map((count) => count * DAY),
];

/** How far along a stretch a time is, from 0 to 1. @param {number} time @param {Stretch} stretch */
export const share = (time, { start, end }) =>
  end > start ? Math.min(1, Math.max(0, (time - start) / (end - start))) : 1;

/** Labels at round times. @param {Stretch} stretch @param {number} most */
export function ticks(stretch, most) {
  const length = stretch.end - stretch.start;
  const step = TICK_STEPS.find((step) => length / step <= most) ?? Math.ceil(length / most / DAY) * DAY;
  const labels = [];
  for (let time = Math.ceil(stretch.start / step) * step; time <= stretch.end; time += step) {
    const text = time % DAY === 0 ? day(time) : dateTime(time).slice(11, step < MINUTE ? 19 : 16);
    labels.push(h("span", { "--at": share(time, stretch) }, text));
  }
  return labels;
}

/** Usage as an area under its quota's line. A click moves there. @param {View} view @param {Api.Moment[]} points @param {Api.ResourceSeries} series */
export function usageChart({ stretch, time }, points, { resource, perUnit, nominal, used }) {
  const times = points.map((point) => Date.parse(point.time ?? "") || stretch.start);
  const top = 1.08 * Math.max(1, ...nominal, ...used);
  const y = (/** @type {number} */ value) => (100 - (100 * value) / top).toFixed(1);
  const steps = (/** @type {number[]} */ values) =>
    `M0 ${y(values[0])}${values.map((value, at) => `H${(100 * share(times[at], stretch)).toFixed(2)}V${y(value)}`).join("")}H100`;
  const area = (/** @type {number[]} */ values) => `${steps(values)}V100H0Z`;
  const units = (/** @type {number} */ value) => amount(value / perUnit, resource);
  /** @type {(event: MouseEvent) => number} */
  const timeAt = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    return stretch.start + ((event.clientX - left) / width) * (stretch.end - stretch.start);
  };
  const reading = h("span", "reading");
  const plot = svg(
    "svg",
    {
      viewBox: "0 0 100 100",
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `Usage of ${resource} peaks at ${units(Math.max(...used))}`,
      onclick: (event) => moveTo(rfc3339(Math.round(timeAt(event) / SECOND) * SECOND)),
      onmousemove: (event) => {
        const at = Math.max(
          0,
          times.findLastIndex((time) => time <= timeAt(event)),
        );
        reading.textContent = `${dateTime(timeAt(event)).slice(11)} · ${units(used[at])} of ${units(nominal[at])}`;
      },
      onmouseleave: () => reading.replaceChildren(),
    },
    svg("path", { class: "borrowed", d: area(used) }),
    svg("path", { class: "used", d: area(used.map((value, at) => Math.min(value, nominal[at]))) }),
    svg("path", { class: "quota", d: steps(nominal) }),
    svg("path", { class: "now", d: `M${100 * share(time, stretch)} 0V100` }),
  );
  const scale = h("div", "scale", h("span", "", units(Math.max(...nominal, ...used))), h("span", "", "0"));
  return h("div", "chart", reading, scale, plot, h("div", "axis", ticks(stretch, 4)));
}

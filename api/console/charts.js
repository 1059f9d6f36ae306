// Time axes, and the charts that pages share.

import { Component, component, h } from "./dom.js";
import { DAY, HOUR, MINUTE, SECOND, amount, dateTime, day, rfc3339 } from "./format.js";
import { moveTo } from "./place.js";

/** @import { Stretch, View } from "./session.js" */

/** A tick's label needs so much of the window's width. */
const TICK_PX = 90;
const COLUMN_LABELS = 12;
const TICK_STEPS = [
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 90].map((count) => count * DAY),
];

/** How far along a stretch a time is, from 0 to 1. @param {number} time @param {Stretch} stretch */
export const share = (time, { start, end }) =>
  end > start ? Math.min(1, Math.max(0, (time - start) / (end - start))) : 1;

/** Labels at round times. @param {Stretch} stretch @param {number} wanted */
export function ticks(stretch, wanted) {
  const [length, most] = [stretch.end - stretch.start, Math.min(wanted, innerWidth / TICK_PX)];
  const step = TICK_STEPS.find((step) => length / step <= most) ?? Math.ceil(length / most / DAY) * DAY;
  const labels = [];
  for (let time = Math.ceil(stretch.start / step) * step; time <= stretch.end; time += step) {
    const text = time % DAY === 0 ? day(time) : dateTime(time).slice(11, step < MINUTE ? 19 : 16);
    labels.push(h("span", { "--at": share(time, stretch) }, text));
  }
  return labels;
}

/** Usage as an area under its quota's line. A click moves there. @param {View} view @param {Api.Moment[]} points @param {Api.ResourceSeries} series */
export const usageChart = (view, points, series) => component(UsageChart, { view, points, series });

/** @typedef {{view: View, points: Api.Moment[], series: Api.ResourceSeries}} UsageChartProps */
/** @typedef {{hovered?: number}} UsageChartState */

/** @extends {Component<UsageChartProps, UsageChartState>} */
class UsageChart extends Component {
  render() {
    const [{ stretch, time }, { resource, perUnit, nominal, used }] = [this.props.view, this.props.series];
    const times = this.props.points.map((point) => Date.parse(point.time ?? "") || stretch.start);
    const peak = Math.max(...nominal, ...used);
    const y = (/** @type {number} */ value) => (100 - (100 * value) / (peak || 1)).toFixed(1);
    const x = (/** @type {number} */ time) => (100 * share(time, stretch)).toFixed(2);
    const steps = (/** @type {number[]} */ values) =>
      `M0 ${y(values[0])}${values.map((value, at) => `H${x(times[at])}V${y(value)}`).join("")}H100`;
    const area = (/** @type {number[]} */ values) => `${steps(values)}V100H0Z`;
    const units = (/** @type {number} */ value) => amount(value / perUnit, resource);
    /** @type {(event: MouseEvent & {currentTarget: Element}) => number} */
    const timeAt = ({ clientX, currentTarget }) => {
      const { left, width } = currentTarget.getBoundingClientRect();
      return stretch.start + Math.min(1, Math.max(0, (clientX - left) / width)) * (stretch.end - stretch.start);
    };
    const { hovered } = this.state;
    // The reading names the sample's own time, which may be well before the pointer's.
    const sample =
      hovered === undefined
        ? -1
        : Math.max(
            0,
            times.findLastIndex((time) => time <= hovered),
          );
    const plot = h(
      "svg",
      {
        viewBox: "0 0 100 100",
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `Usage of ${resource} peaks at ${units(Math.max(...used))}`,
        onclick: (event) => moveTo(rfc3339(Math.round(timeAt(event)))),
        onmousemove: (event) => this.setState({ hovered: timeAt(event) }),
        onmouseleave: () => this.setState({ hovered: undefined }),
      },
      h("path", { class: "borrowed", d: area(used) }),
      h("path", { class: "used", d: area(used.map((value, at) => Math.min(value, nominal[at]))) }),
      h("path", { class: "quota", d: steps(nominal) }),
      h("path", { class: "now", d: `M${x(time)} 0V100` }),
      sample >= 0 && h("path", { class: "now sample", d: `M${x(times[sample])} 0V100` }),
    );
    const reading = sample >= 0 && `${units(used[sample])} of ${units(nominal[sample])} at ${dateTime(times[sample])}`;
    return h(
      "div",
      "chart",
      h("span", "reading", reading),
      scale(units(peak)),
      plot,
      h("div", "axis", ticks(stretch, 4)),
    );
  }
}

/** @param {string} top */
const scale = (top) => h("div", "scale", h("span", "", top), h("span", "", "0"));

/**
 * Stacked columns.
 * @param {{label: string, parts: {style: string, value: number, title: string}[]}[]} columns
 * @param {(value: number) => string} format
 */
export function columnChart(columns, format) {
  const peak = Math.max(0, ...columns.map(({ parts }) => parts.reduce((sum, { value }) => sum + value, 0)));
  const every = Math.ceil(columns.length / Math.min(COLUMN_LABELS, Math.floor(innerWidth / 40)));
  const column = (/** @type {typeof columns[0]} */ { label, parts }, /** @type {number} */ at) =>
    h(
      "div",
      "column",
      h(
        "div",
        "",
        parts.map(({ style, value, title }) =>
          h("i", { class: style, "--part": value / (peak || 1), title: `${title}: ${format(value)}` }),
        ),
      ),
      h("span", "", at % every === 0 && label),
    );
  return h("div", "chart tall", scale(format(peak)), h("div", "column-plot", columns.map(column)));
}

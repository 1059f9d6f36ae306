// What each team held, borrowed and lost.

import { download, queryString } from "../api.js";
import { columnChart } from "../charts.js";
import { chooser, field, paged, period } from "../controls.js";
import { Component, component, h } from "../dom.js";
import { SECOND, dateTime, day, duration, isInBytes, number } from "../format.js";
import { failure, rerun } from "../panels.js";
import { param, params } from "../place.js";
import { byScarcity } from "../session.js";
import { card, empty, heading, legend, meter, table } from "../widgets.js";

/** @import { Query } from "../api.js" */
/** @import { View } from "../session.js" */

const ROWS = 100;
/** So many keys have a colour of their own in a series. */
const COLOURS = 6;
/** @type {Record<string, string>} */
const KEYS = {
  clusterqueue: "ClusterQueue",
  queue: "LocalQueue",
  namespace: "Namespace",
  flavor: "Flavor",
  sender: "Sender",
  label: "Label",
};

/** @param {View} view */
export function accountingPage(view) {
  const by = param("by") ?? "clusterqueue";
  const query = {
    ...params(["from", "to", "every", "price"]),
    by: by === "label" ? `label:${param("label")}` : by,
  };
  const tools = [
    chooser("by", "Sum by", Object.keys(KEYS), by, { title: (key) => `By ${KEYS[key] ?? key}` }),
    by === "label" && field("label", "The label's key"),
    chooser("every", "Period of each row", ["", "day", "week", "month"], undefined, {
      title: (unit) => (unit ? `Each ${unit}` : "In total"),
    }),
    period(view),
    field("price", "Prices: cpu=0.04"),
  ];
  const body =
    by === "label" && !param("label")
      ? h("div", "card", empty("Give the key of a label."))
      : rerun({ path: "/v1/accounting", query }, (answer) => report(answer, query, KEYS[by] ?? by));
  return [heading("Accounting", tools), body];
}

/** @param {Api.Accounting} accounting @param {Query} query @param {string} keyName */
function report({ from, to, rows, notes = [] }, query, keyName) {
  const resources = byScarcity(rows.flatMap((row) => Object.keys(row.resourceHours)));
  const resource = param("resource") ?? resources[0] ?? "cpu";
  const hours = (/** @type {Record<string, number>} */ sums) =>
    (sums[resource] ?? 0) / (isInBytes(resource) ? 2 ** 30 : 1);
  const most = rows.reduce((most, row) => Math.max(most, hours(row.resourceHours)), 0);
  const [isSeries, isPriced] = [Boolean(query.every), rows.some(({ cost }) => typeof cost === "number")];
  const cells = (/** @type {Api.AccountingRow} */ row) => {
    const [held, borrowed, lost] = [row.resourceHours, row.borrowedResourceHours, row.lostResourceHours].map(hours);
    return [
      ...(row.from ? [h("span", "name", dateTime(row.from).slice(0, 10))] : []),
      h("span", { class: "clipped", title: row.key }, row.key),
      h("div", "pair", meter(most, { used: held - borrowed, borrowed }), meter(most, { Evicting: lost })),
      ...[held, borrowed, lost, row.admissions, row.evictions].map(number),
      ...[row.waitSeconds.p50, row.waitSeconds.p95, row.waitSeconds.max].map((seconds) => duration(seconds * SECOND)),
      ...(isPriced
        ? [(row.cost ?? 0).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 })]
        : []),
    ];
  };
  const figures = [
    "#Held",
    "#Borrowed",
    "#Lost",
    "#Admissions",
    "#Evictions",
    "#Median wait",
    "#p95 wait",
    "#Longest wait",
  ];
  const columns = [...(isSeries ? ["From"] : []), keyName, "", ...figures, ...(isPriced ? ["#Cost"] : [])];
  const ordered = isSeries ? rows : rows.toSorted((a, b) => hours(b.resourceHours) - hours(a.resourceHours));
  const unit = `${isInBytes(resource) ? "GiB-hours" : "Hours"} of ${resource}`;
  const tools = [
    legend([
      ["used", "Within quota"],
      ["borrowed", "Borrowed"],
      ["Evicting", "Lost to evictions"],
    ]),
    chooser("resource", "Resource", resources, resource),
    // The file must hold what the page shows, although the log has grown since.
    component(Download, {
      target: `/v1/accounting${queryString({ ...query, to: query.to ?? to })}`,
      name: `usage-${from.slice(0, 10)}-${to.slice(0, 10)}.csv`,
    }),
  ];
  const body = rows.length
    ? paged(ordered, ROWS, (rows) => table(columns, rows.map(cells)))
    : empty("Nothing held quota in this period.");
  return [
    isSeries && rows.length > 0 && series(rows, (row) => hours(row.resourceHours), `${unit}, each ${query.every}`),
    card(`${unit}, from ${dateTime(from)} to ${dateTime(to)}`, body, tools),
    notes.map((note) => h("p", "muted", note)),
  ];
}

/** @param {Api.AccountingRow[]} rows @param {(row: Api.AccountingRow) => number} held @param {string} title */
function series(rows, held, title) {
  const sum = (/** @type {Api.AccountingRow[]} */ rows) => rows.reduce((sum, row) => sum + held(row), 0);
  const totals = [...Map.groupBy(rows, ({ key }) => key)].map(([key, own]) => ({ key, total: sum(own) }));
  const largest = totals
    .sort((a, b) => b.total - a.total)
    .slice(0, COLOURS)
    .map(({ key }) => key);
  const names = [...largest, ...(totals.length > COLOURS ? ["All others"] : [])];
  const place = (/** @type {Api.AccountingRow} */ { key }) => (largest.includes(key) ? largest.indexOf(key) : COLOURS);
  const columns = [...Map.groupBy(rows, ({ from }) => from ?? "")].map(([from, rows]) => ({
    label: day(from),
    parts: names.map((name, at) => ({
      style: `series-${at}`,
      value: sum(rows.filter((row) => place(row) === at)),
      title: `${dateTime(from).slice(0, 10)}, ${name}`,
    })),
  }));
  return card(title, columnChart(columns, number), legend(names.map((name, at) => [`series-${at}`, name])));
}

/** @typedef {{target: string, name: string}} DownloadProps */
/** @typedef {{error?: unknown}} DownloadState */

/** @extends {Component<DownloadProps, DownloadState>} */
class Download extends Component {
  save = () =>
    download(this.props.target, "text/csv", this.props.name).then(
      () => this.setState({ error: undefined }),
      (error) => this.setState({ error }),
    );

  render() {
    return this.state.error
      ? failure(this.state.error, this.save)
      : h("button", { id: "csv", onclick: this.save }, "Download CSV");
  }
}

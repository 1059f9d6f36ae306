// Filters and pagers. Each keeps its value in the URL.

import { get } from "./api.js";
import { Component, component, h } from "./dom.js";
import { number, position } from "./format.js";
import { filter, here, param } from "./place.js";

/** @import { Child } from "./dom.js" */
/** @import { View } from "./session.js" */

const TYPING_REST_MS = 200;

/** @type {Record<string, number>} */
const timers = {};

/** Shows the URL's value, unless someone is typing. @param {string} name */
const following = (name) => (/** @type {HTMLInputElement | null} */ box) => {
  if (box && box !== document.activeElement) box.value = param(name) ?? "";
};

/** @param {string} name @param {string} label */
const boxFor = (name, label) => ({
  name,
  placeholder: label,
  "aria-label": label,
  autocomplete: "off",
  ref: following(name),
});

/** @param {string} name @param {string} label */
export function searchBox(name, label) {
  const oninput = (/** @type {{target: HTMLInputElement}} */ { target }) => {
    const text = target.value.trim();
    clearTimeout(timers[name]);
    timers[name] = setTimeout(() => target.isConnected && filter({ [name]: text }), TYPING_REST_MS);
  };
  return h("input", { ...boxFor(name, label), type: "search", oninput });
}

/** A value that counts once it is complete. @param {string} name @param {string} label @param {(text: string) => string | Promise<string>} [complete] */
export function field(name, label, complete = (text) => text) {
  const onchange = async (/** @type {{target: HTMLInputElement}} */ { target }) =>
    filter({ [name]: await complete(target.value.trim()) });
  return h("input", { ...boxFor(name, label), onchange });
}

/** The fields `from` and `to`. @param {View} view */
export function period(view) {
  // `ago:` would mean another moment to whoever opens the link later.
  const complete = (/** @type {string} */ text) =>
    text.startsWith("ago:")
      ? get("/v1/viewpoint", { at: text }).then(
          ({ time }) => time,
          () => text,
        )
      : position(text, view.time);
  return [field("from", "From the log's start", complete), field("to", "To its end", complete)];
}

/** The boxes that find workloads, and the filters that links add. */
export function workloadFilters() {
  const chip = (/** @type {string} */ name, /** @type {string} */ label) =>
    param(name) &&
    h(
      "a",
      { class: "button", href: here({ [name]: undefined, cursor: undefined }), title: "Remove this filter" },
      `${label} ${param(name)} ×`,
    );
  return [
    chip("clusterQueue", "ClusterQueue"),
    chip("reason", "Waits for"),
    searchBox("search", "Find a workload"),
    searchBox("namespace", "Namespace"),
    searchBox("queue", "Queue"),
  ];
}

/** What those filters ask of the API. */
export const workloadQuery = () => ({
  search: param("search"),
  clusterQueue: param("clusterQueue"),
  cursor: param("cursor"),
  namespaceSearch: param("namespace"),
  queueSearch: param("queue"),
});

/**
 * A filter with fixed choices. It is hidden if there is nothing to choose.
 * @param {string} name @param {string} label @param {string[]} values @param {string} [chosen]
 * @param {{title?: (value: string) => string, resets?: string}} [options]
 */
export function chooser(
  name,
  label,
  values,
  chosen = param(name) ?? values[0],
  { title = (value) => value, resets } = {},
) {
  const all = [...new Set([...values, chosen])];
  const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) =>
    filter({ ...(resets && { [resets]: undefined }), [name]: target.value });
  const options = all.map((value) => h("option", { value }, title(value)));
  return all.length > 1 && h("select", { name, "aria-label": label, value: chosen, onchange }, options);
}

/** Chooses one of the names that the server finds. @param {string} name @param {string} label @param {(search: string) => Promise<string[]>} find */
export const picker = (name, label, find) => component(Picker, { name, label, find });

/** @typedef {{name: string, label: string, find: (search: string) => Promise<string[]>}} PickerProps */
/** @typedef {{names?: string[]}} PickerState */

/** @extends {Component<PickerProps, PickerState>} */
class Picker extends Component {
  /** @param {{target: HTMLInputElement, type: string}} event */
  suggest = async ({ target, type }) => {
    const search = target.value.trim();
    const names = await this.props.find(search).catch(() => undefined);
    if (!names || search !== target.value.trim()) return;
    this.setState({ names });
    target.setCustomValidity(search && !names.length ? "Nothing has that name at this moment." : "");
    const chosen = names.find((name) => name === search) ?? (type === "change" && names.length === 1 && names[0]);
    if (type !== "focus" && (chosen || !search)) filter({ [this.props.name]: search && chosen });
    else if (type === "change") target.reportValidity();
  };

  render() {
    const [{ name, label }, { suggest }] = [this.props, this];
    return [
      h("input", {
        ...boxFor(name, label),
        type: "search",
        list: `${name}-names`,
        onfocus: suggest,
        oninput: suggest,
        onchange: suggest,
      }),
      h(
        "datalist",
        { id: `${name}-names` },
        this.state.names?.map((value) => h("option", { value })),
      ),
    ];
  }
}

/** @param {string | null | undefined} next @param {string} [summary] @param {string} [name] the cursor's parameter */
export function pager(next, summary, name = "cursor") {
  const link = (/** @type {string | undefined} */ cursor, /** @type {string} */ label) =>
    h("a", { class: "button", href: here({ [name]: cursor }) }, label);
  if (!next && !param(name)) return undefined;
  return h(
    "div",
    "pager row",
    h("span", "muted", summary),
    param(name) && link(undefined, "First page"),
    next && link(next, "Next page"),
  );
}

/** Pages a list that is here whole. @template T @param {T[]} items @param {number} size @param {(page: T[]) => Child} draw */
export function paged(items, size, draw) {
  const first = Number(param("skip")) < items.length ? Math.max(0, Number(param("skip"))) : 0;
  const end = Math.min(items.length, first + size);
  const summary = `${number(first + 1)} to ${number(end)} of ${number(items.length)}`;
  return [draw(items.slice(first, end)), pager(end < items.length ? String(end) : undefined, summary, "skip")];
}

// Describes elements for Preact, which changes only what differs, so that clicks, selections and scrolling survive a
// redraw. A string child always becomes a text node, so no data can turn into markup.

import { h as create } from "./vendor/preact.mjs";

export { Component, h as component, render } from "./vendor/preact.mjs";

/** @typedef {import("./vendor/preact.mjs").ComponentChildren} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((value: any) => unknown)>} Attributes */

/**
 * `attributes` is a class list, or a map in which `onclick` is a listener and `--name` a CSS property.
 * @param {string} tag @param {string | Attributes} [attributes] @param {Child[]} children
 */
export function h(tag, attributes = "", ...children) {
  if (typeof attributes === "string") return create(tag, { class: attributes || undefined }, ...children);
  const entries = Object.entries(attributes);
  const style = Object.fromEntries(entries.filter(([name]) => name.startsWith("--")));
  return create(tag, { ...Object.fromEntries(entries.filter(([name]) => !(name in style))), style }, ...children);
}

// The REST API, as the console uses it. The token lasts as long as the tab.

/** @typedef {Record<string, string | number | boolean | undefined>} Query */

const TOKEN = "usher-token";

export class Problem extends Error {
  /** @param {number} status @param {{detail?: string, hint?: string}} problem */
  constructor(status, { detail, hint }) {
    super(detail);
    this.status = status;
    this.hint = hint;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/** @param {string} path @param {Query} [query] @param {RequestInit} [options] @returns {Promise<any>} */
export async function get(path, query = {}, options = {}) {
  return (await send(path + queryString(query), options)).json().catch(unanswered);
}

/** Saves an answer as a file. A plain link could not send the token. @param {string} target @param {string} type @param {string} name */
export async function download(target, type, name) {
  const href = URL.createObjectURL(await (await send(target, { headers: { Accept: type } })).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href));
}

/** Leaves out what is absent or empty. @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text.replace(/%3A|%2F|%2C/g, decodeURIComponent)}`;
}

/** @returns {never} */
function unanswered() {
  throw new Problem(0, { detail: "the server does not answer", hint: "check that usher is running" });
}

/** @param {string} target @param {RequestInit} options */
async function send(target, options) {
  const headers = new Headers(options.headers);
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN)}`);
  const response = await fetch(target, { ...options, headers, cache: "no-store" }).catch(unanswered);
  if (response.ok) return response;
  const fromProxy = () => ({ detail: `the server answered ${response.status} ${response.statusText}` });
  throw new Problem(response.status, await response.json().catch(fromProxy));
}

// The REST API, as the console uses it. The token lasts as long as the tab.

/** @typedef {Record<string, string | number | boolean | undefined>} Query */

const TOKEN = "usher-token";
const RETRY_MS = 2000;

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

/** @param {string} path @param {Query} [query] @returns {Promise<any>} */
export async function get(path, query = {}) {
  return (await send(path + queryString(query))).json();
}

/** @param {string} path @param {object} body @returns {Promise<any>} */
export async function post(path, body) {
  return (await send(path, { method: "POST", body: JSON.stringify(body) })).json();
}

/** Leaves out what is absent or empty. @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text.replace(/%3A|%2F|%2C/g, decodeURIComponent)}`;
}

/**
 * Calls `onChange` when the log may have grown and when the stream breaks, until `signal` aborts.
 * EventSource cannot send a token, hence `fetch`.
 * @param {AbortSignal} signal @param {() => void} onChange
 */
export async function watch(signal, onChange) {
  while (!signal.aborted) {
    try {
      const reader = (await send("/v1/watch", { signal })).body?.getReader();
      while (reader && !(await reader.read()).done) onChange();
    } catch {
      // The read that `onChange` makes meets the same fault, and shows it.
    }
    if (!signal.aborted) onChange();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/** @param {string} target @param {RequestInit} [options] */
async function send(target, options) {
  const headers = new Headers();
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN)}`);
  const response = await fetch(target, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new Problem(0, { detail: "the server does not answer", hint: "check that usher is running" });
  });
  if (response.ok) return response;
  const fromProxy = () => ({ detail: `the server answered ${response.status} ${response.statusText}` });
  throw new Problem(response.status, await response.json().catch(fromProxy));
}

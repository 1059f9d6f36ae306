// The parts of a page that wait for the server.

import { Problem, get } from "./api.js";
import { Component, component, h } from "./dom.js";
import { SECOND, duration, percent, sentence } from "./format.js";

/** @import { Query } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { View } from "./session.js" */

const PROGRESS_REST_MS = 400;

let loading = 0;
/** Panels wait for it, so that no row moves between the press and the release of a click. */
let released = Promise.resolve();

addEventListener("pointerdown", ({ target, button }) => {
  if (button !== 0 || !(target instanceof Element && target.closest(".panel") && !target.closest("select"))) return;
  released = new Promise((resolve) => {
    const ended = new AbortController();
    ended.signal.onabort = () => setTimeout(resolve);
    for (const type of ["pointerup", "pointercancel", "blur"])
      addEventListener(type, () => ended.abort(), { signal: ended.signal });
  });
});

export const isLoading = () => loading > 0;

/** A region with loading and error states of its own. @param {View} view @param {(view: View) => Promise<Child>} draw */
export const panel = (view, draw) => component(Panel, { view, draw, isQuiet: false });

/** A part that shows nothing while it loads or if it fails, as a panel beside it does that. @type {typeof panel} */
export const part = (view, draw) => component(Panel, { view, draw, isQuiet: true });

/**
 * A costly question. It shows its progress, is asked again only if it changes, and stops if the reader leaves.
 * @param {Question} question @param {(answer: any, again: () => void) => Child} draw @param {Child} [meanwhile]
 */
export const rerun = (question, draw, meanwhile) =>
  component(Rerun, { key: JSON.stringify(question), question, draw, meanwhile });

/** How long before the moment a time was. It counts on while the log is followed. @param {View} view @param {string} since */
export const age = (view, since) => component(Age, { view, since });

/** @param {unknown} error @param {() => unknown} retry */
export function failure(error, retry) {
  if (!(error instanceof Problem)) console.error(error);
  const { status, hint } = error instanceof Problem ? error : { status: 0, hint: undefined };
  return h(
    "div",
    { class: "failure", role: "alert" },
    h("strong", "", sentence(error instanceof Error ? error.message : String(error))),
    hint && h("p", "muted", sentence(hint)),
    (status === 0 || status >= 429) && h("button", { type: "button", onclick: retry }, "Try again"),
  );
}

/** @typedef {{view: View, draw: (view: View) => Promise<Child>, isQuiet: boolean}} PanelProps */
/** @typedef {{drawn?: View, content?: Child}} PanelState */

/** @extends {Component<PanelProps, PanelState>} */
class Panel extends Component {
  componentDidMount() {
    this.load();
  }

  /** @param {{view: View}} last */
  componentDidUpdate(last) {
    if (last.view !== this.props.view) this.load();
  }

  async load() {
    const { view, draw, isQuiet } = this.props;
    loading++;
    const content = await draw(view).catch((error) => !isQuiet && failure(error, () => this.load()));
    await released;
    loading--;
    if (view === this.props.view) this.setState({ drawn: view, content });
  }

  render() {
    const { drawn, content } = this.state;
    const shown = drawn ? content : !this.props.isQuiet && h("p", "loading", "Loading…");
    return h(
      "div",
      { class: this.props.isQuiet ? "contents" : "panel", "aria-busy": drawn !== this.props.view },
      shown,
    );
  }
}

/** @typedef {{path: string, query?: Query, body?: object}} Question */

/** @typedef {{question: Question, draw: (answer: any, again: () => void) => Child, meanwhile: Child}} RerunProps */
/** @typedef {{answer?: unknown, error?: unknown, progress?: Api.Progress}} RerunState */

/** @extends {Component<RerunProps, RerunState>} */
class Rerun extends Component {
  #left = new AbortController();
  #leave = () => this.#left.abort();

  componentDidMount() {
    // A browser keeps a page that has been left, and its requests with it.
    addEventListener("pagehide", this.#leave);
    this.ask();
  }

  componentWillUnmount() {
    removeEventListener("pagehide", this.#leave);
    this.#leave();
  }

  ask = async () => {
    this.#left = new AbortController();
    const [{ path, query, body }, { signal }, name] = [
      this.props.question,
      this.#left,
      Math.random().toString(36).slice(2),
    ];
    this.setState({ answer: undefined, error: undefined, progress: undefined });
    const follow = () =>
      get(`/v1/progress/${name}`, {}, { signal }).then(
        (progress) => this.setState({ progress }),
        () => {},
      );
    const timer = setInterval(follow, PROGRESS_REST_MS);
    const options = {
      signal,
      headers: { "Usher-Progress": name },
      ...(body && { method: "POST", body: JSON.stringify(body) }),
    };
    this.setState(
      await get(path, query, options).then(
        (answer) => ({ answer }),
        (error) => ({ error }),
      ),
    );
    clearInterval(timer);
  };

  render() {
    const { answer, error, progress } = this.state;
    if (error) return failure(error, this.ask);
    if (answer) return this.props.draw(answer, this.ask);
    const isCounted = progress && progress.total > 0;
    const bar = isCounted
      ? h("progress", { key: "counted", max: progress.total, value: progress.done })
      : h("progress");
    const step = isCounted ? `${sentence(progress.step)}: ${percent(progress.done, progress.total)}` : "Working…";
    return [
      h("div", { class: "card pad row progress", role: "status", "aria-busy": true }, bar, step),
      this.props.meanwhile,
    ];
  }
}

/** @typedef {{view: View, since: string}} AgeProps */

/** @extends {Component<AgeProps>} */
class Age extends Component {
  #timer = 0;

  componentDidMount() {
    this.#timer = setInterval(() => this.forceUpdate(), SECOND);
  }

  componentWillUnmount() {
    clearInterval(this.#timer);
  }

  render() {
    return h("span", "name age", duration(Math.max(0, this.props.view.now() - Date.parse(this.props.since))));
  }
}

// The form of a what-if. The URL holds the question, with both of its ends pinned, so that a link gives the same answer.

import { get } from "../api.js";
import { Component, component, h } from "../dom.js";
import { dateTime, magnitude, position } from "../format.js";
import { marks } from "../marks.js";
import { failure, panel, part, rerun } from "../panels.js";
import { filter, go, here, param, params } from "../place.js";
import { byScarcity } from "../session.js";
import { card, empty } from "../widgets.js";
import { report, sweepReport } from "./outcomes.js";

/** @import { Attributes } from "../dom.js" */
/** @import { View } from "../session.js" */
/** @typedef {Record<string, string | undefined>} Fields */

const SUGGESTIONS = 8;
const NAMES_SUGGESTED = 200;
const CHANGES = ["drop", "nominal", "nodes", "policy"];
const FIELDS = [...CHANGES, "queue", "flavor", "resource", "like", "for", "goal", "from", "to"];

/** Numbers, and ranges such as `448-461`. @param {string} [text] @returns {string[]} */
const records = (text = "") => text.match(/\d+(?:-\d+)?/g) ?? [];
/** @param {string} [text] */
const isRange = (text = "") => /\.\.|,/.test(text);
const isAsked = () => CHANGES.some(param);

/** @param {View} view */
export function whatIfPage(view) {
  if (isAsked() && !param("to")) return void queueMicrotask(() => filter({ to: view.head.seq }));
  const form = async () => {
    const named = await Promise.all([undefined, param("queue"), param("for")].map((search) => holders(view, search)));
    return component(Form, { view, holders: named.flat(), asked: JSON.stringify(params(FIELDS)) });
  };
  return [h("h1", "unseen", "What if"), panel(view, form)];
}

/** @param {View} view @param {string} [search] @returns {Promise<Api.QuotaView[]>} */
const holders = async (view, search) => (await view.state("/v1/quotas", { search, limit: NAMES_SUGGESTED })).items;

/** @typedef {{view: View, holders: Api.QuotaView[], asked: string}} FormProps */
/** @typedef {{edits?: Fields, found?: Api.QuotaView[], error?: unknown}} FormState */

/** @extends {Component<FormProps, FormState>} */
class Form extends Component {
  /** @param {{asked: string}} last */
  componentDidUpdate(last) {
    if (last.asked !== this.props.asked) this.setState({ edits: undefined, error: undefined });
  }

  /** What the form shows: the URL's question, with the reader's edits and with the defaults. @returns {Fields} */
  fields() {
    const fields = { ...JSON.parse(this.props.asked), ...this.state.edits };
    const slots = this.holder(fields.queue)?.resources ?? [];
    const resources = byScarcity(slots.map(({ resource }) => resource));
    const resource = resources.includes(fields.resource) ? fields.resource : resources[0];
    const size = (/** @type {Api.ResourceQuota} */ slot) => magnitude(slot.nominal) + magnitude(slot.used);
    const largestFirst = slots.filter((slot) => slot.resource === resource).toSorted((a, b) => size(b) - size(a));
    const flavor = (largestFirst.find((slot) => slot.flavor === fields.flavor) ?? largestFirst[0])?.flavor;
    // Dropped records set the fork themselves. Any other change starts at the moment that is shown.
    const startsHere = !isAsked() && (!fields.drop || fields.nominal || fields.nodes) && this.props.view.at;
    return {
      ...fields,
      ...(resource && { resource, flavor }),
      from: fields.from ?? (startsHere ? String(startsHere) : ""),
    };
  }

  /** @param {string} [name] */
  holder(name) {
    return [...this.props.holders, ...(this.state.found ?? [])].find((holder) => holder.name === name?.trim());
  }

  /** @param {string} name @param {string} value */
  async edit(name, value) {
    this.setState(({ edits }) => ({ edits: { ...edits, [name]: value }, error: undefined }));
    if (!["queue", "for"].includes(name) || this.holder(value) || this.props.holders.length < NAMES_SUGGESTED) return;
    const found = await holders(this.props.view, value.trim()).catch(() => []);
    this.setState((state) => ({ found: [...found, ...(state.found ?? [])] }));
  }

  /** @param {Fields} fields */
  async ask(fields) {
    const { view } = this.props;
    const pin = async (/** @type {string} */ text = "") =>
      text.trim() ? (await get("/v1/viewpoint", { at: position(text.trim(), view.time) })).at.seq : undefined;
    try {
      const [from, to = view.head.seq] = await Promise.all([pin(fields.from), pin(fields.to)]);
      const [edits, adds] = [fields.nominal?.trim(), fields.nodes?.trim()];
      const isUsed = (/** @type {string} */ name) =>
        ["queue", "flavor", "resource"].includes(name) ? edits : !["like", "for"].includes(name) || adds;
      const used = Object.fromEntries(FIELDS.map((name) => [name, isUsed(name) ? fields[name]?.trim() : undefined]));
      this.setState({ edits: undefined });
      go(here({ ...used, drop: records(fields.drop).join(","), from, to, limit: undefined }));
    } catch (error) {
      this.setState({ error });
    }
  }

  render() {
    const [{ view }, fields] = [this.props, this.fields()];
    /** @param {string} name @param {string} label @param {Attributes} [rest] */
    const input = (name, label, rest) =>
      h(
        "label",
        "",
        label,
        h("input", {
          name,
          value: fields[name] ?? "",
          autocomplete: "off",
          oninput: ({ target }) => this.edit(name, target.value),
          ...rest,
        }),
      );
    /** @param {string} name @param {string} label @param {string[]} values */
    const select = (name, label, values) =>
      h(
        "label",
        "",
        label,
        h(
          "select",
          {
            name,
            value: fields[name],
            disabled: !values.length,
            onchange: ({ target }) => this.edit(name, target.value),
          },
          values.map((value) => h("option", { value }, value)),
        ),
      );
    const slots = this.holder(fields.queue)?.resources ?? [];
    const ofResource = slots.filter(({ resource }) => resource === fields.resource);
    const current = ofResource.find(({ flavor }) => flavor === fields.flavor)?.nominal;
    const dropped = records(fields.drop);
    const fork = dropped.length
      ? `Before record ${Math.min(...dropped.map((text) => parseInt(text)))}`
      : "The log's start";
    const policy = h("input", {
      type: "checkbox",
      name: "policy",
      checked: Boolean(fields.policy),
      onchange: ({ target }) => this.edit("policy", target.checked ? "true" : ""),
    });
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      this.ask(fields);
    };
    const form = h(
      "form",
      { class: "stack", onsubmit },
      h("button", { id: "run", class: "primary" }, "Run with and without the change"),
      card(
        "Period",
        h(
          "div",
          "fields",
          input("from", "Changes start at", { placeholder: fork }),
          input("to", "Inputs end at", { placeholder: "The log's end" }),
        ),
      ),
      card(
        "Scheduling policy",
        h("label", "option pad", policy, "Hold room for large workloads, and backfill around it"),
        h(
          "button",
          { id: "policy", type: "button", onclick: () => this.ask({ policy: "true" }) },
          "Try it on the whole log",
        ),
      ),
      card(
        "Edit a quota",
        h(
          "div",
          "fields",
          input("queue", "Queue or cohort", { list: "queues", required: Boolean(fields.nominal) }),
          input("nominal", "Nominal quota", { placeholder: current && `${current} at this moment` }),
          select("resource", "Resource", byScarcity(slots.map(({ resource }) => resource))),
          select(
            "flavor",
            "Flavor",
            ofResource.map(({ flavor }) => flavor),
          ),
        ),
      ),
      card(
        "Add nodes",
        h(
          "div",
          "fields",
          input("nodes", "How many"),
          input("like", "Copies of the node", { list: "nodes", required: Boolean(fields.nodes) }),
          input("for", "For the quota of", { list: "queues", placeholder: "No queue" }),
        ),
      ),
      card("Sweep", [
        h("p", "pad muted", "Give the quota or the number of nodes as a range, such as 0..16, to try each value."),
        h("div", "fields", input("goal", "Goal", { placeholder: "wait.p95<1h" })),
      ]),
      card("Drop records", [
        this.suggestions(dropped),
        h("div", "fields", input("drop", "Record numbers", { pattern: "[\\d, \\-]*", placeholder: "55, 60-64" })),
      ]),
      names(
        "queues",
        [...(this.state.found ?? []), ...this.props.holders].map(({ name }) => name),
      ),
      part(view, async () => {
        /** @type {{items: {metadata: {name: string}}[]}} */
        const { items } = await view.state("/v1/nodes", { limit: NAMES_SUGGESTED });
        return names(
          "nodes",
          items.map(({ metadata }) => metadata.name),
        );
      }),
    );
    return h("div", "with-form", form, h("div", "stack outcomes", this.outcome()));
  }

  /** @param {string[]} dropped */
  suggestions(dropped) {
    const toggle = (/** @type {string} */ seq, /** @type {boolean} */ isDropped) =>
      this.edit(
        "drop",
        [...records(this.fields().drop).filter((other) => other !== seq), ...(isDropped ? [seq] : [])].join(", "),
      );
    return component(Suggestions, { view: this.props.view, dropped, toggle });
  }

  outcome() {
    /** @type {Fields} */
    const asked = JSON.parse(this.props.asked);
    const isEdited = Object.entries(this.state.edits ?? {}).some(([name, value]) => value !== (asked[name] ?? ""));
    if (this.state.error) return failure(this.state.error, () => this.ask(this.fields()));
    if (!CHANGES.some((name) => asked[name]))
      return h(
        "div",
        "card",
        empty("Choose a change. The log is run again with it and without it, and nothing is written."),
      );
    if (isEdited) return h("div", "card", empty("The form has changed. Run it to see the outcome."));
    const isCohort = (/** @type {string} */ name = "") => this.holder(name)?.kind === "Cohort";
    const owner = (/** @type {string} */ name = "") => (isCohort(name) ? `cohort/${name}` : name);
    const { queue, nominal, nodes, like } = asked;
    const [flavor, resource] = [asked.flavor ?? this.fields().flavor, asked.resource ?? this.fields().resource];
    const early = records(asked.drop).find((text) => parseInt(text) <= Number(asked.from));
    if (early) {
      const problem = `Record ${early} cannot be dropped, as the changes start later, after record ${asked.from}.`;
      return h("div", { class: "failure", role: "alert" }, `${problem} Start them earlier, or empty that field.`);
    }
    const slot = [owner(queue), flavor, resource].filter(Boolean).join(":");
    const sweep = isRange(nominal) ? `${slot}=${nominal}` : isRange(nodes) ? `nodes=${nodes}` : undefined;
    const count = sweep?.startsWith("nodes=") ? 0 : Number(nodes);
    if (nodes && !(Number.isInteger(count) && count >= 0))
      return h("div", "card", empty("Give a whole number of nodes. A sweep takes one range."));
    const body = {
      at: asked.from,
      to: asked.to,
      drop: records(asked.drop),
      policy: Boolean(asked.policy),
      quotas:
        nominal && !isRange(nominal)
          ? [{ [isCohort(queue) ? "cohort" : "queue"]: queue, flavor, resource: resource ?? "", nominal }]
          : [],
      addNodes: nodes && { count, like, for: owner(asked.for) || undefined },
      ...(sweep ? { sweep, goal: asked.goal } : { limit: Number(param("limit")) || undefined }),
    };
    return sweep ? rerun({ path: "/v1/sweep", body }, sweepReport) : rerun({ path: "/v1/whatif", body }, report);
  }
}

/** @param {string} id @param {string[]} values */
const names = (id, values) =>
  h(
    "datalist",
    { id },
    [...new Set(values)].map((value) => h("option", { value })),
  );

/** @typedef {{view: View, dropped: string[], toggle: (seq: string, isDropped: boolean) => void}} SuggestionsProps */
/** @typedef {{inputs?: Api.Mark[]}} SuggestionsState */

/** The latest quota changes and node failures on the slider. @extends {Component<SuggestionsProps, SuggestionsState>} */
class Suggestions extends Component {
  componentDidMount() {
    this.load();
  }

  /** @param {{view: View}} last */
  componentDidUpdate(last) {
    if (last.view !== this.props.view) this.load();
  }

  async load() {
    const all = await marks(this.props.view).catch(() => []);
    this.setState({ inputs: all.filter(({ cycle }) => cycle === undefined).slice(-SUGGESTIONS) });
  }

  render() {
    const { dropped, toggle } = this.props;
    const option = (/** @type {Api.Mark} */ { seq, time, message }) => {
      const box = h("input", {
        type: "checkbox",
        checked: dropped.includes(String(seq)),
        onchange: ({ target }) => toggle(String(seq), target.checked),
      });
      return h(
        "li",
        { key: seq },
        h("label", "option", box, h("span", "", message, h("div", "muted", `${dateTime(time)} · record ${seq}`))),
      );
    };
    return h("ul", "list", this.state.inputs?.map(option));
  }
}

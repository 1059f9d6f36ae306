// Numbers and times as the console shows them. Times are in UTC, so a shared link reads the same everywhere.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** What the API gives as the flavor of a Volcano Queue, which has none. */
export const VOLCANO = "Volcano";

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const DECIMAL = ["k", "M", "G", "T", "P", "E"];
const BINARY = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/** @param {number} value */
export const number = (value) => NUMBER.format(value);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => `${whole > 0 ? Math.floor((100 * part) / whole) : 0}%`;

/** @param {string | number} time */
export const rfc3339 = (time) => new Date(time).toISOString().replace(".000Z", "Z");

/** @param {string | number} time */
export const dateTime = (time) => rfc3339(time).slice(0, 19).replace("T", " ");

/** Without the day if that is the day of `beside`. @param {string | number} time @param {string | number} beside */
export const timeBeside = (time, beside) =>
  dateTime(time).slice(dateTime(time).startsWith(dateTime(beside).slice(0, 10)) ? 11 : 0);

/** @param {string | number} time */
export const day = (time) =>
  new Date(time).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });

/** @param {number} ms */
export function duration(ms) {
  const [days, hours, minutes, seconds] = [ms / DAY, (ms % DAY) / HOUR, (ms % HOUR) / MINUTE, (ms % MINUTE) / SECOND];
  const parts = Object.entries({ d: days, h: hours, m: minutes, s: seconds }).filter(([, count]) => count >= 1);
  return (
    parts
      .slice(0, 2)
      .map(([unit, count]) => Math.floor(count) + unit)
      .join(" ") || "0s"
  );
}

/** A quantity of the API in whole units, exact enough to draw. @param {string} quantity */
export function magnitude(quantity) {
  const suffix = quantity.replace(/^[\d.]+/, "");
  const scale = suffix === "m" ? 0.001 : 1000 ** (DECIMAL.indexOf(suffix) + 1) * 1024 ** (BINARY.indexOf(suffix) + 1);
  return parseFloat(quantity) * scale;
}

/** @param {string} resource */
export const isInBytes = (resource) => /memory|storage|hugepages/.test(resource);

/** @param {number} units @param {string} resource */
export function amount(units, resource) {
  const power = isInBytes(resource) ? Math.floor(Math.log2(Math.max(units, 1)) / 10) : 0;
  return number(units / 1024 ** power) + (BINARY[power - 1] ?? "");
}

/** A resource or a node label without its domain. @param {string} name */
export const short = (name) => name.slice(name.lastIndexOf("/") + 1);

/** `InsufficientQuota` as `Insufficient quota`. @param {string} code */
export const words = (code) => code.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

/** A message of the API, with a capital and with times as the pages show them. @param {string} text */
export const sentence = (text) =>
  text
    .replace(/^[a-z](?=[a-z]*[:;,]?(\s|$))/, (letter) => letter.toUpperCase())
    .replace(/(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(\.\d+)?Z/g, "$1 $2");

/** Completes a typed time that lacks its day, its seconds or its zone. @param {string} text @param {number} shown */
export function position(text, shown) {
  const time = /^(?:(\d{4}-\d\d-\d\d)[ T]+)?(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)? *(?:Z|UTC|([+-]\d\d:\d\d))?$/i.exec(text);
  if (!time) return /^\d{4}-\d\d-\d\d$/.test(text) ? `${text}T00:00:00Z` : text;
  const [, day = rfc3339(shown).slice(0, 10), hours, minutes, seconds = ":00", zone = "Z"] = time;
  return `${day}T${hours.padStart(2, "0")}:${minutes}${seconds}${zone}`;
}

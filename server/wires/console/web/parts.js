// What several pages are made of.

import { h } from "./dom.js";
import { amount, clock, number, RESOURCES, toneOf, words } from "./format.js";
import { withOption } from "./route.js";

/** @import { Child, Children } from "./dom.js" */
/** @import { Route } from "./route.js" */

/** @param {string} href @param {Children} children */
export const link = (href, ...children) => h("a", { href }, children);

/** @param {Children} children */
export const muted = (...children) => h("span.muted", {}, children);

/** @param {Children} children */
export const note = (...children) => h("p.note", {}, children);

/** A state or a verdict. @param {string} code */
export const badge = (code) => h(`span.badge.${toneOf(code)}`, {}, words(code));

/** @param {Child} title @param {Children} remarks */
export const heading = (title, ...remarks) =>
  h("div.heading", {}, h("h1", {}, title), h("p", {}, remarks));

/** @param {Child} title @param {Child} body @param {Child} [aside] */
export const card = (title, body, aside) =>
  h("section.card", {}, h("div.title", {}, h("h2", {}, title), aside), body);

/** @param {Child} main @param {Child} side */
export const columns = (main, side) =>
  h("div.columns", {}, h("div.stack", {}, main), h("div.stack", {}, side));

/** @param {string[]} headings @param {Children[]} rows @param {string} ifEmpty */
export function table(headings, rows, ifEmpty = "None.") {
  if (rows.length === 0) return note(ifEmpty);
  /** @param {string} tag @param {Children} cells */
  const row = (tag, cells) => h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  const body = rows.map((cells) => row("td", cells));
  return h(
    "div.table",
    {},
    h("table", {}, h("thead", {}, row("th", headings)), h("tbody", {}, body)),
  );
}

/** Names and values, without those that have none. @param {[string, Child][]} pairs */
export function facts(pairs) {
  const rows = pairs.map(([name, value]) => !!value && [h("dt", {}, name), h("dd", {}, value)]);
  return h("dl", {}, rows);
}

/** @param {Api.Tag[]} list */
export const tags = (list) =>
  list.length > 0 && card("Tags", facts(list.map(({ key, value }) => [key, value || "–"])));

/** @param {number} part @param {number} whole @param {string} colour A class. */
export function bar(part, whole, colour) {
  const percent = whole > 0 ? Math.min((100 * part) / whole, 100) : 0;
  return h(`span.bar.${colour}`, {}, h("span", { style: `width: ${percent.toFixed(1)}%` }));
}

/** @param {number[]} used @param {number[]} all Both in the order of RESOURCES. */
export function meters(used, all) {
  const shown = RESOURCES.map((resource, index) => {
    const [part = 0, whole = 0] = [used[index], all[index]];
    const figures = muted(amount(resource, part, whole));
    const percent = h("b", {}, `${Math.floor((100 * part) / whole)}%`);
    return (
      whole > 0 &&
      h("div.meter", {}, resource.label, figures, percent, bar(part, whole, resource.key))
    );
  });
  return shown.some(Boolean) ? h("div.meters", {}, shown) : note("No hosts have joined.");
}

/**
 * Links that set an option, whose first value is the default.
 * @param {Route} route
 * @param {string} option
 * @param {[value: string, label: Child][]} values
 */
export function choices(route, option, values) {
  const current = route.options.get(option) ?? "";
  const links = values.map(([value, label]) =>
    h(
      "a",
      { href: withOption(route, option, value), "aria-current": value === current && "true" },
      label,
    ),
  );
  return h("div.choices", {}, links);
}

/** @param {Route} route @param {string | undefined} nextToken */
export function pager(route, nextToken) {
  const first = route.options.has("after") && link(withOption(route, "after", ""), "First page");
  const next = !!nextToken && link(withOption(route, "after", nextToken), "Next page");
  return (first || next) && h("p.pager", {}, first, next);
}

/** The server's words, with `commands` set as code. @param {string} text */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));

/** What the nearest host lacks, and what scaling can do. @param {Api.Explanation} explanation */
export function gist({ nearestMiss, groups = [] }) {
  const lacks = nearestMiss?.shortfalls?.map(({ check, detail }) => `${words(check)}: ${detail}`);
  const lines = [
    [`Nearest host, ${nearestMiss?.ec2InstanceId}`, lacks?.join(" · ")],
    [`Group ${groups[0]?.group}`, groups[0]?.detail],
  ];
  return lines.flatMap(([who, what]) => (what ? h("p.gist", {}, muted(who, " · "), what) : []));
}

/** The cause, and the remedy on a line of its own. @param {Api.Explanation} explanation */
export function reasons({ summary, remedy = "" }) {
  const rest = remedy && summary !== remedy ? summary.replace(remedy, "") : summary;
  return {
    cause: h("p.cause", {}, prose(rest)),
    remedy: rest !== summary && h("p.remedy", {}, prose(remedy)),
  };
}

/** All of an explanation but its timeline. @param {Api.Explanation} explanation */
export function verdictCard(explanation) {
  const { verdict, failedChecks = [], instances } = explanation;
  const { cause, remedy } = reasons(explanation);
  const worstFirst = failedChecks.toSorted((a, b) => b.instances - a.instances);
  const rows = worstFirst.map((failed) => [
    words(failed.check),
    `${number(failed.instances)} of ${number(instances)}`,
    bar(failed.instances, instances, toneOf(verdict)),
  ]);
  const checks = rows.length > 0 && table(["Check", "Hosts that fail it", ""], rows);
  return h(
    `section.card.${toneOf(verdict)}`,
    {},
    badge(verdict),
    gist(explanation),
    cause,
    remedy,
    checks,
  );
}

/** @param {Api.TimelineEntry[]} entries */
export function timeline(entries) {
  const items = entries.map(({ at, event }) =>
    h("li", {}, h("time", { datetime: at }, clock(at)), h("span", {}, event)),
  );
  return items.length > 0 ? h("ol.timeline", {}, items) : note("Nothing yet.");
}

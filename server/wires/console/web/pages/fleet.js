// The fleet, and one host.

import { call, explain, only } from "../api.js";
import { h } from "../dom.js";
import { age, counted, number, RESOURCES, severity, words } from "../format.js";
import { hostMaps } from "../host-map.js";
import * as ui from "../parts.js";
import { to } from "../route.js";
import { tasksCard } from "./tasks.js";

/** @import { Host } from "../host-map.js" */
/** @import { Route } from "../route.js" */

const LISTED_HOSTS = 50;
// A fleet of 10,000 is read every 10 seconds, which bounds what a console costs the server.
const REUSE_MS_PER_HOST = 1;
const NATURAL = new Intl.Collator("en", { numeric: true });

let latest = { cluster: "", hosts: /** @type {Host[]} */ ([]), until: 0 };

/** @param {string} cluster @param {Api.InstanceKind} kind @returns {Host[]} */
function hostsOf(cluster, kind) {
  const size = [kind.cpu, kind.memoryMib, kind.gpus, kind.enis];
  const used = [kind.usedCpu, kind.usedMemoryMib, kind.usedGpus, kind.usedEnis];
  const type = [kind.type, kind.capacityProvider].filter(Boolean).join(" · ");
  return kind.ids.map((id, at) => ({
    name: kind.hosts[at] ?? "",
    href: to(cluster, "host", id),
    state: kind.states[at] ?? "",
    zone: kind.zone ?? "",
    type,
    tasks: kind.tasks[at] ?? 0,
    used: used.map((column) => column[at] ?? 0),
    size,
  }));
}

/** By zone and name. @param {string} cluster */
export async function loadHosts(cluster) {
  if (latest.cluster === cluster && Date.now() < latest.until) return latest.hosts;
  const hosts = [];
  let nextToken = "";
  do {
    const page = await call("MapFleet", { cluster, nextToken, maxResults: 1000 });
    hosts.push(...page.kinds.flatMap((kind) => hostsOf(cluster, kind)));
    nextToken = page.nextToken ?? "";
  } while (nextToken);
  hosts.sort((a, b) => NATURAL.compare(a.zone, b.zone) || NATURAL.compare(a.name, b.name));
  latest = { cluster, hosts, until: Date.now() + hosts.length * REUSE_MS_PER_HOST };
  return hosts;
}

/** @param {Route} route @param {Host[]} hosts */
export function fleetCard(route, hosts) {
  /** @type {[string, Element][]} */
  const keys = RESOURCES.map(({ key, label }) => [key, h(`span.key.${key}`, {}, label)]);
  const maps =
    hosts.length > 0 ? hostMaps(hosts, route.options.get("show") ?? "") : ui.note("No hosts.");
  return ui.card("Fleet", maps, ui.choices(route, "show", [["", "All"], ...keys]));
}

/** @param {Route} route */
export async function fleetPage(route) {
  const find = route.options.get("find") ?? "";
  const all = await loadHosts(route.cluster);
  /** @param {Host} host */
  const matches = ({ name, type, zone, state }) =>
    `${name}\n${type}\nzone ${zone}\n${words(state)}`.toLowerCase().includes(find.toLowerCase());
  const hosts = find ? all.filter(matches) : all;
  const listed = hosts.toSorted((a, b) => severity(a.state) - severity(b.state));
  const rows = listed
    .slice(0, LISTED_HOSTS)
    .map(({ name, href, state, type, tasks, used, size }) => [
      ui.link(href, name),
      ui.badge(state),
      type,
      number(tasks),
      ...RESOURCES.map(({ key, scale }, at) => {
        const [part = 0, whole = 0] = [used[at], size[at]];
        const figures = ui.muted(`${number(part / scale)} / ${number(whole / scale)}`);
        return whole > 0 && h("span.gauge", {}, ui.bar(part, whole, key), figures);
      }),
    ]);
  const label = "Filter by name, type, zone or state";
  const filter = { "data-option": "find", value: find, placeholder: label, "aria-label": label };
  const headings = ["Host", "State", "Type", "Tasks", ...RESOURCES.map(({ unit }) => unit)];
  const more = hosts.length - LISTED_HOSTS;
  return [
    ui.heading(
      (find && `${number(hosts.length)} of `) + counted(all.length, "host"),
      h("input", filter),
    ),
    fleetCard(route, hosts),
    ui.card("Hosts, with those in trouble first", [
      ui.table(headings, rows),
      more > 0 && ui.note(`And ${number(more)} more, which the filter can find.`),
    ]),
  ];
}

/** @param {Api.ContainerInstance} host */
function hostCapacity({ registeredResources, remainingResources, gpus = [] }) {
  /** @param {Api.Resource[]} list @param {number} gpuCount */
  const amounts = (list, gpuCount) =>
    RESOURCES.map(({ key }) =>
      key === "gpu"
        ? gpuCount
        : (list.find(({ name }) => name === key.toUpperCase())?.integerValue ?? 0),
    );
  const all = amounts(registeredResources, gpus.length);
  const free = amounts(
    remainingResources,
    gpus.reduce((sum, { used }) => sum + 1 - used, 0),
  );
  return ui.meters(
    all.map((whole, at) => whole - (free[at] ?? 0)),
    all,
  );
}

/** @param {Route} route */
export async function hostPage(route) {
  const { cluster, id } = route;
  const request = { cluster, containerInstances: [id], include: ["TAGS"] };
  const host = only(
    (await call("DescribeContainerInstances", request)).containerInstances,
    `host ${id}`,
  );
  const gone = { verdict: "INACTIVE", summary: "It has been deregistered.", instances: 0 };
  const [explanation, tasks] = await Promise.all([
    host.status === "INACTIVE" ? gone : explain(cluster, id),
    tasksCard(route, { containerInstance: id }),
  ]);
  const gpus = (host.gpus ?? []).map(({ id, model, used, fault }) => [
    h("code", {}, id),
    model,
    fault ? [ui.badge("FAILED"), " ", fault] : ui.bar(used, 1, "gpu"),
  ]);
  const facts = ui.facts([
    ["Address", host.address],
    ["Provider", host.capacityProviderName],
    ["Joined", `${age(host.registeredAt)} ago`],
  ]);
  const attributes = ui.facts(host.attributes.map(({ name, value }) => [name, value || "–"]));
  return [
    ui.heading(host.ec2InstanceId, h("code", {}, id)),
    ui.columns(
      [
        ui.verdictCard(explanation),
        tasks,
        gpus.length > 0 && ui.card("GPUs", ui.table(["Id", "Model", "Use"], gpus)),
      ],
      [
        ui.card("Capacity", hostCapacity(host)),
        ui.card("Host", facts),
        ui.card("Attributes", attributes),
        ui.tags(host.tags),
      ],
    ),
  ];
}

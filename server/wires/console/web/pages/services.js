// The services, and one with its deployments and events.

import { call, explain, only } from "../api.js";
import { h } from "../dom.js";
import { age, nameIn, number, toneOf } from "../format.js";
import * as ui from "../parts.js";
import { to } from "../route.js";
import { tasksCard } from "./tasks.js";

/** @import { Route } from "../route.js" */

const SURVEYED_SERVICES = 500;
const SHOWN_EVENTS = 15;

/** @param {number} part @param {number} whole @param {string} state */
const gauge = (part, whole, state) =>
  h("span.gauge", {}, ui.bar(part, whole, toneOf(state)), `${number(part)} / ${number(whole)}`);

/** Without the service's own name, and with short ids. @param {string} event */
const shorten = (event) =>
  event.replace(/^\(service \S+\) /, "").replace(/\(task (\w{8})\w{24}\)/g, "$1");

/** @param {Route} route */
export async function servicesPage({ cluster }) {
  const { services } = await call("SurveyCluster", { cluster });
  const rows = services.map(
    ({ name, daemon, state, ready, desired, taskDefinition, deployedAt }) => [
      [ui.link(to(cluster, "service", name), name), daemon && ui.muted(" daemon")],
      ui.badge(state),
      gauge(ready, desired, state),
      taskDefinition,
      `${age(deployedAt)} ago`,
    ],
  );
  const list = ui.table(["Service", "State", "Ready", "Definition", "Deployed"], rows);
  const cut = rows.length === SURVEYED_SERVICES && ui.note("Search for any other by its name.");
  return [ui.heading("Services"), h("section.card", {}, list, cut)];
}

/** @param {Route} route */
export async function servicePage(route) {
  const { cluster, id } = route;
  const { services } = await call("DescribeServices", {
    cluster,
    services: [id],
    include: ["TAGS"],
  });
  const service = only(services, `service ${id}`);
  const [explanation, tasks] = await Promise.all([
    explain(cluster, id),
    tasksCard(route, { serviceName: id }),
  ]);
  const deployments = service.deployments.map((deployment) => {
    const state = deployment.status === "PRIMARY" ? deployment.rolloutState : "OUTGOING";
    return [
      nameIn(deployment.taskDefinition),
      ui.badge(state),
      gauge(deployment.runningCount, deployment.desiredCount, state),
      number(deployment.failedTasks),
      `${age(deployment.createdAt)} ago`,
    ];
  });
  const headings = ["Definition", "State", "Running", "Failed", "Began"];
  const events = service.events
    .slice(0, SHOWN_EVENTS)
    .map(({ createdAt, message }) => ({ at: createdAt, event: shorten(message) }));
  return [
    ui.heading(id, "Service"),
    ui.columns(
      [ui.verdictCard(explanation), ui.card("Deployments", ui.table(headings, deployments)), tasks],
      [ui.tags(service.tags ?? []), ui.card("Latest events", ui.timeline(events))],
    ),
  ];
}

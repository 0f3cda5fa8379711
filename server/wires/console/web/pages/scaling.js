// How the cluster and its capacity providers have grown and shrunk.

import { attempt, call, Refusal } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { badge, card, choices, heading, muted, note, prose } from "../parts.js";

/** @import { Route } from "../route.js" */

const SPANS = new Map([
  ["10m", 600],
  ["24h", 86_400],
]);
const USUAL_SPAN = 3600;

/** @param {Api.InstanceGroup} group @param {Api.MachinePool} pool */
function standing(group, { busy, idle, coming, leaving, unavailable }) {
  const counts = Object.entries({ busy, idle, coming, leaving, unavailable })
    .filter(([, count]) => count > 0)
    .map(([state, count]) => `${number(count)} ${state}`);
  const bounds = `Group ${group.name} may have ${number(group.min)} to ${number(group.max)}`;
  const failures = [
    ...(group.launchFailures ?? []).map(({ reason }) => reason),
    group.driverFailure,
  ];
  return [
    note(`${counts.join(", ") || "No machines"}. ${bounds}.`),
    failures.map((reason) => !!reason && h("p.cause", {}, badge("FAILED"), " ", prose(reason))),
  ];
}

/** @param {Route} route */
export async function scalingPage(route) {
  const { cluster, options } = route;
  const [{ trends }, listing] = await Promise.all([
    call("ReadHistory", { cluster }),
    // A key that is confined to some clusters may not see the groups, which all of them share.
    attempt(call("ListInstanceGroups", { maxResults: 1000 })),
  ]);
  const groups = listing instanceof Refusal ? [] : (listing.groups ?? []);
  const span = SPANS.get(options.get("span") ?? "") ?? USUAL_SPAN;
  /** @param {[name: string, label: string, colour: string, provider?: string]} _ */
  const line = (...[name, label, colour, provider]) => {
    const trend = trends.find((each) => each.name === name && each.capacityProvider === provider);
    return { trend, label, colour };
  };
  const providers = [...new Set(trends.flatMap((trend) => trend.capacityProvider ?? []))].map(
    (name) => {
      const lines = [
        line("machines", "Machines", "gpu", name),
        line("needed", "Needed", "warn", name),
      ];
      const pools = groups.map((group) =>
        group.pools?.map((pool) => pool.capacityProvider === name && standing(group, pool)),
      );
      return card(name, [chart(lines, span), pools], muted("capacity provider"));
    },
  );
  const work = [
    line("running", "Running tasks", "cpu"),
    line("waiting", "Waiting tasks and jobs", "warn"),
  ];
  return [
    heading(
      "Scaling",
      choices(route, "span", [
        ["10m", "10 minutes"],
        ["", "1 hour"],
        ["24h", "24 hours"],
      ]),
    ),
    h(
      "div.charts",
      {},
      card("Work", chart(work, span)),
      card("Hosts", chart([line("instances", "Connected", "memory")], span)),
      providers,
    ),
    providers.length === 0 && note("This cluster has no capacity provider that launches machines."),
  ];
}

// Shows the page that the address names, and keeps it up to date.

import { attempt, call, Refusal } from "./api.js";
import { h, patch } from "./dom.js";
import { clock } from "./format.js";
import { clustersPage, overviewPage } from "./pages/clusters.js";
import { fleetPage, hostPage } from "./pages/fleet.js";
import { jobPage, queuePage, queuesPage } from "./pages/jobs.js";
import { scalingPage } from "./pages/scaling.js";
import { servicePage, servicesPage } from "./pages/services.js";
import { taskPage, tasksPage } from "./pages/tasks.js";
import { heading, link, note, prose } from "./parts.js";
import { currentRoute, to, withOption } from "./route.js";

/** @import { Child } from "./dom.js" */
/** @import { Route } from "./route.js" */

const PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 30_000;
// A slow server is asked less often: the pause is at least this many times as long as an update.
const PAUSE_FACTOR = 4;

/** @type {[tab: string, pages: Record<string, (route: Route) => Promise<Child>>][]} */
const TABS = [
  ["Overview", { "": overviewPage }],
  ["Fleet", { fleet: fleetPage, host: hostPage }],
  ["Services", { services: servicesPage, service: servicePage }],
  ["Tasks", { tasks: tasksPage, task: taskPage }],
  ["Queues", { queues: queuesPage, queue: queuePage, job: jobPage }],
  ["Scaling", { scaling: scalingPage }],
];
const PAGES = new Map(TABS.flatMap(([, pages]) => Object.entries(pages)));

/** @param {string} selector */
const element = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const [main, nav, pulse] = [element("main"), element("nav"), element("#pulse")];
const search = /** @type {HTMLInputElement} */ (element("#search"));

let updates = 0;
let timer = 0;
let shownPath = "";
let shownAt = 0;

/** @param {Route} route */
function showTabs({ cluster, page, id }) {
  const tabs = TABS.map(([label, pages]) => {
    const href = to(cluster, Object.keys(pages)[0] ?? "");
    return h("a", { href, "aria-current": Object.hasOwn(pages, page) && "page" }, label);
  });
  patch(nav, h("nav", {}, cluster && [h("b", {}, cluster), tabs]));
  search.hidden = !cluster;
  document.title = [id || page, cluster, "Berth"].filter(Boolean).join(" · ");
}

/** @param {Route} route @param {Child} content */
function show(route, content) {
  const path = to(route.cluster, route.page, route.id);
  const focused = main.querySelector("a:focus")?.getAttribute("href");
  const moved = path !== shownPath;
  if (moved) main.replaceChildren();
  patch(main, h("main", {}, content));
  if (moved && shownPath) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  } else if (focused && document.activeElement?.getAttribute("href") !== focused) {
    // A list has shifted under the focus, which stays with its link.
    const links = [...main.querySelectorAll("a")];
    links.find((each) => each.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
  shownPath = path;
}

/** @param {string} text @param {boolean} live */
function showPulse(text, live) {
  if (pulse.textContent !== text) pulse.textContent = text;
  pulse.className = live ? "dot good" : "dot bad";
  main.classList.toggle("stale", !live);
}

/** @param {Route} route */
async function load(route) {
  const page = route.cluster ? PAGES.get(route.page) : clustersPage;
  if (!page) throw new Refusal(404, "The console has no such page.");
  return page(route);
}

async function update() {
  clearTimeout(timer);
  const [mine, began, route] = [++updates, Date.now(), currentRoute()];
  showTabs(route);
  const outcome = await load(route).catch((/** @type {Error} */ error) => error);
  if (mine !== updates) return;
  if (!(outcome instanceof Error)) {
    show(route, outcome);
    showPulse("Live", true);
    shownAt = Date.now();
  } else if (outcome instanceof Refusal && outcome.status < 429) {
    show(route, [
      heading("Cannot show this"),
      note(prose(outcome.message)),
      link("#/", "All clusters"),
    ]);
    showPulse("Live", true);
  } else {
    // What was last known is more use than an empty page.
    if (to(route.cluster, route.page, route.id) !== shownPath) show(route, note(outcome.message));
    showPulse(shownAt ? `No answer since ${clock(shownAt)}` : "No answer", false);
  }
  const pause = Math.min(Math.max(PAUSE_MS, PAUSE_FACTOR * (Date.now() - began)), LONGEST_PAUSE_MS);
  timer = setTimeout(() => document.hidden || update(), pause);
}

/** In the order that `berth explain` tries. @param {string} cluster @param {string} word */
async function find(cluster, word) {
  const named = await attempt(call("DescribeServices", { cluster, services: [word] }));
  if (!(named instanceof Refusal) && named.services.length > 0) return to(cluster, "service", word);
  for (const [page, kind] of Object.entries({
    task: "task",
    host: "container-instance",
    job: "job",
  })) {
    const found = await attempt(call("ResolveId", { cluster, kind, prefix: word }));
    if (!(found instanceof Refusal)) return to(cluster, page, found.id);
  }
  return "";
}

search.addEventListener("input", () => search.setCustomValidity(""));
search.addEventListener("keydown", async ({ key }) => {
  if (key === "Escape") main.focus();
  if (key !== "Enter" || !search.value.trim()) return;
  const address = await find(currentRoute().cluster, search.value.trim()).catch(() => "");
  search.setCustomValidity(address ? "" : "No single service, task, host or job matches.");
  if (!search.reportValidity()) return;
  search.value = "";
  location.hash = address;
});

main.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement && target.dataset.option)) return;
  location.replace(withOption(currentRoute(), target.dataset.option, target.value));
});

addEventListener("keydown", (event) => {
  if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey)
    return;
  if (event.key === "/") {
    event.preventDefault();
    search.focus();
  } else if (/^[1-9]$/.test(event.key)) {
    nav.querySelectorAll("a")[Number(event.key) - 1]?.click();
  }
});

addEventListener("hashchange", update);
document.addEventListener("visibilitychange", () => document.hidden || update());
update();

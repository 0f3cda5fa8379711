// The queues that feed a cluster, one queue's jobs, and one job.

import { call, explain, only } from "../api.js";
import { h } from "../dom.js";
import { age, duration, nameIn, number, words } from "../format.js";
import * as ui from "../parts.js";
import { to } from "../route.js";

/** @import { Route } from "../route.js" */

const JOBS_PER_PAGE = 50;
const STATUSES = ["RUNNABLE", "RUNNING", "FAILED"];

/** @param {string} cluster @param {Api.JobQueueSummary} queue */
function queueCard(cluster, queue) {
  const { jobQueueName: name, runnable, oldestRunnableSeconds, shares } = queue;
  const figures = [
    ["running", number(queue.running + queue.starting)],
    ["waiting for room", number(runnable)],
    ["waiting for other jobs", number(queue.pending)],
    ["longest wait", runnable > 0 ? duration(oldestRunnableSeconds) : "–"],
  ].map(([label, value]) => h("div", {}, h("b", {}, value), ui.muted(label)));
  const vcpus = shares.reduce((sum, share) => sum + share.vcpus, 0);
  const rows = shares.map((share) => [
    share.shareIdentifier,
    String(share.weightFactor),
    number(share.running),
    number(share.runnable),
    number(share.gpus),
    h("span.gauge", {}, ui.bar(share.vcpus, vcpus, "cpu"), number(share.vcpus)),
  ]);
  const headings = ["Share", "Weight", "Running", "Waiting", "GPUs", "vCPUs"];
  return ui.card(
    [
      ui.link(to(cluster, "queue", name), name),
      " ",
      ui.muted(`priority ${number(queue.priority)}`),
    ],
    [h("div.figures", {}, figures), !!shares[0]?.shareIdentifier && ui.table(headings, rows)],
    ui.badge(queue.state),
  );
}

/** @param {Route} route */
export async function queuesPage({ cluster }) {
  const [survey, { jobQueues }] = await Promise.all([
    call("SurveyCluster", { cluster }),
    call("SummarizeJobQueues", {}),
  ]);
  const cards = jobQueues
    .filter((queue) => survey.jobQueues.includes(queue.jobQueueName))
    .map((queue) => queueCard(cluster, queue));
  return [
    ui.heading("Queues"),
    cards.length > 0 ? cards : ui.note("No queue sends jobs to this cluster."),
  ];
}

/** @param {Route} route @param {string} title @param {object} filter For ListJobs. */
async function jobsCard(route, title, filter) {
  const jobStatus = route.options.get("status") ?? "";
  const { jobSummaryList, nextToken } = await call("ListJobs", {
    jobStatus,
    allStatuses: !jobStatus,
    maxResults: JOBS_PER_PAGE,
    nextToken: route.options.get("after") ?? "",
    ...filter,
  });
  const rows = jobSummaryList.map(
    ({ jobId, jobName, status, statusReason, createdAt, arrayProperties }) => {
      const children = Object.entries(arrayProperties?.statusSummary ?? {})
        .filter(([, count]) => count > 0)
        .map(([state, count]) => `${number(count)} ${words(state)}`);
      return [
        ui.link(to(route.cluster, "job", jobId), jobName + (jobId.match(/[:#]\d+$/)?.[0] ?? "")),
        ui.badge(status),
        age(createdAt),
        h("span.excerpt", {}, children.join(", ") || statusReason),
      ];
    },
  );
  /** @type {[string, string][]} */
  const statuses = STATUSES.map((status) => [status, status.charAt(0) + words(status).slice(1)]);
  const list = [ui.table(["Job", "State", "Age", ""], rows), ui.pager(route, nextToken)];
  return ui.card(title, list, ui.choices(route, "status", [["", "All"], ...statuses]));
}

/** @param {Route} route */
export async function queuePage(route) {
  const filter = { jobQueue: route.id };
  const [{ jobQueues }, jobs] = await Promise.all([
    call("SummarizeJobQueues", filter),
    jobsCard(route, "Jobs", filter),
  ]);
  return [
    ui.heading(route.id, "Queue"),
    jobQueues.map((queue) => queueCard(route.cluster, queue)),
    jobs,
  ];
}

/** @param {Route} route */
export async function jobPage(route) {
  const { cluster, id } = route;
  const job = only((await call("DescribeJobs", { jobs: [id] })).jobs, `job ${id}`);
  const explanation = await explain(cluster, id);
  const members =
    (!!job.arrayProperties?.size && (await jobsCard(route, "Children", { arrayJobId: id }))) ||
    (job.nodeProperties &&
      !job.nodeDetails &&
      (await jobsCard(route, "Nodes", { multiNodeJobId: id })));
  // A queue can send a job to another cluster, which its task's ARN names.
  const [, taskCluster = "", task] = job.container?.taskArn?.split("/") ?? [];
  const queue = nameIn(job.jobQueue);
  const facts = ui.facts([
    [
      "Task and logs",
      task && ui.link(to(taskCluster, "task", task), h("code", {}, task.slice(0, 8))),
    ],
    ["Queue", ui.link(to(cluster, "queue", queue), queue)],
    ["Share", job.shareIdentifier],
    ["Definition", nameIn(job.jobDefinition)],
  ]);
  const tags = Object.entries(job.tags).map(([key, value]) => ({ key, value }));
  return [
    ui.heading(job.jobName, h("code", {}, id)),
    ui.columns(
      [ui.verdictCard(explanation), members],
      [
        ui.card("Timeline", ui.timeline(explanation.timeline ?? [])),
        ui.card("Job", facts),
        ui.tags(tags),
      ],
    ),
  ];
}

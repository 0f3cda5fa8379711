// Lists of tasks, and one task with its timeline and output.

import { attempt, call, explain, only, Refusal } from "../api.js";
import { h } from "../dom.js";
import { age, nameIn, number, words } from "../format.js";
import * as ui from "../parts.js";
import { to } from "../route.js";

/** @import { Route } from "../route.js" */

const TASKS_PER_PAGE = 25;
const LOG_LINES = 500;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are a terminal's colour codes.
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** @param {string} cluster @param {Api.Task} task */
const hostLink = (cluster, { containerInstanceArn: arn, ec2InstanceId: name }) =>
  !!arn && ui.link(to(cluster, "host", nameIn(arn)), name);

/** @param {Route} route @param {object} filter For ListTasks. */
export async function tasksCard(route, filter) {
  const { cluster, options } = route;
  const stopped = options.get("tasks") === "stopped";
  const { taskArns, nextToken } = await call("ListTasks", {
    cluster,
    desiredStatus: stopped ? "STOPPED" : "RUNNING",
    maxResults: TASKS_PER_PAGE,
    nextToken: options.get("after") ?? "",
    ...filter,
  });
  const tasks =
    taskArns.length > 0 ? (await call("DescribeTasks", { cluster, tasks: taskArns })).tasks : [];
  const rows = tasks.map((task) => [
    ui.link(
      to(cluster, "task", nameIn(task.taskArn)),
      h("code", {}, nameIn(task.taskArn).slice(0, 8)),
    ),
    nameIn(task.taskDefinitionArn),
    ui.badge(task.lastStatus),
    hostLink(cluster, task),
    age(task.createdAt),
    ...(stopped ? [task.stoppedReason] : []),
  ]);
  const headings = [
    "Task",
    "Definition",
    "State",
    "Host",
    "Age",
    ...(stopped ? ["Why it stopped"] : []),
  ];
  const list = ui.table(headings, rows, nextToken ? "None on this page." : "None.");
  const which = ui.choices(route, "tasks", [
    ["", "Live"],
    ["stopped", "Stopped"],
  ]);
  return ui.card("Tasks", [list, ui.pager(route, nextToken)], which);
}

/** @param {Route} route */
export async function tasksPage(route) {
  const family = route.options.get("family") ?? "";
  const label = "Only this family";
  const filter = {
    "data-option": "family",
    value: family,
    placeholder: label,
    "aria-label": label,
  };
  return [ui.heading("Tasks", h("input", filter)), await tasksCard(route, { family })];
}

/** @param {Api.StreamLogsResponse[]} chunks Of one container. */
function output(chunks) {
  // A chunk can end within a character.
  const [out, err] = [new TextDecoder(), new TextDecoder()];
  return chunks.map(({ data = "", isStderr, notice }) => {
    if (notice) return h("span.muted", {}, `${notice}\n`);
    const bytes = Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0));
    const text = (isStderr ? err : out).decode(bytes, { stream: true }).replace(TERMINAL_CODES, "");
    return h(isStderr ? "span.stderr" : "span", {}, text);
  });
}

/** @param {Route} route @param {Api.Task} task */
async function logsCard(route, { containers }) {
  const container = route.options.get("container") ?? containers[0]?.name;
  const request = { cluster: route.cluster, task: route.id, container, tail: LOG_LINES };
  const chunks = await attempt(call("ReadLogs", request));
  /** @type {[string, string][]} */
  const names = containers.map(({ name }, index) => [index > 0 ? name : "", name]);
  const which = names.length > 1 && ui.choices(route, "container", names);
  if (chunks instanceof Refusal) return ui.card("Logs", ui.note(ui.prose(chunks.message)), which);
  const label = { tabindex: "0", role: "region", "aria-label": "Output" };
  const text =
    chunks.length > 0 ? h("div.logs", label, h("pre", {}, output(chunks))) : ui.note("No output.");
  return ui.card("Logs", text, which);
}

/** @param {Route} route */
export async function taskPage(route) {
  const { cluster, id } = route;
  const { tasks } = await call("DescribeTasks", { cluster, tasks: [id], include: ["TAGS"] });
  const task = only(tasks, `task ${id}`);
  const [explanation, logs] = await Promise.all([explain(cluster, id), logsCard(route, task)]);
  const containers = task.containers.map(
    ({ name, image, lastStatus, healthStatus, exitCode, reason }) => [
      name,
      image,
      ui.badge(lastStatus),
      exitCode === undefined
        ? healthStatus !== "UNKNOWN" && words(healthStatus ?? "")
        : `exit code ${exitCode}`,
      reason,
    ],
  );
  const service = task.group?.match(/^service:(.+)/)?.[1];
  const facts = ui.facts([
    ["Host", hostLink(cluster, task)],
    service
      ? ["Service", ui.link(to(cluster, "service", service), service)]
      : ["Group", task.group],
    ["Started by", task.startedBy],
    ["CPU", task.cpu && `${number(Number(task.cpu))} units`],
    ["Memory", task.memory && `${number(Number(task.memory))} MiB`],
  ]);
  return [
    ui.heading(nameIn(task.taskDefinitionArn), h("code", {}, id)),
    ui.columns(
      [
        ui.verdictCard(explanation),
        logs,
        ui.card("Containers", ui.table(["Name", "Image", "State", "", ""], containers)),
      ],
      [
        ui.card("Timeline", ui.timeline(explanation.timeline ?? [])),
        ui.card("Task", facts),
        ui.tags(task.tags),
      ],
    ),
  ];
}

// `berth top`.

#include <string>

#include "absl/strings/ascii.h"
#include "berth/v1/usage.pb.h"
#include "cli/client/api_client.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/terminal.h"
#include "cli/output/usage_format.h"

namespace berth::cli {
namespace {

void PrintIdleGpus(const v1::DescribeUsageResponse& usage) {
  Print(RenderIdleGpus(usage));
  if (usage.idle_gpu_count() > usage.idle_gpus_size()) {
    PrintNote("Showing the ", usage.idle_gpus_size(), " that have been idle longest, of ",
              WithCommas(usage.idle_gpu_count()), ".");
  }
}

void PrintRanking(const v1::DescribeUsageResponse& usage, const std::string& by) {
  Print(RenderUsageRows(usage, by));
  if (usage.rows().empty()) return;
  PrintNote("Amounts are used/reserved", by == "HOST" ? "/capacity" : "",
            ": CPU in units (1,024 to a vCPU), and memory in MiB.");
  if (usage.row_count() > usage.rows_size()) {
    PrintNote("Showing the first ", usage.rows_size(), " of ", WithCommas(usage.row_count()),
              "; --limit N shows more.");
  }
  if (const int64_t idle = usage.idle_gpu_count(); idle > 0) {
    PrintNote(Counted(idle, "GPU"), idle == 1 ? " is" : " are",
              " held but idle; --idle-gpus says by whom, and for how long.");
  }
}

CommandResult ShowTop(const Arguments& arguments) {
  ApiClient client(arguments);
  client.AdoptClusterOf(arguments.Text("--service"));
  v1::DescribeUsageRequest request;
  std::string by = absl::AsciiStrToUpper(arguments.Text("WHAT"));
  by.pop_back();  // The API has the singular.
  request.set_by(by);
  request.set_sort(absl::AsciiStrToUpper(arguments.Text("--sort")));
  request.set_limit(arguments.Integer("--limit"));
  request.set_service(arguments.Text("--service"));
  ASSIGN_OR_RETURN(const auto usage, client.Call<v1::DescribeUsageResponse>(request));
  if (PrintIfJson(arguments, usage)) return kSuccess;
  if (arguments.Has("--idle-gpus")) {
    PrintIdleGpus(usage);
  } else {
    PrintRanking(usage, by);
  }
  return kSuccess;
}

}  // namespace

Command TopCommand() {
  return {
      .name = "top",
      .summary = "Show what tasks, services, jobs or hosts use now, beside what they reserve",
      .details =
          "The heaviest come first. Memory is the working set, as in `docker stats`. A task is "
          "not measured in its first seconds, or while its host is away. `berth task describe` "
          "shows what a finished task used.",
      .parameters = ClientParameters(
          {{.name = "WHAT",
            .help = "What each row stands for",
            .choices = {"tasks", "services", "jobs", "hosts"},
            .default_value = "tasks"},
           {.name = "--sort",
            .value = "RESOURCE",
            .help = "What to rank by",
            .choices = {"cpu", "memory", "gpu", "network"},
            .default_value = "cpu"},
           {.name = "--limit",
            .value = "N",
            .help = "The most rows to show",
            .kind = ValueKind::kInteger,
            .min = 1,
            .max = kPageSize,
            .default_value = "30"},
           {.name = "--service", .value = "SERVICE", .help = "Only tasks of this service"},
           {.name = "--idle-gpus",
            .help = "List the GPUs that are held but idle, in place of the rows"}}),
      .examples = {"berth top", "berth top services --sort memory", "berth top jobs --idle-gpus"},
      .run = ShowTop};
}

}  // namespace berth::cli

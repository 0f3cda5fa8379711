// What every operation costs at a usual size and at ten times it, and how long it holds up a call
// in another cluster.

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <set>

#include "tests/bench/scene.h"

namespace berth::bench {
namespace {

constexpr int kGrowth = 10;
constexpr int kMostRounds = 3;
constexpr double kLongestStallMillis = 25;

// A line of operations.txt, which explains the columns.
struct Operation {
  std::string name;
  std::string method;
  std::string request;
  std::string command;
  std::string kept;
};

std::vector<Operation> ReadOperations() {
  std::vector<Operation> operations;
  std::set<std::string> named;
  std::ifstream file(BERTH_OPERATIONS);
  for (std::string line; std::getline(file, line);) {
    if (line.empty() || line.starts_with('#')) continue;
    std::vector<std::string> cells = absl::StrSplit(line, '|');
    cells.resize(4);
    for (std::string& cell : cells) absl::StripAsciiWhitespace(&cell);
    const std::string method = cells[0].substr(0, cells[0].find(','));
    named.insert(MethodNamed(method).full_name());
    if (cells[1] != "-") operations.push_back({cells[0], method, cells[1], cells[2], cells[3]});
  }
  const google::protobuf::ServiceDescriptor& api = *MethodNamed("RunTask").service();
  for (int index = 0; index < api.method_count(); ++index) {
    Require(named.contains(api.method(index)->full_name()), BERTH_OPERATIONS, " lacks ",
            api.method(index)->name());
  }
  return operations;
}

// Follows a path such as tasks.task_arn, and takes the first of each list on the way.
std::string ValueAt(const Message& response, absl::string_view path) {
  const Message* message = &response;
  for (const absl::string_view name : absl::StrSplit(path, '.')) {
    const auto* field = message->GetDescriptor()->FindFieldByName(std::string(name));
    const google::protobuf::Reflection& reflection = *message->GetReflection();
    Require(
        field != nullptr && (!field->is_repeated() || reflection.FieldSize(*message, field) > 0),
        response.GetTypeName(), " has no ", path, ": ", response.ShortDebugString());
    if (field->message_type() == nullptr) {
      return field->is_repeated() ? reflection.GetRepeatedString(*message, field, 0)
                                  : reflection.GetString(*message, field);
    }
    message = field->is_repeated() ? &reflection.GetRepeatedMessage(*message, field, 0)
                                   : &reflection.GetMessage(*message, field);
  }
  return "";
}

enum class Route { kGrpc, kJson, kCli };

// An operation that a route lacks goes over gRPC untimed, since later ones may build on it.
void Perform(Scene& scene, const Operation& operation, Route route, Client& json,
             std::map<std::string, std::string>& variables) {
  const Method& method = MethodNamed(operation.method);
  const std::string name = operation.name.substr(operation.method.rfind('.') + 1);
  if (route == Route::kCli && !operation.command.empty()) {
    scene.Time(name + ", CLI", [&] {
      scene.testbed.RunCli(absl::StrSplit(absl::StrReplaceAll(operation.command, variables), ' '));
    });
    if (operation.kept.empty()) return;
  }

  const std::unique_ptr<Message> request = NewMessage(*method.input_type());
  const std::unique_ptr<Message> response = NewMessage(*method.output_type());
  Fill(*request, absl::StrReplaceAll(operation.request, variables));
  const bool as_json =
      route == Route::kJson && IsServedAsJson(method) && !absl::EndsWith(name, "gRPC only");
  const auto call = [&] {
    return (as_json ? json : scene.testbed.client()).Call(method, *request, *response);
  };
  if (as_json || route == Route::kGrpc) {
    scene.Measure(name + (as_json ? ", JSON" : ", gRPC"), call);
  } else {
    call();
  }
  if (operation.kept.empty()) return;
  const std::pair<std::string, std::string> kept = absl::StrSplit(operation.kept, '=');
  variables[kept.first] = ValueAt(*response, kept.second);
}

Costs CostsAt(const Plan& plan, int hosts, int tasks, Report& report) {
  Scene scene(plan, hosts, tasks);
  scene.Time("Nothing", [&] { absl::SleepFor(plan.sustained / 100); });
  RunLargeOperations(scene);

  scene.bystander.Take();
  absl::SleepFor(plan.sustained / 100);
  Samples usual = scene.bystander.Take();
  if (!usual.empty())
    report.Add(absl::StrCat("A bystander's RunTask beside ", hosts, " idle hosts"), usual, "ms");

  const std::vector<Operation> operations = ReadOperations();
  const std::unique_ptr<Client> json = Client::OverJson(scene.testbed.http_address(), 1);
  int pass = 0;
  // The JSON client goes first, because the server closes a connection that stays idle.
  for (const Route route : {Route::kJson, Route::kGrpc, Route::kCli}) {
    for (int round = 0; round < (route == Route::kCli ? 1 : std::min(plan.rounds, kMostRounds));
         ++round) {
      std::map<std::string, std::string> variables{{"$#", absl::StrCat(++pass)},
                                                   {"$FOLDER", scene.testbed.folder()}};
      for (const Operation& operation : operations)
        Perform(scene, operation, route, *json, variables);
    }
  }

  scene.Time("Back up, CLI", [&] {
    scene.testbed.RunCli({"backup", scene.testbed.folder() + "/backup"});
  });
  scene.Time("Disconnect all hosts", [&] {
    scene.testbed.KillLastFleet();
    Await("the hosts to go", [&] { return scene.testbed.Summary().connected_instances() == 0; });
  });
  return scene.costs;
}

}  // namespace

void MeasureOperations(const Plan& plan, Report& report) {
  // The scene's operations need a few hosts to work with.
  const int hosts = std::max(plan.instances, kGrowth);
  const Costs usual = CostsAt(plan, hosts, plan.tasks, report);
  const Costs large = CostsAt(plan, kGrowth * hosts, kGrowth * plan.tasks, report);

  std::vector<std::pair<double, std::string>> rows;
  for (const auto& [name, cost] : large) {
    const double before = Percentile(usual.at(name).millis, 50);
    const double after = Percentile(cost.millis, 50);
    const double stall = std::max(cost.stall_millis, usual.at(name).stall_millis);
    rows.emplace_back(stall, absl::StrFormat("%8.1f %10.2f %10.2f %7.1f  %s\n", stall, before,
                                             after, after / before, name));
  }
  std::ranges::sort(rows, std::greater());
  std::cerr << "stall ms   usual ms   large ms  growth  operation\n";
  for (const auto& [stall, row] : rows) std::cerr << row;

  report.Add("The bystander's slowest RunTask", {rows.front().first}, "ms",
             AtMost(kLongestStallMillis));
  const auto over =
      std::ranges::count_if(rows, [](const auto& row) { return row.first > kLongestStallMillis; });
  report.Add(absl::StrCat("  operations, of ", rows.size(), ", that held it up for longer"),
             {static_cast<double>(over)}, "");
}

}  // namespace berth::bench

// `berth tag`.

#include "cli/client/api_client.h"
#include "cli/client/resources.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

// Every tag command ends by showing the tags as they now are.
CommandResult ShowTags(const Arguments& arguments, ApiClient& client, const std::string& arn) {
  v1::ListTagsForResourceRequest request;
  request.set_resource_arn(arn);
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::ListTagsForResourceResponse>(request));
  if (PrintIfJson(arguments, response)) return kSuccess;
  Table table({"KEY", "VALUE"});
  for (const v1::Tag& tag : response.tags()) table.Add({tag.key(), tag.value()});
  Print(table.Render());
  return kSuccess;
}

CommandResult TagResource(const Arguments& arguments) {
  ApiClient client(arguments);
  v1::TagResourceRequest request;
  ASSIGN_OR_RETURN(*request.mutable_resource_arn(),
                   ResolveResource(client, arguments.Text("RESOURCE")));
  AddTags(arguments, "TAG", *request.mutable_tags());
  RETURN_IF_ERROR(client.Call<v1::TagResourceResponse>(request).status());
  return ShowTags(arguments, client, request.resource_arn());
}

CommandResult UntagResource(const Arguments& arguments) {
  ApiClient client(arguments);
  v1::UntagResourceRequest request;
  ASSIGN_OR_RETURN(*request.mutable_resource_arn(),
                   ResolveResource(client, arguments.Text("RESOURCE")));
  for (const std::string& key : arguments.List("KEY")) request.add_tag_keys(key);
  RETURN_IF_ERROR(client.Call<v1::UntagResourceResponse>(request).status());
  return ShowTags(arguments, client, request.resource_arn());
}

CommandResult ListTags(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const std::string arn, ResolveResource(client, arguments.Text("RESOURCE")));
  return ShowTags(arguments, client, arn);
}

}  // namespace

Command TagCommands() {
  const Parameter resource{.name = "RESOURCE", .help = kResourceForms, .required = true};
  const Parameter tags{.name = "TAG",
                       .help = "KEY=VALUE",
                       .kind = ValueKind::kPair,
                       .required = true,
                       .repeated = true};
  const Parameter keys{.name = "KEY", .help = "A tag's key", .required = true, .repeated = true};
  return {.name = "tag",
          .summary = "Add, remove and list the tags of a resource",
          .subcommands = {{.name = "add",
                           .summary = "Add tags, or replace their values",
                           .parameters = ClientParameters({resource, tags}),
                           .examples = {"berth tag add task/7f3a team=ml run=12",
                                        "berth tag add service/logs berth:drain=keep"},
                           .run = TagResource},
                          {.name = "remove",
                           .summary = "Remove tags",
                           .parameters = ClientParameters({resource, keys}),
                           .examples = {"berth tag remove definition/web:3 team"},
                           .run = UntagResource},
                          {.name = "list",
                           .summary = "List tags",
                           .parameters = ClientParameters({resource}),
                           .examples = {"berth tag list cluster/default"},
                           .run = ListTags}}};
}

}  // namespace berth::cli

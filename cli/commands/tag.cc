// `berth tag`.

#include "cli/commands/commands.h"
#include "cli/resources.h"
#include "cli/session.h"
#include "cli/terminal.h"

namespace berth::cli {
namespace {

// Every tag command ends by showing the tags as they now are.
Outcome ShowTags(const Arguments& arguments, Session& session, const std::string& arn) {
  v1::ListTagsForResourceRequest request;
  request.set_resource_arn(arn);
  ASSIGN_OR_RETURN(const auto response, session.Call<v1::ListTagsForResourceResponse>(request));
  if (PrintedJson(arguments, response)) return kSuccess;
  Table table({"KEY", "VALUE"});
  for (const v1::Tag& tag : response.tags()) table.Add({tag.key(), tag.value()});
  Print(table.Render());
  return kSuccess;
}

Outcome TagResource(const Arguments& arguments) {
  Session session(arguments);
  v1::TagResourceRequest request;
  ASSIGN_OR_RETURN(*request.mutable_resource_arn(), ArnOf(session, arguments.Text("RESOURCE")));
  AddTags(arguments, "TAG", *request.mutable_tags());
  RETURN_IF_ERROR(session.Call<v1::TagResourceResponse>(request).status());
  return ShowTags(arguments, session, request.resource_arn());
}

Outcome UntagResource(const Arguments& arguments) {
  Session session(arguments);
  v1::UntagResourceRequest request;
  ASSIGN_OR_RETURN(*request.mutable_resource_arn(), ArnOf(session, arguments.Text("RESOURCE")));
  for (const std::string& key : arguments.List("KEY")) request.add_tag_keys(key);
  RETURN_IF_ERROR(session.Call<v1::UntagResourceResponse>(request).status());
  return ShowTags(arguments, session, request.resource_arn());
}

Outcome ListTags(const Arguments& arguments) {
  Session session(arguments);
  ASSIGN_OR_RETURN(const std::string arn, ArnOf(session, arguments.Text("RESOURCE")));
  return ShowTags(arguments, session, arn);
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

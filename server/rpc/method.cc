#include "server/rpc/method.h"

#include "absl/hash/hash.h"
#include "base/check.h"
#include "berth/agent/v1/agent_link.pb.h"
#include "berth/v1/control_plane.pb.h"
#include "model/state.h"

namespace berth {
namespace {

const google::protobuf::FieldDescriptor* FindText(const google::protobuf::Descriptor& message,
                                                  const std::string& name) {
  const google::protobuf::FieldDescriptor* field = message.FindFieldByName(name);
  const bool is_text = field != nullptr && !field->is_repeated() &&
                       field->type() == google::protobuf::FieldDescriptor::TYPE_STRING;
  return is_text ? field : nullptr;
}

}  // namespace

void MethodTable::Add(const Method& method) {
  const google::protobuf::MethodDescriptor& rpc = *method.descriptor;
  Method& added = methods_.emplace_back(method);
  added.name =
      rpc.file()->package() == "berth.v1" ? rpc.name() : rpc.service()->name() + "." + rpc.name();
  added.client_token = rpc.input_type()->FindFieldByName("client_token");
  added.owner = FindText(*rpc.input_type(), "cluster");
  if (added.owner == nullptr) added.owner = FindText(*rpc.input_type(), "job_queue");
  added.request_token = FindText(*rpc.input_type(), "next_token");
  if (added.request_token != nullptr)
    added.response_token = FindText(*rpc.output_type(), "next_token");
  BERTH_CHECK(by_name_.emplace(added.name, &added).second);
}

void MethodTable::Add(const StreamMethod& method) {
  BERTH_CHECK(FindStream(method.descriptor->name()) == nullptr);
  streams_.push_back(method);
}

const Method* MethodTable::FindMethod(absl::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const StreamMethod* MethodTable::FindStream(absl::string_view name) const {
  for (const StreamMethod& method : streams_) {
    if (method.descriptor->name() == name) return &method;
  }
  return nullptr;
}

const google::protobuf::MethodDescriptor* MethodTaking(
    const google::protobuf::Descriptor& request) {
  // The linker keeps a file's descriptors only if something refers to them, and these two files
  // have no messages to refer to.
  const google::protobuf::DescriptorPool& pool = *request.file()->pool();
  const google::protobuf::MethodDescriptor* found = nullptr;
  for (const google::protobuf::FileDescriptor* file :
       {request.file(),
        pool.FindFileByName(descriptor_table_berth_2fv1_2fcontrol_5fplane_2eproto.filename),
        pool.FindFileByName(descriptor_table_berth_2fagent_2fv1_2fagent_5flink_2eproto.filename)}) {
    for (int i = 0; file->service_count() > 0 && i < file->service(0)->method_count(); ++i) {
      if (file->service(0)->method(i)->input_type() == &request)
        found = file->service(0)->method(i);
    }
  }
  BERTH_CHECK(found != nullptr);
  return found;
}

size_t FlowOf(const Method& method, const google::protobuf::Message& request) {
  if (method.owner == nullptr) return absl::HashOf(&method);
  std::string scratch;
  return FlowOf(request.GetReflection()->GetStringReference(request, method.owner, &scratch));
}

size_t FlowOf(absl::string_view owner) {
  return absl::HashOf(owner.empty() ? kDefaultCluster : owner.substr(owner.rfind('/') + 1));
}

}  // namespace berth

#include <absl/strings/match.h>
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/support/channel_arguments.h>

#include <array>
#include <deque>
#include <optional>

#include "base/files.h"
#include "berth/ec2/v1/ec2.pb.h"
#include "berth/logs/v1/logs.pb.h"
#include "berth/secretsmanager/v1/secrets_manager.pb.h"
#include "berth/ssm/v1/ssm.pb.h"
#include "berth/v1/control_plane.pb.h"
#include "berth/v1/overview.pb.h"
#include "protocol/channel.h"
#include "tests/bench/client.h"
#include "tests/bench/require.h"

namespace berth::bench {
namespace {

class GrpcClient final : public Client {
 public:
  GrpcClient(const std::string& address, int connections, int calls_on_each,
             const Credentials& credentials) {
    if (!credentials.ca_file.empty()) {
      security_ = {.tls = true,
                   .ca_pem = ReadFile(credentials.ca_file).value(),
                   .bearer = credentials.key_id + ":" + credentials.secret};
    }
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    // Or the channels would share one connection.
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    // As in the JSON client, a call is sent once.
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
    for (int i = 0; i < connections; ++i) {
      const auto channel = OpenChannel(address, security_, arguments);
      Require(channel->WaitForConnected(Deadline()), "cannot connect to ", address);
      for (int call = 0; call < calls_on_each; ++call) connections_.emplace_back(channel);
    }
  }

 private:
  struct Connection {
    explicit Connection(const std::shared_ptr<grpc::Channel>& channel) : stub(channel) {}

    grpc::GenericStub stub;
    std::optional<grpc::ClientContext> context;
    std::string* body = nullptr;
    grpc::ByteBuffer reply;
    grpc::Status status;
  };

  static std::chrono::system_clock::time_point Deadline() {
    return absl::ToChronoTime(absl::Now() + kPatience);
  }

  std::string Encode(const Method& /*method*/, const Message& request) const override {
    return request.SerializeAsString();
  }

  void Exchange(const Method& called, std::span<std::string> bodies) override {
    const std::string& method = called.name();
    const std::string path = absl::StrCat("/", called.service()->full_name(), "/", method);
    const absl::Time give_up = absl::Now() + kPatience;
    size_t sent = 0;
    const auto send_next = [&](Connection& connection) {
      if (sent == bodies.size()) return;
      connection.body = &bodies[sent++];
      const grpc::Slice slice(*connection.body);
      AddBearerToken(security_.bearer, connection.context.emplace());
      const auto call = connection.stub.PrepareUnaryCall(&*connection.context, path,
                                                         grpc::ByteBuffer(&slice, 1), &queue_);
      call->StartCall();
      call->Finish(&connection.reply, &connection.status, &connection);
    };
    for (Connection& connection : connections_) send_next(connection);
    for (size_t answered = 0; answered < bodies.size();) {
      void* tag = nullptr;
      bool ok = false;
      Require(queue_.AsyncNext(&tag, &ok, Deadline()) == grpc::CompletionQueue::GOT_EVENT, method,
              " was not answered");
      Connection& connection = *static_cast<Connection*>(tag);
      const grpc::StatusCode code = connection.status.error_code();
      if ((patient && code == grpc::StatusCode::RESOURCE_EXHAUSTED) ||
          (persistent && code == grpc::StatusCode::UNAVAILABLE && absl::Now() < give_up)) {
        absl::SleepFor(absl::Milliseconds(100));
        --sent;
        send_next(connection);
        continue;
      }
      ++answered;
      Require(connection.status.ok(), method, " failed: ", connection.status.error_message());
      grpc::Slice slice;
      Require(connection.reply.DumpToSingleSlice(&slice).ok(), method, " has no reply");
      connection.body->assign(reinterpret_cast<const char*>(slice.begin()), slice.size());
      send_next(connection);
    }
  }

  void Decode(const std::string& body, Message& response) const override {
    Require(response.ParseFromString(body), "a reply is not a ", response.GetTypeName());
  }

  ChannelSecurity security_;
  grpc::CompletionQueue queue_;
  std::deque<Connection> connections_;
};

}  // namespace

const Method& MethodNamed(absl::string_view name) {
  // The linker keeps a file's descriptors only if something refers to them.
  static const std::array kFiles{
      descriptor_table_berth_2fv1_2fcontrol_5fplane_2eproto.filename,
      ec2::v1::CreateSecurityGroupRequest::descriptor()->name().c_str(),
      logs::v1::CreateLogGroupRequest::descriptor()->name().c_str(),
      secretsmanager::v1::CreateSecretRequest::descriptor()->name().c_str(),
      ssm::v1::PutParameterRequest::descriptor()->name().c_str(),
      v1::MapFleetRequest::descriptor()->name().c_str()};
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  const Method* method =
      absl::StrContains(name, '.')
          ? pool.FindMethodByName(std::string(name))
          : pool.FindFileByName(kFiles[0])->service(0)->FindMethodByName(std::string(name));
  Require(method != nullptr, "there is no method ", name);
  return *method;
}

std::unique_ptr<Client> Client::OverGrpc(const std::string& address, int connections,
                                         const Credentials& credentials) {
  return std::make_unique<GrpcClient>(address, connections, 1, credentials);
}

std::unique_ptr<Client> Client::Pipelined(const std::string& address, int calls) {
  return std::make_unique<GrpcClient>(address, 1, calls, Credentials());
}

}  // namespace berth::bench

#include "tests/bench/watchers.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "berth/v1/streams.pb.h"
#include "protocol/channel.h"
#include "tests/bench/require.h"

namespace berth::bench {

Watchers::Watchers(const std::string& address, const std::string& cluster, int count) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto channel = OpenChannel(address, {}, arguments);
  v1::WatchEventsRequest request;
  request.set_cluster(cluster);
  for (int started = 0; started < count; ++started) {
    readers_.emplace_back([this, channel, request, &context = contexts_.emplace_back()] {
      grpc::CompletionQueue queue;
      const auto completes = [&] {
        void* tag = nullptr;
        bool ok = false;
        return queue.Next(&tag, &ok) && ok;
      };
      const auto call = grpc::GenericStub(channel).PrepareCall(
          &context, "/berth.v1.ControlPlane/WatchEvents", &queue);
      call->StartCall(this);
      const grpc::Slice slice(request.SerializeAsString());
      grpc::ByteBuffer buffer(&slice, 1);
      Require(completes() && (call->Write(buffer, this), completes()), "cannot watch events");
      for (bool first = true; call->Read(&buffer, this), completes(); first = false) {
        if (first) ++greeted_;
      }
    });
  }
  Await("the watchers", [&] { return greeted_ == count; });
}

Watchers::~Watchers() {
  for (grpc::ClientContext& context : contexts_) context.TryCancel();
}

}  // namespace berth::bench

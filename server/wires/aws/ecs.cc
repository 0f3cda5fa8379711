#include "server/wires/aws/services.h"

namespace berth {

AwsService EcsService() {
  return {.name = "ECS",
          .signing_name = "ecs",
          .protocol = JsonProtocol{"AmazonEC2ContainerServiceV20141113."},
          .docs_page = "docs/reference/ecs-compatibility.md",
          .refused = {{"ExecuteCommand", "needs AWS Systems Manager; use `berth exec TASK`"}}};
}

}  // namespace berth

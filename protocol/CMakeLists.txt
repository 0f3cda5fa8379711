berth_library(protocol berth_base berth_proto)
target_link_libraries(berth_protocol PRIVATE gRPC::grpc++)

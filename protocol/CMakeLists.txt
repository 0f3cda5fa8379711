berth_library(protocol berth_base)
target_link_libraries(berth_protocol PRIVATE gRPC::grpc++)

# Beast is slow to compile, and shares few headers with its neighbours.
berth_library(base absl::status absl::statusor absl::strings absl::str_format absl::time
              absl::flat_hash_map absl::flat_hash_set absl::btree absl::cleanup Threads::Threads
              ALONE http/request_parser.cc)
target_link_libraries(berth_base PRIVATE spdlog::spdlog Boost::headers OpenSSL::SSL gRPC::grpc++)

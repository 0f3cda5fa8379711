berth_library(base absl::status absl::statusor absl::strings absl::str_format absl::time
              absl::flat_hash_map absl::flat_hash_set absl::btree absl::cleanup Threads::Threads)
target_link_libraries(berth_base PRIVATE spdlog::spdlog Boost::headers OpenSSL::SSL gRPC::grpc++)

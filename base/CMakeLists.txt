# Alone, the client makes only the programs that use it load libcurl.
berth_library(base absl::status absl::statusor absl::strings absl::str_format absl::time
              absl::flat_hash_map absl::flat_hash_set absl::btree absl::cleanup Threads::Threads
              ALONE http/http_client.cc)
target_link_libraries(berth_base PRIVATE spdlog::spdlog Boost::headers OpenSSL::SSL CURL::libcurl)

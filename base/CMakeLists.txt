# Alone, the client makes only the programs that use it load libcurl.
berth_library(base absl::status absl::statusor absl::strings absl::str_format absl::time
              absl::flat_hash_map absl::flat_hash_set absl::btree absl::cleanup Threads::Threads
              ALONE http/http_client.cc)
target_link_libraries(berth_base PRIVATE spdlog::spdlog Boost::headers OpenSSL::SSL CURL::libcurl
                                         PkgConfig::ZSTD)
# Asio's TLS stream would otherwise take its timers from Boost.DateTime, which is slow to compile.
target_compile_definitions(berth_base PRIVATE BOOST_ASIO_DISABLE_BOOST_DATE_TIME)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(berth_bench ${sources})
target_link_libraries(berth_bench PRIVATE PkgConfig::JEMALLOC berth_codec berth_protocol berth_packing gRPC::grpc++
                                          OpenSSL::SSL)
target_compile_definitions(berth_bench PRIVATE BERTH_PEER_DRIVERS="${CMAKE_CURRENT_SOURCE_DIR}/peers"
                                               BERTH_OPERATIONS="${CMAKE_CURRENT_SOURCE_DIR}/operations.txt")
berth_batch(berth_bench)
berth_warnings(berth_bench)
add_dependencies(berth_bench berth)

# Every case at a tiny size. It checks each placement, and judges no time.
add_test(NAME bench.smoke
         COMMAND berth_bench --smoke $<TARGET_FILE:berth> ${CMAKE_CURRENT_BINARY_DIR} all)
set_tests_properties(bench.smoke PROPERTIES TIMEOUT 300)

# With CLI11, this one file takes as long as a batch.
berth_library(cli berth_server berth_agent ALONE framework/dispatch.cc)
target_link_libraries(berth_cli PRIVATE CLI11::CLI11 gRPC::grpc++)
# Nothing here is hot, and CLI11 takes twice as long to compile at -O2.
if(NOT BERTH_SANITIZE)
  target_compile_options(berth_cli PRIVATE -O1)
endif()

add_executable(berth main.cc)
# The server frees on one thread much of what it allocates on another. With glibc's allocator a task
# costs it a fifth more CPU. Sanitizers bring their own.
if(NOT BERTH_SANITIZE)
  target_link_libraries(berth PRIVATE PkgConfig::JEMALLOC)
endif()
target_link_libraries(berth PRIVATE berth_cli)
berth_warnings(berth)
set_target_properties(berth PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# With CLI11, this one file takes as long as a batch.
berth_library(cli berth_server berth_agent ALONE framework/dispatch.cc)
target_link_libraries(berth_cli PRIVATE CLI11::CLI11 gRPC::grpc++ PkgConfig::RE2)
# Nothing here is hot, and CLI11 takes twice as long to compile at -O2.
if(NOT BERTH_SANITIZE)
  target_compile_options(berth_cli PRIVATE -O1)
endif()

# `berth agent install` and `berth server install` write the same files as the package has.
function(read_packaged variable file)
  file(READ ${PROJECT_SOURCE_DIR}/deploy/${file} text)
  set(${variable} "${text}" PARENT_SCOPE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/deploy/${file})
endfunction()
read_packaged(agent_unit systemd/berth-agent.service)
read_packaged(server_unit systemd/berth-server.service)
read_packaged(server_config debian/server.yaml)
configure_file(commands/install/packaged_files.h.in generated/packaged_files.h @ONLY)
target_include_directories(berth_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_executable(berth main.cc)
# The server frees on one thread much of what it allocates on another. With glibc's allocator a task
# costs it a fifth more CPU. Sanitizers bring their own.
if(NOT BERTH_SANITIZE)
  target_link_libraries(berth PRIVATE PkgConfig::JEMALLOC)
endif()
target_link_libraries(berth PRIVATE berth_cli)
berth_warnings(berth)
set_target_properties(berth PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

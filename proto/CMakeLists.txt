# Only messages are generated. Servers and clients call gRPC's generic interfaces with the service
# descriptors, which keeps gRPC's headers out of all but a few transport files.

file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
foreach(proto ${protos})
  string(REGEX REPLACE "\\.proto$" ".pb" stem ${CMAKE_CURRENT_BINARY_DIR}/${proto})
  add_custom_command(
    OUTPUT ${stem}.cc ${stem}.h
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
            ${proto}
    DEPENDS ${proto}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  list(APPEND sources ${stem}.cc)
endforeach()

add_library(berth_proto STATIC ${sources})
berth_batch(berth_proto PER_FILE schemas file_default_instances)
target_include_directories(berth_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(berth_proto PUBLIC protobuf::libprotobuf)
target_compile_definitions(berth_proto INTERFACE BERTH_VERSION="${PROJECT_VERSION}")

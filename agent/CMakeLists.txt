set(pause_source ${PROJECT_SOURCE_DIR}/agent/runtime/docker/pause.c)
file(RELATIVE_PATH pause_image ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/agent/runtime/docker/pause_image.cc)
berth_library(agent berth_protocol berth_proto ALONE ${pause_image})
target_link_libraries(berth_agent PRIVATE gRPC::grpc++ CURL::libcurl nlohmann_json::nlohmann_json
                                          ${CMAKE_DL_LIBS})

# The pause program runs in an image that holds nothing else, so it is static, and takes none of the
# build's own flags. pause_image.cc embeds it.
set(pause ${CMAKE_CURRENT_BINARY_DIR}/pause)
add_custom_command(
  OUTPUT ${pause}
  COMMAND ${CMAKE_C_COMPILER} -Os -static -s -o ${pause} ${pause_source}
  DEPENDS ${pause_source})
set_source_files_properties(${pause_image} PROPERTIES
                            OBJECT_DEPENDS ${pause} COMPILE_DEFINITIONS BERTH_PAUSE_PATH="${pause}")

berth_library(agent berth_protocol berth_proto ALONE runtime/docker/pause_image.cc)
target_link_libraries(berth_agent PRIVATE gRPC::grpc++ nlohmann_json::nlohmann_json PkgConfig::RE2
                                          ${CMAKE_DL_LIBS})

# The pause program runs in an image that holds nothing else, so it is static, and takes none of the
# build's own flags. pause_image.cc embeds it.
set(pause ${CMAKE_CURRENT_BINARY_DIR}/pause)
add_custom_command(
  OUTPUT ${pause}
  COMMAND ${CMAKE_C_COMPILER} -Os -static -s -o ${pause}
          ${CMAKE_CURRENT_SOURCE_DIR}/runtime/docker/pause.c
  DEPENDS runtime/docker/pause.c)
set_source_files_properties(runtime/docker/pause_image.cc PROPERTIES
                            OBJECT_DEPENDS ${pause} COMPILE_DEFINITIONS BERTH_PAUSE_PATH="${pause}")

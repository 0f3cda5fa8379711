# The macros of ldns would reach the files after it.
berth_library(server berth_codec berth_scheduler berth_storage ALONE wires/dns/dns_zone.cc)
target_link_libraries(berth_server PRIVATE gRPC::grpc++ gRPC::grpc++_reflection
                                           prometheus-cpp::core Boost::headers OpenSSL::SSL
                                           PkgConfig::LDNS PkgConfig::RE2 pugixml::pugixml)

# The console's files are served as they are, so the build needs no Node.js.
set(web ${CMAKE_CURRENT_SOURCE_DIR}/wires/console/web)
file(GLOB_RECURSE assets CONFIGURE_DEPENDS RELATIVE ${web}
     ${web}/*.html ${web}/*.css ${web}/*.js ${web}/*.svg)
list(TRANSFORM assets PREPEND ${web}/ OUTPUT_VARIABLE asset_paths)
add_custom_command(
  OUTPUT console_assets.cc
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${web} "-DFILES=${assets}" -DOUTPUT=console_assets.cc
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${asset_paths} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  VERBATIM)
target_sources(berth_server PRIVATE console_assets.cc)

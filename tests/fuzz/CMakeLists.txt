# berth_fuzzer(NAME DEPENDENCY...): NAME_fuzzer, from NAME_fuzzer.cc, and the target fuzz_NAME, which
# runs it from the inputs in seeds/NAME. Without BERTH_FUZZ it is only compiled, so it cannot rot.
function(berth_fuzzer name)
  if(BERTH_FUZZ)
    add_executable(${name}_fuzzer ${name}_fuzzer.cc)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
    add_custom_target(
      fuzz_${name}
      COMMAND ${CMAKE_COMMAND} -E make_directory corpus/${name}
      COMMAND ${name}_fuzzer -max_total_time=${BERTH_FUZZ_SECONDS} -timeout=5 -max_len=8192
              -print_funcs=0 corpus/${name} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name}
      USES_TERMINAL)
  else()
    add_library(${name}_fuzzer OBJECT ${name}_fuzzer.cc)
    target_compile_options(${name}_fuzzer PRIVATE -O0)
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
  berth_warnings(${name}_fuzzer)
endfunction()

set(BERTH_FUZZ_SECONDS 60 CACHE STRING "How long each fuzz_NAME target runs")

berth_fuzzer(json berth_codec)
berth_fuzzer(document berth_codec)
berth_fuzzer(query berth_scheduler)
berth_fuzzer(http berth_base)

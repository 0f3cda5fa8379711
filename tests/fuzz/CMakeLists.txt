function(berth_replayer name)
  add_executable(${name}_replay ${name}_fuzzer.cc)
  target_link_libraries(${name}_replay PRIVATE replay_main ${ARGN})
  target_compile_options(${name}_replay PRIVATE -O0)
  berth_warnings(${name}_replay)
endfunction()

# berth_fuzzer(NAME DEPENDENCY...): NAME_fuzzer, from NAME_fuzzer.cc, and the target fuzz_NAME, which
# runs it from the inputs in seeds/NAME. Without BERTH_FUZZ it makes NAME_replay and the test
# fuzz.NAME, which gives the fuzzer each of those inputs once.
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
    target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
    berth_warnings(${name}_fuzzer)
  else()
    berth_replayer(${name} ${ARGN})
    add_test(NAME fuzz.${name} COMMAND ${name}_replay ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
  endif()
endfunction()

set(BERTH_FUZZ_SECONDS 60 CACHE STRING "How long each fuzz_NAME target runs")

if(NOT BERTH_FUZZ)
  add_library(replay_main OBJECT replay.cc)
  berth_warnings(replay_main)
  berth_replayer(planted)
  # 134 is the exit code of a program that has aborted.
  add_test(NAME fuzz.a_planted_bug_is_caught
           COMMAND sh -c "ulimit -c 0; \"$0\" \"$1\"; test $? = 134" $<TARGET_FILE:planted_replay>
                   ${CMAKE_CURRENT_SOURCE_DIR}/seeds/json)
endif()

berth_fuzzer(json berth_codec)
berth_fuzzer(document berth_codec)
berth_fuzzer(query berth_scheduler)
berth_fuzzer(http berth_base)

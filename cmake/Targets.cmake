# The kinds of target that the project has. Each takes the .cc files of its folder, so adding a
# file needs no edit here.

function(berth_warnings target)
  # Designated initialisers that leave members at their defaults are the house style. GCC 12
  # raises -Wrestrict falsely inside std::string in C++20 (its bug 105329).
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                                           $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
                                           $<$<BOOL:${BERTH_WERROR}>:-Werror>)
endfunction()

# berth_library(NAME DEPENDENCY...): the library berth_NAME, from this folder and those below it.
function(berth_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(berth_${name} STATIC ${sources})
  target_include_directories(berth_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(berth_${name} PUBLIC ${ARGN})
  berth_warnings(berth_${name})
endfunction()

# berth_test(FOLDER DEPENDENCY...): one GoogleTest binary, FOLDER_test, from tests/FOLDER.
function(berth_test folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Tests run for milliseconds and would take seconds each to optimise.
  target_compile_options(${folder}_test PRIVATE -O0)
  berth_warnings(${folder}_test)
  set(timeout 120)
  if(BERTH_SANITIZE)
    set(timeout 1200)
  endif()
  gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT ${timeout})
endfunction()

# The kinds of target that the project has. Each takes the .cc files of its folder, so adding a
# file needs no edit here.

function(berth_warnings target)
  # Designated initialisers that leave members at their defaults are the house style. GCC 12
  # raises -Wrestrict falsely inside std::string in C++20 (its bug 105329).
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                                           $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
                                           $<$<BOOL:${BERTH_WERROR}>:-Werror>)
  # From GCC 13 this is raised falsely for any call that takes a temporary and returns a reference.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    target_compile_options(${target} PRIVATE -Wno-dangling-reference)
  endif()
  # Debian 13's Abseil deprecates functions whose replacements Debian 12's lacks.
  if(absl_VERSION VERSION_GREATER_EQUAL 20240000)
    target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
  endif()
endfunction()

# berth_batch(TARGET [ALONE FILE...] [PER_FILE NAME...]): compiles the target's sources a few at a
# time, since nearly all of a file's cost is its headers. Small folders share a batch, so private
# names must differ throughout a target. Each NAME is renamed in each file so that it does, and each
# FILE is compiled by itself.
#
# CMake's own UNITY_BUILD writes absolute paths, so checkouts would not share ccache's results.
function(berth_batch target)
  if(NOT BERTH_UNITY)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ALONE;PER_FILE")
  set(max_files 12)
  # GCC takes an included .cc file for a header, whose classes must not hold private types.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR} ${source})
    if(NOT name IN_LIST arg_ALONE)
      cmake_path(GET source PARENT_PATH parent)
      cmake_path(IS_PREFIX CMAKE_CURRENT_BINARY_DIR ${source} generated)
      set(root ${PROJECT_SOURCE_DIR})
      if(generated)
        set(root ${CMAKE_CURRENT_BINARY_DIR})
      endif()
      file(RELATIVE_PATH folder ${root} ${parent})
      file(RELATIVE_PATH include ${root} ${source})
      list(APPEND folders ${folder})
      list(APPEND in_${folder} ${include})
      set_source_files_properties(${source} PROPERTIES HEADER_FILE_ONLY ON)
    endif()
  endforeach()

  # Each folder joins the first earlier one that has room for all of its files.
  list(REMOVE_DUPLICATES folders)
  set(groups "")
  foreach(folder ${folders})
    set(joined FALSE)
    foreach(group ${groups})
      set(together ${in_${group}} ${in_${folder}})
      list(LENGTH together files)
      if(files LESS_EQUAL max_files)
        set(in_${group} ${together})
        set(joined TRUE)
        break()
      endif()
    endforeach()
    if(NOT joined)
      list(APPEND groups ${folder})
    endif()
  endforeach()

  foreach(folder ${groups})
    list(LENGTH in_${folder} files)
    math(EXPR batches "(${files} + ${max_files} - 1) / ${max_files}")
    foreach(batch RANGE 1 ${batches})
      math(EXPR first "(${batch} - 1) * ${files} / ${batches}")
      math(EXPR last "${batch} * ${files} / ${batches} - 1")
      set(text "")
      foreach(index RANGE ${first} ${last})
        foreach(name ${arg_PER_FILE})
          string(APPEND text "#undef ${name}\n#define ${name} ${name}_${index}\n")
        endforeach()
        list(GET in_${folder} ${index} include)
        string(APPEND text "#include \"${include}\"\n")
      endforeach()
      string(REPLACE / _ stem ${folder})
      set(path ${CMAKE_CURRENT_BINARY_DIR}/batches/${target}/${stem}_${batch}.cc)
      # It leaves a file alone that has this content already.
      file(CONFIGURE OUTPUT ${path} CONTENT "${text}" @ONLY)
      target_sources(${target} PRIVATE ${path})
    endforeach()
  endforeach()
endfunction()

# berth_library(NAME DEPENDENCY... [ALONE FILE...]): the library berth_NAME, from this folder and
# those below it.
function(berth_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" ALONE)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(berth_${name} STATIC ${sources})
  target_include_directories(berth_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(berth_${name} PUBLIC ${arg_UNPARSED_ARGUMENTS})
  berth_batch(berth_${name} ALONE ${arg_ALONE})
  berth_warnings(berth_${name})
endfunction()

# berth_test(FOLDER DEPENDENCY...): one GoogleTest binary, FOLDER_test, from tests/FOLDER.
function(berth_test folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Tests run for milliseconds and would take seconds each to optimise.
  target_compile_options(${folder}_test PRIVATE -O0)
  berth_batch(${folder}_test)
  berth_warnings(${folder}_test)
  set(timeout 120)
  if(BERTH_SANITIZE)
    set(timeout 1200)
  endif()
  gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT ${timeout})
endfunction()

cmake_minimum_required(VERSION 3.25)
project(Berth VERSION 0.1.0 LANGUAGES C CXX)

option(BERTH_BUILD_TESTS "Build the tests and benchmarks" OFF)
option(BERTH_FUZZ "Build the fuzzers, with clang++ and sanitizers" OFF)
set(BERTH_SANITIZE "" CACHE STRING "address or thread; see scripts/sanitize")
option(BERTH_UNITY "Compile the files of a library in batches" ON)
option(BERTH_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

foreach(layer base proto protocol codec model storage scheduler server agent cli)
  add_subdirectory(${layer})
endforeach()
include(cmake/Install.cmake)

if(BERTH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
elseif(BERTH_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

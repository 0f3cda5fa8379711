# Compiler flags, and the tools that keep a build on two cores quick.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
# -g1 gives stack traces at a fraction of the cost of -g.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")

if(BERTH_FUZZ)
  add_compile_options(-O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

if(BERTH_SANITIZE)
  # Optimising instrumented code takes longer than the tests then save. NDEBUG stays, since it
  # changes the layout of types that Debian's libraries share.
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1 -DNDEBUG")
  if(BERTH_SANITIZE STREQUAL address)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    # Linked in, they come before a test's LD_PRELOAD, and share one log.
    add_link_options(-static-libasan -static-libubsan)
  else()
    set(sanitizers -fsanitize=${BERTH_SANITIZE})
    # Asio has fences, which TSan does not follow. That could only add reports.
    add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
    # Told of TSan, protobuf's headers add members to its maps that Debian's library lacks. The
    # standard library still has to know.
    add_compile_options(-U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1)
  endif()
  add_compile_options(${sanitizers})
  add_link_options(${sanitizers})
endif()

# Relative paths let checkouts in different folders share one cache.
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD AND NOT BERTH_FUZZ)
  add_link_options(-fuse-ld=mold)
endif()

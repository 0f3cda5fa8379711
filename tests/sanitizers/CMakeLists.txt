if(BERTH_SANITIZE)
  add_executable(planted_bugs planted_bugs.cc)
  target_link_libraries(planted_bugs PRIVATE Threads::Threads)
  # What scripts/sanitize runs under TSan.
  add_custom_target(threaded_tests)
  add_dependencies(threaded_tests threads_test storage_test drivers_test)
endif()

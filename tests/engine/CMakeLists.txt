berth_test(engine berth_support berth_packing)
# Every file here includes the same large headers, so they are compiled a few files at a time.
set_target_properties(engine_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
# Its view of the model has names that tests use for types of their own.
set_source_files_properties(world/batch.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

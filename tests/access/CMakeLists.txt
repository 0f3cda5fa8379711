berth_test(access berth_server)
# Every file here includes the same large headers.
set_target_properties(access_test PROPERTIES UNITY_BUILD ON)

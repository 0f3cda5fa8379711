berth_test(access berth_server)

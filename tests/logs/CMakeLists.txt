berth_test(logs berth_server)

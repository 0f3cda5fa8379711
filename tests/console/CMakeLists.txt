berth_test(console berth_server)

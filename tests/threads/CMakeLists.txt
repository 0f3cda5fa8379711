berth_test(threads berth_server berth_agent)

berth_test(base berth_protocol)

berth_test(storage berth_support)

berth_test(engine berth_support berth_packing)

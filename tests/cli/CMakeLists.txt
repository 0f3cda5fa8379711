berth_test(cli berth_cli)

# The fakes, builders and oracles that tests/engine and tests/sim share.
berth_library(support berth_server)

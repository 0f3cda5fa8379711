# The fakes, builders and oracles that tests/engine, tests/storage and tests/sim share.
berth_library(support berth_server)

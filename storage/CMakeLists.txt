berth_library(storage berth_model RocksDB::rocksdb-shared PkgConfig::LZ4)

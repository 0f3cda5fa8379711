berth_library(model berth_protocol berth_proto)

berth_library(server berth_codec berth_scheduler berth_storage)
target_link_libraries(berth_server PRIVATE gRPC::grpc++ gRPC::grpc++_reflection
                                           prometheus-cpp::core Boost::headers OpenSSL::SSL
                                           PkgConfig::LDNS CURL::libcurl pugixml::pugixml)

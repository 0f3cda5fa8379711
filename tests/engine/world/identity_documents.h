#pragma once

#include <string>

#include "berth/agent/v1/messages.pb.h"

// Stands in for the key with which AWS signs instance identity documents.
namespace berth {

// Returns the path of a file that holds the key's certificate.
const std::string& IdentityCertificateFile();

// Gives the Hello a signed document of this instance.
void AddIdentityDocument(const std::string& instance_id, agent::v1::Hello& hello);

}  // namespace berth

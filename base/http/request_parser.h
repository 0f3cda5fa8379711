#pragma once

#include <memory>
#include <string>

#include "absl/strings/string_view.h"
#include "base/http/http_server.h"

namespace berth {

// Turns one connection's bytes into requests, within the limits on size. It does no I/O.
class RequestParser {
 public:
  enum class Progress {
    kNeedsMore,
    kAwaitsContinue,  // The client holds back its body until it gets "100 Continue".
    kComplete,        // Call TakeRequest.
    kRefused,         // Send refusal(), and parse no more.
  };

  explicit RequestParser(const HttpLimits& limits);
  ~RequestParser();

  // Parses up to the end of one request, and keeps what follows for the next call.
  Progress Feed(absl::string_view bytes);

  // Whether any of the next request has arrived.
  bool HasBegun() const;

  // Whether the client of the complete request will reuse the connection.
  bool KeepsAlive() const;

  HttpRequest TakeRequest();

  const HttpResponse& refusal() const { return refusal_; }

 private:
  class Message;

  Progress Refuse(int status, absl::string_view message);
  Progress CheckProgress();

  const HttpLimits limits_;
  std::unique_ptr<Message> message_;
  std::string unparsed_;
  HttpResponse refusal_;
};

}  // namespace berth

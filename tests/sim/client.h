#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "server/api/call.h"
#include "tests/sim/stage.h"

namespace berth::sim {

class Server;

// The API's users. Requests and replies can be lost, and a call is repeated until it is answered.
// They remember what they were promised.
class Client {
 public:
  // What must stay true of the state after a call has succeeded.
  using Fact = std::function<bool(Call&)>;

  struct Errand {
    // What it changes. A later errand about the same thing overrides this one's fact.
    std::string subject;
    std::string method;
    std::string request;  // The inside of a YAML map.
    // Hears of the first answer, if that is a success, and returns what it promises, if anything.
    std::function<Fact(const google::protobuf::Message& response)> on_success;
    // What must be the same in all successful answers to requests about this subject.
    std::function<std::string(const google::protobuf::Message& response)> result_of;
  };

  Client(Stage& stage, Server& server) : stage_(stage), server_(server) {}

  // Does nothing while an errand about the same subject is unanswered.
  void Send(Errand errand);
  bool idle() const { return busy_.empty(); }

  void CheckFacts(Call& call);

 private:
  struct Pending;
  struct Promised {
    std::string what;
    Fact holds;
  };

  void Attempt(const std::shared_ptr<Pending>& pending);
  void Deliver(const std::shared_ptr<Pending>& pending, int life);
  void OnAnswer(Pending& pending, const absl::StatusOr<MessagePtr>& answer);

  Stage& stage_;
  Server& server_;
  // Each by subject.
  std::set<std::string> busy_;
  std::map<std::string, Promised> facts_;
  std::map<std::string, std::string> results_;
};

// Makes a call that changes nothing and must succeed, within a turn.
void Read(Call& call, absl::string_view method, const google::protobuf::Message& request,
          google::protobuf::Message& response);

}  // namespace berth::sim

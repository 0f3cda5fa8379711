#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// JSON and YAML both parse into this tree. A scalar keeps the text that was written, because only
// the field that receives it knows whether 010 is a number.
namespace berth {

inline constexpr size_t kMaxTreeDepth = 32;
inline constexpr size_t kMaxListLength = 10'000;
// These two limits count a YAML alias's contents again each time that the alias is used.
inline constexpr size_t kMaxTreeValues = 100'000;
inline constexpr size_t kMaxTreeTextBytes = size_t{4} * 1024 * 1024;

struct Node {
  enum class Kind { kNull, kScalar, kList, kObject };

  // Returns the object's member that has this key, ignoring case, or null.
  Node* Find(absl::string_view name);
  // Returns the value of a scalar that is written as JSON writes a number, and so without quotes.
  std::optional<double> number() const;

  Kind kind = Kind::kNull;
  std::string key;  // Only a member of an object has a key.
  std::string text;
  std::vector<Node> children;
  bool quoted = false;  // The scalar was in quotes. This matters only where no field has a type.
};

// Assembles a tree from a parser's events, within the limits above and without repeated keys.
class TreeBuilder {
 public:
  // Whether the next event must be Key or Close.
  bool ExpectsKey() const;
  void Key(std::string key);

  // Adds a value. A list or an object takes the values that follow, until Close.
  absl::Status Add(Node::Kind kind, std::string text = {}, bool quoted = false);
  absl::Status Close();

  Node Finish() && { return std::move(root_); }

 private:
  template <typename... Pieces>
  absl::Status Refuse(const Pieces&... problem) const;

  Node root_;
  std::vector<Node> open_;
  std::string key_;
  bool has_key_ = false;
  size_t values_ = 0;
  size_t text_bytes_ = 0;
};

// These two extend a path such as containerDefinitions[0].image.
void AppendKeyToPath(absl::string_view key, std::string& path);
void AppendIndexToPath(size_t index, std::string& path);

// Returns INVALID_ARGUMENT, worded "line L, column C: PROBLEM", for the byte of `text` at `offset`.
absl::Status SyntaxError(absl::string_view text, size_t offset, absl::string_view problem);

enum class JsonComments { kRefused, kSkipped };

absl::StatusOr<Node> ParseJson(absl::string_view text, JsonComments comments);

// Writes a tree as JSON without spaces. Each scalar that is not quoted must be valid JSON.
std::string CompactJson(const Node& tree);

// Parses a single YAML document, and resolves its aliases and merge keys.
absl::StatusOr<Node> ParseYaml(absl::string_view text);

}  // namespace berth

#include "codec/tree.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace berth {
namespace {

constexpr size_t kMaxPathKeyBytes = 80;

const std::string* RepeatedKey(const Node& object) {
  std::vector<const std::string*> keys;
  keys.reserve(object.children.size());
  for (const Node& member : object.children) keys.push_back(&member.key);
  std::ranges::sort(keys, [](auto* left, auto* right) { return *left < *right; });
  const auto repeated =
      std::ranges::adjacent_find(keys, [](auto* left, auto* right) { return *left == *right; });
  return repeated == keys.end() ? nullptr : *repeated;
}

}  // namespace

Node* Node::Find(absl::string_view name) {
  for (Node& member : children) {
    if (absl::EqualsIgnoreCase(member.key, name)) return &member;
  }
  return nullptr;
}

template <typename... Pieces>
absl::Status TreeBuilder::Refuse(const Pieces&... problem) const {
  std::string path;
  for (size_t i = 1; i < open_.size(); ++i) {
    if (open_[i - 1].kind == Node::Kind::kList) {
      AppendIndexToPath(open_[i - 1].children.size(), path);
    } else {
      AppendKeyToPath(open_[i].key, path);
    }
  }
  return absl::InvalidArgumentError(absl::StrCat(path, path.empty() ? "" : ": ", problem...));
}

std::optional<double> Node::number() const {
  const absl::string_view digits = absl::StripPrefix(text, "-");
  if (kind != Kind::kScalar || quoted || digits.empty() || !absl::ascii_isdigit(digits[0]))
    return std::nullopt;
  const bool padded = digits.size() > 1 && digits[0] == '0' && absl::ascii_isalnum(digits[1]);
  double value = 0;
  if (padded || !absl::SimpleAtod(text, &value) || !std::isfinite(value)) return std::nullopt;
  return value;
}

bool TreeBuilder::ExpectsKey() const {
  return !open_.empty() && open_.back().kind == Node::Kind::kObject && !has_key_;
}

void TreeBuilder::Key(std::string key) {
  key_ = std::move(key);
  has_key_ = true;
}

absl::Status TreeBuilder::Add(Node::Kind kind, std::string text, bool quoted) {
  Node node{
      .kind = kind, .key = std::exchange(key_, {}), .text = std::move(text), .quoted = quoted};
  has_key_ = false;
  text_bytes_ += node.key.size() + node.text.size();
  if (++values_ > kMaxTreeValues) {
    return Refuse("the input passes the limit of ", Counted(kMaxTreeValues, "value"));
  }
  if (text_bytes_ > kMaxTreeTextBytes) {
    return Refuse("the input passes the limit of ", Counted(kMaxTreeTextBytes, "byte"), " of text");
  }
  if (!open_.empty() && open_.back().children.size() == kMaxListLength) {
    return Refuse("a list or object is limited to ", Counted(kMaxListLength, "item"));
  }
  if (kind == Node::Kind::kList || kind == Node::Kind::kObject) {
    if (open_.size() == kMaxTreeDepth) {
      return Refuse("nesting is limited to ", Counted(kMaxTreeDepth, "level"));
    }
    open_.push_back(std::move(node));
  } else {
    (open_.empty() ? root_ : open_.back().children.emplace_back()) = std::move(node);
  }
  return absl::OkStatus();
}

absl::Status TreeBuilder::Close() {
  if (open_.back().kind == Node::Kind::kObject) {
    if (const std::string* key = RepeatedKey(open_.back())) {
      return Refuse("the key ", Quote(*key), " is given twice; remove one");
    }
  }
  Node node = std::move(open_.back());
  open_.pop_back();
  (open_.empty() ? root_ : open_.back().children.emplace_back()) = std::move(node);
  return absl::OkStatus();
}

void AppendKeyToPath(absl::string_view key, std::string& path) {
  absl::StrAppend(&path, path.empty() ? "" : ".",
                  key.empty() ? "\"\"" : Excerpt(key, kMaxPathKeyBytes));
}

void AppendIndexToPath(size_t index, std::string& path) { absl::StrAppend(&path, "[", index, "]"); }

absl::Status SyntaxError(absl::string_view text, size_t offset, absl::string_view problem) {
  return absl::InvalidArgumentError(
      absl::StrCat(PositionAfter(text.substr(0, offset)), ": ", problem));
}

}  // namespace berth

#include "agent/docker/exec_mailbox.h"

#include <utility>

#include "base/exec_limits.h"

namespace berth::agent {
namespace {

// Each response counts this much more than its data, so that many small ones also fill the queue.
constexpr size_t kOverheadBytes = 64;

size_t SizeOf(const ExecMailbox::News& news) {
  return kOverheadBytes + (news.ok() ? news->data().size() : 0);
}

}  // namespace

void ExecMailbox::PutInput(Input input) {
  const std::scoped_lock lock(mutex_);
  inputs_.push_back(std::move(input));
  changed_.notify_all();
}

ExecMailbox::Input ExecMailbox::AwaitInput(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait(lock, stop, [this] { return !inputs_.empty(); })) return std::nullopt;
  Input input = std::move(inputs_.front());
  inputs_.pop_front();
  return input;
}

void ExecMailbox::CountInputTaken() {
  const std::scoped_lock lock(mutex_);
  ++inputs_taken_;
}

void ExecMailbox::PutOutput(const OutputReader::Chunk& chunk) {
  const std::scoped_lock lock(mutex_);
  // Flow control counts messages, so append to a waiting message until it is full.
  if (!news_.empty() && news_.back().ok() && news_.back()->is_stderr() == chunk.is_stderr &&
      news_.back()->data().size() + chunk.data.size() <= kMaxExecDataBytes) {
    news_.back()->mutable_data()->append(chunk.data);
    news_bytes_ += chunk.data.size();
    return;
  }
  ::berth::v1::ExecResponse response;
  response.set_is_stderr(chunk.is_stderr);
  response.set_data(chunk.data);
  news_bytes_ += SizeOf(news_.emplace_back(std::move(response)));
}

void ExecMailbox::PutNews(News news) {
  const std::scoped_lock lock(mutex_);
  news_bytes_ += SizeOf(news_.emplace_back(std::move(news)));
}

bool ExecMailbox::AwaitRoom(size_t max_bytes, absl::Duration patience,
                            const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, stop, absl::ToChronoMilliseconds(patience),
                           [&] { return news_bytes_ < max_bytes; });
}

std::optional<ExecMailbox::News> ExecMailbox::Take() {
  const std::scoped_lock lock(mutex_);
  if (news_.empty() && inputs_taken_ == 0) return std::nullopt;
  News news = ::berth::v1::ExecResponse();
  if (!news_.empty()) {
    news = std::move(news_.front());
    news_.pop_front();
    news_bytes_ -= SizeOf(news);
    changed_.notify_all();
  }
  if (news.ok()) news->set_inputs_taken(std::exchange(inputs_taken_, 0));
  return news;
}

}  // namespace berth::agent

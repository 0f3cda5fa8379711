#include "server/logs/line_search.h"

#include <algorithm>

#include "base/status.h"

namespace berth {

absl::StatusOr<FoundLines> LineSearch::In(const LogStore& store, const LogBlock& block,
                                          uint64_t first_line, uint64_t end_line) const {
  FoundLines found{.block = block};
  ASSIGN_OR_RETURN(found.lines, store.Load(block));
  const auto index_of = [&](uint64_t line) { return line - std::min(line, block.first_line); };
  found.chosen = filter.Choose(found.lines,
                               std::max<size_t>(found.lines.IndexFrom(since), index_of(first_line)),
                               std::min<size_t>(found.lines.IndexFrom(until), index_of(end_line)));
  return found;
}

absl::StatusOr<std::optional<FoundLines>> LineSearch::From(const LogStore& store,
                                                           const std::string& key,
                                                           uint64_t line) const {
  const std::optional<LogBlock> block = store.WithCatalog([&](const LogCatalog& catalog) {
    const LogStream* stream = catalog.Find(key);
    return stream ? stream->BlockFrom(std::max(line, stream->LineFrom(since))) : std::nullopt;
  });
  if (!block || block->first_time >= until) return std::nullopt;
  return In(store, *block, line);
}

absl::StatusOr<std::optional<FoundLines>> LineSearch::Before(const LogStore& store,
                                                             const std::string& key,
                                                             uint64_t line) const {
  const std::optional<LogBlock> block = store.WithCatalog([&](const LogCatalog& catalog) {
    const LogStream* stream = catalog.Find(key);
    return stream ? stream->BlockBefore(std::min(line, stream->LineUntil(until))) : std::nullopt;
  });
  if (!block || block->last_time < since) return std::nullopt;
  return In(store, *block, 0, line);
}

}  // namespace berth

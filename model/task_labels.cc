#include "model/task_labels.h"

#include <algorithm>

#include "model/keys.h"

namespace berth {
namespace {

struct TemplateLabel {
  TaskLabel label;
  const std::string& (store::v1::Launch::*value)() const;
};

constexpr std::array kTemplateLabels{
    TemplateLabel{TaskLabel::kStartedBy, &store::v1::Launch::started_by},
    TemplateLabel{TaskLabel::kService, &store::v1::Launch::service},
    TemplateLabel{TaskLabel::kFamily, &store::v1::Launch::family},
    TemplateLabel{TaskLabel::kLaunchType, &store::v1::Launch::launch_type},
};

}  // namespace

std::string ArchiveLabel(absl::string_view cluster, TaskLabel label, absl::string_view value) {
  return Joined(cluster, RowKey(static_cast<char>(label), value));
}

std::vector<std::string> ArchiveLabelsOf(const Task& task) {
  std::vector<std::string> labels;
  labels.reserve(kTemplateLabels.size() + 2);
  labels.push_back(ArchiveLabel(task.cluster(), TaskLabel::kCluster, ""));
  for (const auto [label, value_of] : kTemplateLabels) {
    const std::string& value = (task.task_template->record.*value_of)();
    if (!value.empty()) labels.push_back(ArchiveLabel(task.cluster(), label, value));
  }
  if (task.placement) {
    labels.push_back(
        ArchiveLabel(task.cluster(), TaskLabel::kInstance, task.placement->instance.ToBytes()));
  }
  return labels;
}

void TaskLabelIndex::Count(const Task& task, int32_t sign) {
  static_assert(kTemplateLabels.size() == std::tuple_size_v<decltype(by_value_)>);
  for (size_t index = 0; index < kTemplateLabels.size(); ++index) {
    const std::string& value = (task.task_template->record.*kTemplateLabels[index].value)();
    if (value.empty()) continue;
    const auto entry = by_value_[index].try_emplace(value).first;
    TasksByOrdinal& tasks = entry->second;
    if (sign > 0) {
      tasks.emplace_hint(tasks.end(), task.ordinal, &task);
    } else if (tasks.erase(task.ordinal); tasks.empty()) {
      by_value_[index].erase(entry);
    }
  }
}

const TasksByOrdinal& TaskLabelIndex::With(TaskLabel label, absl::string_view value) const {
  static const auto& none = *new TasksByOrdinal;
  const auto* entry = std::ranges::find(kTemplateLabels, label, &TemplateLabel::label);
  const auto& by_value = by_value_.at(entry - kTemplateLabels.begin());
  const auto found = by_value.find(value);
  return found == by_value.end() ? none : found->second;
}

}  // namespace berth

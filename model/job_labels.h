#pragma once

#include <absl/strings/string_view.h>

#include <string>
#include <vector>

#include "model/job.h"

// The values by which a queue's jobs are listed, in memory and in the archive.
namespace berth {

// The letters are stored, in the index of finished jobs.
enum class JobLabel : char {
  kName = 'n',        // In lower case.
  kDefinition = 'd',  // The name, without a revision.
  kShare = 'h',
  kStatus = 's',  // Only a finished job has this one and the next.
  kQueue = 'q',   // It has no value.
};

std::string ArchiveLabel(absl::string_view queue, JobLabel label, absl::string_view value);

// Returns the labels that the job has from its submission on.
std::vector<std::string> LabelsOf(const Job& job);

}  // namespace berth

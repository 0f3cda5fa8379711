#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/strings/string_view.h"
#include "scheduler/placement/explain/diagnosis.h"

// These functions turn the facts of a diagnosis into text for replies, events and stop reasons. No
// decision may read what they return.
namespace berth {

// These return the names that the API and the metrics show, such as "NEVER_FITS" and "GPU".
absl::string_view NameOf(Verdict verdict);
absl::string_view NameOf(Check check);

// Returns a check's name for use in a sentence: "GPU", "memory" or "distinct instance".
std::string LabelOf(Check check);

// Returns text like "1 GPU", "0.25 of a GPU" or "2.5 GPUs".
std::string GpuAmount(int64_t milli);

struct ShortfallText {
  std::string detail;  // For example, "needs 2,048 MiB; 512 of 4,096 free".
  // For a permanent failure, this says how an instance would have to differ: "with 2,048 MiB of
  // memory". For one of kActionChecks it says what to do: "Make host-1 active again". Otherwise it
  // says what to free: "1,536 MiB of memory".
  std::string remedy;
  // If the check compares amounts, these are in the unit that users see.
  std::optional<double> needed;
  std::optional<double> free;
};

// Only the remedy mentions `host`.
ShortfallText Describe(const Shortfall& shortfall, absl::string_view host = "");

// Returns text like "GPU (needs 1; it has none) and memory (needs 2,048 MiB; 512 of 4,096 free)".
std::string Describe(std::span<const Shortfall> shortfalls);

// Returns the shortfall as ECS spells it in failures[].reason.
std::string EcsReasonOf(const Shortfall& shortfall);

std::string Describe(const Fragmentation& fragmentation);

struct GroupText {
  std::string state;   // For example, "m5.large, 0 of 10 running".
  std::string detail;  // For example, "it is at its maximum of 10 machines".
  std::string remedy;
};

GroupText Describe(const GroupFinding& finding);

// Returns a name such as "LAUNCHING" or "GROUP_AT_MAX", or that of the first check that fails.
absl::string_view CauseOf(const GroupFinding& finding);

// Returns the deciding group's cause, the name of the check that matters most, or NO_INSTANCES. It
// is empty if the shape fits.
absl::string_view CauseOf(const Diagnosis& diagnosis);

// Returns that cause as ECS spells it in failures[].reason.
std::string EcsReasonOf(const Diagnosis& diagnosis);

std::string RemedyOf(const Diagnosis& diagnosis);

// Tells a person all that matters of a diagnosis, with the remedy.
std::string SummaryOf(const Diagnosis& diagnosis);

// Returns the part of the diagnosis's summary that follows its headline, or "" if there is no need
// to cut it because the diagnosis names neither a group nor an instance.
absl::string_view DetailsIn(absl::string_view summary, const Diagnosis& diagnosis);

}  // namespace berth

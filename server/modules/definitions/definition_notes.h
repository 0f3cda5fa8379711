#pragma once

#include <vector>

#include "absl/status/status.h"
#include "berth/v1/task_definition.pb.h"

// Nothing in a definition is silently ignored: each field that does not act as in ECS has a note.
namespace berth::definitions {

// Returns the notes on a normalised definition, in the order of its fields.
std::vector<v1::DefinitionNote> NotesOn(const v1::TaskDefinition& definition);

// Returns FAILED_PRECONDITION if any field's note is REFUSED, and names each such field.
absl::Status CheckRunnable(const v1::TaskDefinition& definition);

}  // namespace berth::definitions

#pragma once

#include "model/job.h"

namespace berth {

class Transaction;

// Adds an event with the job's present status to the stream of each of its queue's clusters.
void AddJobEvent(Transaction& transaction, const Job& job);

}  // namespace berth

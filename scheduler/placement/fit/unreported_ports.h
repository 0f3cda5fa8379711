#pragma once

#include "model/instance.h"
#include "model/reservation.h"
#include "model/task.h"

// A dynamic port is booked when the agent reports it. Until then, the task may hold any port that
// an engine can choose.
namespace berth {

// Returns whether the engine chooses a host port for the template's tasks.
bool HasDynamicPorts(const TaskTemplate& task_template);

// Returns whether a task that is starting on the instance may be given one of these fixed ports.
bool MayLosePortOn(const Instance& instance, const Reservation& reservation);

}  // namespace berth

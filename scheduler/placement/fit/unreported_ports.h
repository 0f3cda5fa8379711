#pragma once

#include "berth/v1/task_definition.pb.h"
#include "model/instance.h"
#include "model/reservation.h"

// A dynamic port is booked when the agent reports it. Until then, the task may hold any port that
// an engine can choose.
namespace berth {

// Returns whether the engine chooses a host port for the definition's tasks.
bool HasDynamicPorts(const v1::TaskDefinition& definition);

// Returns whether the engine could choose one of these fixed ports, since no task has booked it.
bool HasPortToLose(const Reservation& reservation, const Usage& usage);

// Returns whether a task that is starting on the instance may be given one of these fixed ports.
bool MayLosePortOn(const Instance& instance, const Reservation& reservation);

}  // namespace berth

// This machine's GPU: what it is, what its driver costs, and how long work on it takes.
// Where there is none, all but the first three fail as unavailable and say why.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "engine/target.h"
#include "tare/engine.h"

namespace tare::cuda {

// Sets the environment variables that keep the driver small, unless the user has. It reads them
// once, so a program that asks about the GPU before it loads an engine calls this first.
void claim_process();

bool has_gpu(int device);
// Whether the application has made the context, which a load then leaves as it is. Starts nothing.
bool has_untrimmed_context(int device);

// All but Target::platform and Target::cores. Rates follow from the clocks. Creates no context.
Target describe_gpu(int device);

// Fills in the driver_* and device_* figures, each way in a child process of its own. A child
// cannot use a driver that its parent has started, so this comes before every other call here.
// False, with the device's figures left as they were, if its share cannot be told from others'.
bool measure_driver(int device, Platform& platform);

// What NVML says that this process holds on the device. Nothing where NVML is missing or does not
// list the process, as on a Jetson and in some containers. NVML stays loaded, which costs host
// memory that no ledger counts: read the host's peak first.
std::optional<int64_t> process_device_bytes(int device);

// Times work on the device, by events. `enqueue` queues one run on the stream that it is given.
// Each entry of `milliseconds` becomes the mean of `runs` runs queued back to back.
void time_on_device(int device, const std::function<void(Stream)>& enqueue, int runs,
                    std::span<float> milliseconds);

}  // namespace tare::cuda

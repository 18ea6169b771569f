// What the lines of a TensorRT log say, before any of it is interpreted. Versions 7 to 10.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/engine/inventory.h"

namespace tare::report {

// One run of trtexec, or what an application's log says of one engine.
struct LogRun {
  struct Reading {
    int64_t bytes = 0;
    int line = 0;
    bool whole_mib = false;  // TensorRT printed no fraction
  };
  using Figure = std::optional<Reading>;

  // What starting a library changed in the process and on the whole GPU.
  struct Start {
    std::string name;  // "cuDNN"
    Reading host;
    Reading device;
  };

  int line = 1;
  bool continues = false;  // another engine of the same process
  std::string command, status, version, device, precision;
  std::optional<double> throughput, median_ms;

  // Of the build.
  Figure workspace, planned_weights, built_weights, planned_activations, assigned_blocks, scratch;
  Figure largest_block;  // of those that planned_activations is the plain sum of, if it is
  bool plan_has_workspace = false;  // planned_activations includes the whole workspace limit
  Figure build_allocator_device, build_host;
  Figure largest_scratch;
  std::string largest_scratch_layer;

  // Of loading and running. A later context replaces an earlier one's figures.
  Figure file_size, loaded_size, deserialized, context, allocated_activations, context_size, io;
  Figure device_persistent, host_persistent;
  Figure counter;                 // TensorRT's own count of what it holds on the GPU
  Figure counter_before_context;  // the first
  int contexts = 0;
  int deserializations = 0;  // lines, whether or not their figure can be believed
  // It loaded while another engine did. TensorRT's changes are those of one counter for the whole
  // process, so they need not be this engine's.
  bool overlaps = false;

  // Snapshots of the process and of the whole GPU.
  std::vector<Start> starts;
  Figure last_host, last_device;

  Figure failed_allocation;
  Figure tactic_request, free_for_tactic;  // the last that was skipped for lack of memory
  bool lacked_workspace = false;
  bool loads_eagerly = false;
  std::vector<Inventory::Layer> layers;  // in a verbose build

  bool was_built() const {
    return planned_activations || scratch || build_allocator_device || built_weights;
  }
  bool was_loaded() const { return loaded_size || deserializations > 0 || contexts > 0; }
};

// None if nothing in the text is TensorRT's.
std::vector<LogRun> parse_tensorrt_log(std::string_view text);

}  // namespace tare::report

// What a command line asks for.
#pragma once

#include <map>
#include <span>

#include "cli/trtexec/grammar.h"
#include "tare/build.h"

namespace tare::trtexec {

struct Flags {
  struct Profile {
    Named<Dims> min;
    Named<Dims> opt;
    Named<Dims> max;
  };

  std::string onnx;
  std::string load_engine;
  std::string save_engine;
  bool skip_inference = false;

  BuildOptions build;  // the target, the device and the budget
  std::map<int, Profile> profiles;
  int profile = 0;  // that shape flags now go to
  int use_profile = 0;
  bool fp16 = false;
  bool int8 = false;
  bool best = false;
  bool bf16 = false;
  bool tf32 = true;
  std::string calibration;
  bool obeys_precisions = false;
  Named<std::string> layer_types;
  std::string input_formats;
  std::string output_formats;
  std::string timing_cache;
  bool detailed = false;

  Named<Dims> shapes;
  Named<std::string> input_files;
  int batch = 1;
  int streams = 1;
  int iterations = 10;
  double warm_up_ms = 200;
  double duration_s = 3;  // negative: for ever
  double sleep_ms = 0;
  double idle_ms = 0;
  bool no_transfers = false;

  bool verbose = false;
  int average_runs = 10;
  std::vector<double> percentiles = {90, 95, 99};
  bool dump_output = false;
  bool dump_profile = false;
  bool dump_layers = false;
  bool dump_raw = false;
  std::string export_times;
  std::string export_output;
  std::string export_profile;
  std::string export_layers;
};

// Logs a note for each flag that has no meaning here, and fails on one that would change results.
Flags parse_flags(std::span<const std::string> words);
std::string help_text();

}  // namespace tare::trtexec

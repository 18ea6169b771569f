#include "cli/trtexec/flags.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>

#include "base/failure.h"
#include "base/units.h"
#include "cli/trtexec/log.h"

namespace tare::trtexec {
namespace {

using Text = const std::string&;
using Take = std::function<void(Flags&, Text)>;

struct Flag {
  std::string_view names;  // separated by spaces
  std::string_view value;  // what help calls it; empty if it is ignored
  std::string_view help;
  Take take;
};

// Flags that are treated alike, and why.
struct Group {
  std::string_view names;
  std::string_view reason;
};

constexpr std::array<Group, 15> kIgnored = {{
    {"explicitBatch", "an ONNX model's batch is always explicit"},
    {"stronglyTyped explicitPrecision fp8 int4", "a model's own types and scales always apply"},
    {"minShapesCalib optShapesCalib maxShapesCalib calibProfile",
     "a calibration cache needs no shapes, and samples have their own"},
    {"cpuOnly", "a build never needs a GPU; name one with --target"},
    {"nativeInstanceNorm ni pluginInstanceNorm pi decomposableAttentions enablePluginOverride",
     "tare has one way to import each operator"},
    {"asyncFileReader", "an engine is always read in pieces"},
    {"markDebug markUnfusedTensorsAsDebugTensors dumpKernelText",
     "no debug tensors or kernel texts are kept"},
    {"tacticSources noBuilderCache errorOnTimingCacheMiss noCompilationCache avgTiming minTiming "
     "builderOptimizationLevel maxTactics "
     "heuristic preview directIO tilingOptimizationLevel l2LimitForTiling maxAuxStreams "
     "monitorMemory tempdir tempfileControls "
     "persistentCacheRatio",
     "it steers a part of TensorRT that tare does not have"},
    {"allowWeightStreaming weightStreamingBudget",
     "--budget streams weights when that is needed to fit"},
    {"refit stripWeights weightless stripAllWeights dumpRefit timeRefit",
     "engines hold their weights, and cannot be refitted"},
    {"versionCompatible vc excludeLeanRuntime useRuntime leanDLLPath hardwareCompatibilityLevel "
     "runtimePlatform",
     "an engine opens in every later tare, on the kind of GPU that it was built for"},
    {"plugins staticPlugins dynamicPlugins setPluginsToSerialize ignoreParsedPluginLibs",
     "plugins run only in programs that are linked with them"},
    {"useSpinWait noSpinWait useCudaGraph noCudaGraph threads exposeDMA useManagedMemory "
     "allocationStrategy separateProfileRun",
     "each stream has a thread and a graph, copies do not overlap, and profiling is a run of its "
     "own"},
    {"allowGPUFallback", "nothing runs on the DLA"},
    {"timeDeserialize dumpOptimizationProfile",
     "the time to load and the ranges of shapes are always shown"},
}};

constexpr std::array<Group, 9> kRefused = {{
    {"deploy model output", "tare does not read Caffe models; convert it to ONNX"},
    {"uff uffInput uffNHWC", "tare does not read UFF models; convert it to ONNX"},
    {"useDLACore buildDLAStandalone layerDeviceTypes reportCapabilityDLA adjustForDLA "
     "uint8AsymmetricQuantizationDLA",
     "tare does not use the DLA; leave this out to run on the GPU"},
    {"safe consistency restricted safetyPlugins remoteAutoTuningConfig",
     "tare has no safety-certified runtime"},
    {"saveDebugTensors saveAllDebugTensors",
     "no file would be written; `tare check MODEL` compares each layer"},
    {"refitFromOnnx", "engines cannot be refitted; build that model with --onnx"},
    {"distributiveIndependence", "tare does not promise equal bits for equal rows of a batch"},
    {"tuneBuildRoutes tuneBuildRouteFile setBuildRoute helpBuildRoute tuningCacheFile "
     "tuningResultFile tuningSearch tuningTimeOut saveAllEngines dryRun serialized",
     "tare has no build routes to search; --timingCacheFile times its kernels"},
    {"loadRefOutputs refPair atol rtol accuracyAlgorithm accuracyThreshold",
     "nothing would be compared; `tare check MODEL` tests an engine's results"},
}};

bool is_among(std::string_view names, const std::string& key) {
  return key.find(' ') == std::string::npos &&
         fmt::format(" {} ", names).find(" " + key + " ") != std::string::npos;
}

Take verbatim(std::string Flags::*member) {
  return [member](Flags& flags, Text value) { flags.*member = value; };
}
Take on(bool Flags::*member, bool state = true) {
  return [=](Flags& flags, Text) { flags.*member = state; };
}
template <class T>
Take number(T Flags::*member, double least, double most = 1e9) {
  return [=](Flags& flags, Text value) {
    flags.*member = static_cast<T>(leading_number(value, least, most));
  };
}
template <class T>
void append(Named<T>& list, const Named<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}
Take range(Named<Dims> Flags::Profile::*member) {
  return [member](Flags& flags, Text value) {
    append(flags.profiles[flags.profile].*member, parse_shapes(value));
  };
}

size_t one_of(Text value, std::initializer_list<std::string_view> choices) {
  const auto* found = std::find(choices.begin(), choices.end(), value);
  if (found != choices.end()) return found - choices.begin();
  std::string all;
  for (const std::string_view choice : choices) all += fmt::format(" {}", choice);
  fail("'{}' is not one of:{}", value, all);
}

void take_workspace(Flags& /*flags*/, Text value) {
  const int64_t bytes = parse_size(value);
  if (std::isalpha(static_cast<unsigned char>(value.back())) != 0) {
    warning(
        "The size {} is read as {}. Versions of TensorRT read it differently: 8.x as that many MiB "
        "whatever the suffix, and 10.1 and later by the last letter alone.",
        value, size_text(bytes));
  }
  info(
      "Note: a workspace of {} would bound one layer's scratch, and is not a budget. tare plans "
      "scratch with "
      "the activations and does not need it; --budget bounds all memory.",
      size_text(bytes));
}

void take_pools(Flags& flags, Text value) {
  for (const auto& [pool, size] : parse_list(value)) {
    if (one_of(pool,
               {"workspace", "dlaSRAM", "dlaLocalDRAM", "dlaGlobalDRAM", "tacticSharedMem"}) == 0) {
      take_workspace(flags, size);
    } else {
      info("Note: the pool {} of {} is ignored: tare has no such pool.", pool,
           size_text(parse_size(size)));
    }
  }
}

std::vector<Flag> build_flags() {
  return {
      {"onnx", "FILE", "The model to build", verbatim(&Flags::onnx)},
      {"saveEngine", "FILE", "Keep the engine", verbatim(&Flags::save_engine)},
      {"loadEngine", "FILE", "An engine of tare's to run", verbatim(&Flags::load_engine)},
      {"skipInference buildOnly getPlanVersionOnly", "", "Stop after the ledger; needs no GPU",
       on(&Flags::skip_inference)},
      {"budget", "SIZE", "A hard limit on the process's memory (default: $TARE_BUDGET)",
       [](Flags& f, Text v) { f.build.budget = parse_size(v); }},
      {"target", "TARGET",
       "As for `tare build` (default: $TARE_TARGET, else the GPU, else the CPU)",
       [](Flags& f, Text v) { f.build.target = v; }},
      {"device", "N", "Which GPU",
       [](Flags& f, Text v) { f.build.device = static_cast<int>(leading_number(v, 0)); }},
      {"minShapes", "NAME:DIMS,...", "The smallest shapes, as in input:1x3x224x224",
       range(&Flags::Profile::min)},
      {"optShapes", "NAME:DIMS,...", "Those to tune for", range(&Flags::Profile::opt)},
      {"maxShapes", "NAME:DIMS,...", "The largest", range(&Flags::Profile::max)},
      {"profile", "N", "Starts another group of those; the engine spans all groups",
       number(&Flags::profile, 0)},
      {"maxBatch", "1", "Only 1: use the shape flags",
       [](Flags&, Text v) {
         if (leading_number(v, 0) > 1)
           fail("an ONNX model's batch is set by --minShapes, --optShapes and --maxShapes");
       }},
      {"fp16", "", "Half precision, on a GPU", on(&Flags::fp16)},
      {"bf16", "", "bfloat16, on a GPU", on(&Flags::bf16)},
      {"noTF32", "", "Keep fp32's accuracy in products on a GPU", on(&Flags::tf32, false)},
      {"int8", "", "int8 with --calib or the model's own scales, else only for weights",
       on(&Flags::int8)},
      {"calib", "FILE", "A calibration cache, or samples as for `tare build --calibrate`",
       verbatim(&Flags::calibration)},
      {"best", "", "--fp16, and --int8 if there is a --calib", on(&Flags::best)},
      {"strictTypes", "", "As --precisionConstraints=obey", on(&Flags::obeys_precisions)},
      {"precisionConstraints", "none|prefer|obey", "Whether the next two apply",
       [](Flags& f, Text v) {
         f.obeys_precisions = one_of(v, {"none", "prefer", "obey"}) > 0;
       }},
      {"layerPrecisions layerOutputTypes", "LAYER:TYPE,...", "Layers that take no lower precision",
       [](Flags& f, Text v) { append(f.layer_types, parse_list(v)); }},
      {"inputIOFormats", "TYPE:chw,...", "The inputs' types", verbatim(&Flags::input_formats)},
      {"outputIOFormats", "TYPE:chw,...", "The outputs' types", verbatim(&Flags::output_formats)},
      {"workspace", "MIB", "Checked and noted; it is not a budget", take_workspace},
      {"memPoolSize", "POOL:SIZE,...", "The same", take_pools},
      {"timingCacheFile", "FILE", "Time GPU kernels, and keep the times",
       verbatim(&Flags::timing_cache)},
      {"sparsity", "disable|enable", "tare's kernels are dense",
       [](Flags&, Text v) {
         if (one_of(v, {"disable", "enable", "force"}) == 2)
           fail("force would overwrite weights, and tare has no sparse kernels");
         if (v == "enable") info("Note: --sparsity is ignored: tare has no sparse kernels.");
       }},
      {"profilingVerbosity nvtxMode", "LEVEL", "detailed: layer information names tactics",
       [](Flags& f, Text v) {
         f.detailed = one_of(v, {"detailed", "verbose", "layer_names_only", "none", "default"}) < 2;
       }},
  };
}

std::vector<Flag> run_flags() {
  return {
      {"shapes", "NAME:DIMS,...", "The shapes to run",
       [](Flags& f, Text v) { append(f.shapes, parse_shapes(v)); }},
      {"useProfile", "N", "Run that group's --optShapes", number(&Flags::use_profile, 0)},
      {"batch", "N", "Of an engine with an implicit batch", number(&Flags::batch, 1)},
      {"loadInputs", "NAME:FILE,...", "Raw values (default: random)",
       [](Flags& f, Text v) { append(f.input_files, parse_list(v)); }},
      {"warmUp", "MS", "Before timing (default: 200)", number(&Flags::warm_up_ms, 0)},
      {"duration", "S", "At least this long (default: 3; -1: for ever)",
       number(&Flags::duration_s, -1)},
      {"iterations", "N", "At least this many (default: 10)", number(&Flags::iterations, 0)},
      {"sleepTime", "MS", "Before the first run", number(&Flags::sleep_ms, 0)},
      {"idleTime", "MS", "Between runs", number(&Flags::idle_ms, 0)},
      {"infStreams streams", "N", "Contexts that run at once", number(&Flags::streams, 1, 256)},
      {"noDataTransfers", "", "Do not copy to and from the GPU in each run",
       on(&Flags::no_transfers)},
      {"includeDataTransfers", "", "Do (the default)", on(&Flags::no_transfers, false)},
      {"verbose", "", "List the steps and their tactics", on(&Flags::verbose)},
      {"avgRuns", "N", "Runs in each line of the trace (default: 10)",
       number(&Flags::average_runs, 1)},
      {"percentile", "P,...", "Of the summary (default: 90,95,99)",
       [](Flags& f, Text v) {
         f.percentiles.clear();
         for (Text part : split(v, ',')) f.percentiles.push_back(leading_number(part, 0, 100));
       }},
      {"dumpOutput", "", "Print the outputs", on(&Flags::dump_output)},
      {"dumpProfile", "", "Print each step's time", on(&Flags::dump_profile)},
      {"dumpLayerInfo", "", "Print the steps", on(&Flags::dump_layers)},
      {"dumpRawBindingsToFile", "", "Write the inputs and outputs into this folder",
       on(&Flags::dump_raw)},
      {"exportTimes", "FILE", "Each run's times, as JSON", verbatim(&Flags::export_times)},
      {"exportOutput", "FILE", "The outputs, as JSON", verbatim(&Flags::export_output)},
      {"exportProfile", "FILE", "Each step's time, as JSON", verbatim(&Flags::export_profile)},
      {"exportLayerInfo", "FILE", "The steps, as JSON", verbatim(&Flags::export_layers)},
  };
}

void take(Flags& flags, const std::string& word) {
  const size_t equals = std::min(word.find('='), word.size());
  const std::string key = word.starts_with("--") ? word.substr(2, equals - 2) : "";
  const std::string value = word.substr(std::min(equals + 1, word.size()));
  if (word == "--useDLACore=-1") return;  // the default, spelt out
  for (const std::vector<Flag>& table : {build_flags(), run_flags()}) {
    for (const Flag& flag : table) {
      if (!is_among(flag.names, key)) continue;
      if (!flag.value.empty() && value.empty())
        fail("--{0} needs a value, as in --{0}={1}", key, flag.value);
      return at_place("--" + key, [&] { flag.take(flags, value); });
    }
  }
  for (const auto& [names, reason] : kIgnored) {
    if (is_among(names, key)) return info("Note: --{} is ignored: {}.", key, reason);
  }
  for (const auto& [names, reason] : kRefused) {
    if (is_among(names, key)) fail(ErrorCode::kUnsupported, "--{} is refused: {}.", key, reason);
  }
  fail("Unknown option: {} {}", word.substr(0, equals), value);
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

Flags parse_flags(std::span<const std::string> words) {
  Flags flags;
  for (const std::string& word : words) take(flags, word);
  if (flags.build.target.empty()) flags.build.target = environment("TARE_TARGET");
  if (const std::string budget = environment("TARE_BUDGET");
      !flags.build.budget && !budget.empty()) {
    flags.build.budget = at_place("TARE_BUDGET", [&] { return parse_size(budget); });
  }
  if (flags.onnx.empty() && flags.load_engine.empty())
    fail("Model missing or format not recognized; give --onnx or --loadEngine");
  if (!flags.load_engine.empty() && !flags.save_engine.empty())
    fail("--loadEngine and --saveEngine do not go together");
  return flags;
}

std::string help_text() {
  std::string help =
      "Build and time a model with trtexec's flags. This is tare, not TensorRT.\n"
      "Usage: tare trtexec --FLAG[=VALUE]...\n";
  for (const auto& [title, table] :
       {std::pair("Building", build_flags()), std::pair("Running", run_flags())}) {
    help += fmt::format("\n{}:\n", title);
    for (const Flag& flag : table) {
      std::string names;
      for (Text name : split(std::string(flag.names), ' '))
        names += (names.empty() ? "--" : ", --") + name;
      help += fmt::format("  {:<38} {}\n",
                          fmt::format("{}{}{}", names, flag.value.empty() ? "" : "=", flag.value),
                          flag.help);
    }
  }
  return help +
         "\nOther flags of TensorRT 7 to 11 are accepted with a note, or refused if they would "
         "change results.\n"
         "\nExample:\n  tare trtexec --onnx=unet.onnx --fp16 --budget=400MiB "
         "--saveEngine=unet.plan\n";
}

}  // namespace tare::trtexec

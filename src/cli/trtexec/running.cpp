#include "cli/trtexec/running.h"

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "base/dim.h"
#include "base/failure.h"
#include "base/file.h"
#include "base/units.h"
#include "cli/common/clock.h"
#include "cli/trtexec/building.h"
#include "cli/trtexec/log.h"
#include "tare/tensorrt_marks.h"
#if TARE_HAS_CUDA
#include "cuda/runtime/driver.h"
#endif

namespace tare::trtexec {
namespace {

void sleep_for(double milliseconds) {
  if (milliseconds > 0)
    std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(milliseconds));
}

float since(const cli::Clock& clock) { return static_cast<float>(1e3 * clock.seconds()); }

// Runs a context and fills in the times of enqueueing and computing, on a GPU by events.
using Compute = std::function<void(Query&)>;

void with_compute(Context& context, [[maybe_unused]] std::optional<int> gpu,
                  const std::function<void(const Compute&)>& body) {
#if TARE_HAS_CUDA
  if (gpu) {
    const cuda::Current current(cuda::primary_context(cuda::find_device(*gpu)));
    const cuda::Owned<CUstream> stream = cuda::make_stream();
    cuda::Stopwatch watch(stream.get());
    return body([&](Query& query) {
      watch.start();
      const cli::Clock clock;
      unwrap(context.enqueue(stream.get()));
      query.enqueue = since(clock);
      query.compute = watch.milliseconds();
    });
  }
#endif
  body([&](Query& query) {
    const cli::Clock clock;
    unwrap(context.run());
    query.enqueue = query.compute = since(clock);
  });
}

template <class T>
void check_names(const Named<T>& list, const std::vector<Port>& inputs, std::string_view flag) {
  for (const auto& item : list) {
    std::string names;
    for (const Port& port : inputs) names += " '" + name_given_to(port.name) + "'";
    if (std::any_of(inputs.begin(), inputs.end(), [&](const Port& port) {
          return matches(item.first, name_given_to(port.name));
        }))
      continue;
    fail("{} names '{}', but the inputs are{}", flag, item.first, names);
  }
}

Dims shape_to_run(const Engine& engine, const Flags& flags, const Port& port) {
  const std::string name = name_given_to(port.name);
  const auto of_port = [&](Dims dims) {
    if (name != port.name) dims.push_back(0);  // after a shape tensor's values
    return dims;
  };
  if (name != port.name && find(flags.input_files, name) != nullptr)
    fail("'{}' is a shape tensor; give its values with --shapes, not --loadInputs", name);
  if (const Dims* given = find(flags.shapes, name)) return of_port(*given);
  if (engine.name().ends_with(kImplicitBatchMark) && !port.max.empty()) {
    Dims dims = port.max;
    dims[0] = flags.batch;
    return dims;
  }
  if (flags.batch > 1)
    fail("--batch is for engines with an implicit batch; give this one's with --shapes");
  const auto profile = flags.profiles.find(flags.use_profile);
  if (profile == flags.profiles.end() && flags.use_profile > 0)
    fail("there is no --profile={}; give the shapes with --shapes", flags.use_profile);
  if (profile != flags.profiles.end()) {
    if (const std::optional<ShapeRange> range = range_in(profile->second, name))
      return of_port(range->usual);
  }
  if (port.min != port.max) {
    warning(
        "Input {} has dynamic dimensions and no --shapes. Automatically overriding shape to: {}",
        port.name, text(port.min));
  }
  return port.min;
}

// The ranges are trtexec's, but wide integers are 0 or 1: an index out of range fails a run.
void randomise(const Array& array, std::mt19937& random) {
  for (int64_t i = 0; i < array.count(); ++i) {
    const uint32_t bits = random();
    const float real = static_cast<float>(bits >> 8U) / (1U << 23U) - 1;
    switch (array.type()) {
      case DataType::kFloat32: array.as<float>()[i] = real; break;
      case DataType::kFloat16: array.as<uint16_t>()[i] = to_half(real); break;
      case DataType::kInt64: array.as<int64_t>()[i] = bits & 1U; break;
      case DataType::kInt32: array.as<int32_t>()[i] = static_cast<int32_t>(bits & 1U); break;
      default:
        array.bytes()[i] =
            static_cast<std::byte>(array.type() == DataType::kBool ? bits & 1U : bits);
    }
  }
}

void check_size(const std::string& path, const Port& port, const Dims& dims) {
  const int64_t has = File(path).size();
  const int64_t takes = element_count(dims) * size_of(port.type);
  if (has == takes) return;
  const std::string sizes = fmt::format("{} has {} bytes, and input '{}' as {} {} takes {}", path,
                                        has, port.name, name_of(port.type), text(dims), takes);
  if (has < takes) fail("{}", sizes);
  warning("{}. The rest is not read. The file must hold raw values, with no header.", sizes);
}

}  // namespace

Runner::Runner(const Engine& engine, const Flags& flags, int64_t room)
    : engine_(engine), flags_(flags) {
  check_names(flags.shapes, engine.inputs(), "--shapes");
  check_names(flags.input_files, engine.inputs(), "--loadInputs");
  for (int i = 0; i < flags.streams; ++i) contexts_.push_back(unwrap(engine.create_context()));
  for (const Port& port : engine.inputs()) {
    const Dims dims = shape_to_run(engine, flags, port);
    for (Context& context : contexts_) unwrap(context.set_shape(port.name, dims));
  }
  for (const Port& port : engine.outputs())
    largest_output_ = std::max(largest_output_, bytes(port));
  int64_t copies = largest_output_ * flags.streams;
  for (const Port& port : engine.inputs()) copies += bytes(port);
  transfers_ = engine.device() == Device::kCuda && !flags.no_transfers;
  if (transfers_ && copies > room) {
    transfers_ = false;
    warning("Transfers are not timed: their {} on the host would pass the budget.",
            size_text(copies));
  }

  for (const Port& port : engine.inputs()) {
    const std::string* path = find(flags.input_files, port.name);
    if (path != nullptr) check_size(*path, port, dims(port));
    info("Using {} for input {}", path != nullptr ? "values loaded from " + *path : "random values",
         port.name);
    info("Input binding for {} with dimensions {} is created.", port.name, text(dims(port)));
    std::vector<std::byte>& copy = inputs_.emplace_back(transfers_ ? bytes(port) : 0);
    int64_t done = 0;
    input(port, [&](const Array& piece) {
      for (Context& context : contexts_) unwrap(context.write(port.name, piece.bytes(), done));
      if (transfers_) std::ranges::copy(piece.bytes(), copy.begin() + done);
      done += std::ssize(piece.bytes());
    });
  }
}

Dims Runner::dims(const Port& port) {
  const std::span<const int64_t> dims = unwrap(contexts_[0].shape(port.name));
  return {dims.begin(), dims.end()};
}

void Runner::each_piece(const Port& port, const std::function<void(const Array&, int64_t)>& visit) {
  constexpr int64_t kPiece = 8192;
  const int64_t count = element_count(dims(port));
  for (int64_t done = 0; done < count; done += kPiece) {
    visit(Array(port.type, {std::min(kPiece, count - done)}), done * size_of(port.type));
  }
}

void Runner::input(const Port& port, const Take& take) {
  std::optional<File> file;
  if (const std::string* path = find(flags_.input_files, port.name)) file.emplace(*path);
  std::mt19937 random;
  each_piece(port, [&](const Array& piece, int64_t offset) {
    file ? file->read(offset, piece.bytes()) : randomise(piece, random);
    take(piece);
  });
}

void Runner::output(const Port& port, const Take& take) {
  each_piece(port, [&](const Array& piece, int64_t offset) {
    unwrap(contexts_[0].read(port.name, piece.bytes(), offset));
    take(piece);
  });
}

void Runner::time_stream(Context& context, const std::function<double()>& now, Trace& trace) {
  std::vector<std::byte> results(transfers_ ? largest_output_ : 0);
  const auto run_once = [&](const Compute& compute) {
    Query query{.start = now()};
    for (size_t i = 0; transfers_ && i < inputs_.size(); ++i) {
      unwrap(context.write(engine_.inputs()[i].name, inputs_[i]));
      query.h2d = static_cast<float>(now() - query.start);
    }
    compute(query);
    const cli::Clock clock;
    for (size_t i = 0; transfers_ && i < engine_.outputs().size(); ++i) {
      const Port& port = engine_.outputs()[i];
      const int64_t bytes = element_count(unwrap(context.shape(port.name))) * size_of(port.type);
      unwrap(context.read(port.name, std::span(results).first(bytes)));
      query.d2h = since(clock);
    }
    return query;
  };
  int64_t timed = 0;
  const auto wants_more = [&] {
    return flags_.duration_s < 0 || timed < std::max(flags_.iterations, 1) ||
           now() < flags_.warm_up_ms + 1e3 * flags_.duration_s;
  };
  const bool on_gpu = engine_.device() == Device::kCuda;
  with_compute(context, on_gpu ? std::optional(flags_.build.device) : std::nullopt,
               [&](const Compute& compute) {
                 for (; wants_more(); sleep_for(flags_.idle_ms)) {
                   const Query query = run_once(compute);
                   const std::lock_guard lock(trace.mutex);
                   if (query.start < flags_.warm_up_ms) {
                     ++trace.warm_ups;
                   } else if (flags_.duration_s >= 0) {
                     trace.queries.add(query);
                     ++timed;
                   }
                 }
               });
}

void Runner::time(Trace& trace) {
  sleep_for(flags_.sleep_ms);
  const cli::Clock clock;
  std::vector<Status> outcomes(contexts_.size());
  const auto work = [&](size_t i) {
    outcomes[i] = guarded([&] {
      time_stream(
          contexts_[i], [&] { return 1e3 * clock.seconds(); }, trace);
    });
  };
  {
    std::vector<std::jthread> threads;
    for (size_t i = 1; i < contexts_.size(); ++i) threads.emplace_back(work, i);
    work(0);
  }
  for (const Status& outcome : outcomes) unwrap(outcome);
}

std::vector<std::vector<float>> Runner::profile() {
  constexpr int kMostPasses = 10;
  std::vector<float> pass(engine_.steps().size());
  std::vector<std::vector<float>> steps(pass.size());
  for (int i = 0; i < std::clamp(flags_.iterations, 1, kMostPasses); ++i) {
    unwrap(contexts_[0].profile(pass));
    for (size_t step = 0; step < pass.size(); ++step) steps[step].push_back(pass[step]);
  }
  return steps;
}

}  // namespace tare::trtexec

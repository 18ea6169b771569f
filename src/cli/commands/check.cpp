// tare check: is the model valid, can tare run it, and does the engine give the right answers?
#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "builder/builder.h"
#include "cli/commands/stepwise.h"
#include "cli/common/session.h"
#include "graph/evaluate.h"
#include "quantise/samples.h"

namespace tare::cli {
namespace {

struct Verdict {
  const StepCheck* step = nullptr;  // the first to go wrong, if one can be named
  std::string problem = {};         // empty if all is well
};

double default_tolerance(const Job& job) {
  // Where a model quantises its activations, the least error can move one by a whole step.
  const auto rounds = [](const Node& node) {
    return std::any_of(node.epilogue.terms.begin(), node.epilogue.terms.end(),
                       [](const Term& term) {
                         return term.fn == Fn::kRound || term.fn == Fn::kQuantise ||
                                term.type == DataType::kFloat8;
                       });
  };
  const std::vector<Node>& nodes = job.graph().nodes;
  if (job.options().weight_type == DataType::kInt4) return 0.3;
  if (job.options().weight_type == DataType::kInt8 || job.options().precision == DataType::kInt8 ||
      std::any_of(nodes.begin(), nodes.end(), rounds))
    return 0.1;
  const auto is_half = [](const Value& value) { return value.type == DataType::kFloat16; };
  return std::any_of(job.graph().values.begin(), job.graph().values.end(), is_half) ? 1e-2 : 1e-4;
}

// For the engines that are watched, whose further outputs no budget was meant for.
BuildOptions without_limits(BuildOptions options) {
  options.budget = options.host_budget = std::nullopt;
  options.reserve = 0;
  options.on_warning = {};
  return options;
}

Verdict judge(const std::vector<StepCheck>& steps, bool outputs_agree, double tolerance,
              bool has_budget) {
  for (const StepCheck& step : steps) {
    if (step.overflows) {
      return {&step,
              fmt::format("overflows float16, which ends at 65504: its {}. Add --keep-fp32 '{}'.",
                          step.largest > 65504 ? fmt::format("results reach {:.6g}", step.largest)
                                               : "weights are larger",
                          step.name)};
    }
    if (step.error > tolerance) {
      return {
          &step,
          fmt::format("is {:.2g} from the reference on the same inputs. Try --keep-fp32 or other "
                      "--tactics; in float32, this is a fault in tare.",
                      step.error)};
    }
  }
  if (outputs_agree) return {};
  for (const StepCheck& step : steps) {
    if (step.drift.value_or(0) <= tolerance) continue;
    return {
        &step,
        fmt::format("is where errors have added up to {:.2g}, though no step is wrong alone. Use "
                    "wider types, or --keep-fp32 for the layers up to it.",
                    step.drift.value_or(0))};
  }
  return {nullptr,
          fmt::format("Every step is right when watched, but the outputs are not. {}",
                      has_budget ? "This may be a fault in tare's plan; try another --budget."
                                 : "Errors within the tolerance may have changed a comparison or a "
                                   "ranking; try wider types, or --keep-fp32.")};
}

Json number(double value) { return std::isfinite(value) ? Json(value) : Json(); }

Json steps_json(const std::vector<StepCheck>& steps) {
  Json::Array all;
  for (const StepCheck& step : steps) {
    Json one = Json::Object{{"name", step.name},
                            {"operation", step.operation},
                            {"error", number(step.error)},
                            {"largest", step.largest},
                            {"overflows", step.overflows}};
    if (step.drift) one.set("drift", number(*step.drift));
    all.push_back(std::move(one));
  }
  return all;
}

class Check final : public Command {
 public:
  void declare(Options& options) override {
    session_.declare(options, /*takes_engines=*/false);
    options.number("--tolerance", "X",
                   "The relative L2 error allowed (default: 1e-4; 1e-2 with fp16; 0.1 with int8 or "
                   "fp8; 0.3 with int4)",
                   tolerance_);
  }

  int run() override {
    BuildFlags& flags = session_.flags();
    const Network network = flags.import(session_.path());
    flags.import_options.on_warning = {};  // they have been given once
    const Graph& model = graph_of(network);
    BuildOptions options = without_limits(flags.build_options);
    const Status opened = guarded([&] { session_.open(); });
    const bool on_device = static_cast<bool>(opened);
    if (!on_device && opened.error().code != ErrorCode::kUnavailable) throw Failure(opened.error());
    if (flags.calibrating.has_samples()) samples_ = options.calibration;
    if (const std::optional<CalibrationResult>& result = flags.calibrating.result();
        result && !result->ranges.empty()) {
      options.calibration = {.ranges = result->ranges};
    }
    Job job(model, options);
    if (!on_device) stand_in(opened.error());
    if (tolerance_ == 0) tolerance_ = default_tolerance(job);

    const std::vector<Array> inputs = fill_inputs(model);
    const Stepwise checked = check_steps(std::move(job), inputs, on_device);
    return report(model, checked, on_device ? run_engine(model) : checked.simulated, on_device);
  }

 private:
  bool has_budget() {
    const BuildOptions& options = session_.flags().build_options;
    return options.budget || options.host_budget;
  }

  // Opens a CPU engine, only to take in the inputs.
  void stand_in(const Error& reason) {
    warn(fmt::format("the target's kernels go unchecked, and references stand in for them: {}",
                     reason.message));
    BuildOptions& options = session_.flags().build_options;
    options = {.target = "cpu", .io_types = options.io_types};
    session_.open();
  }

  std::vector<Array> fill_inputs(const Graph& model) {
    session_.copy_inputs_to(copies_);
    for (const Port* port : session_.fill_inputs()) {
      if (samples_) {
        const auto is_named = [&](const Graph::Port& input) { return input.name == port->name; };
        const auto number =
            std::find_if(model.inputs.begin(), model.inputs.end(), is_named) - model.inputs.begin();
        note(fmt::format("Input '{0}' gets the first sample; --input {0}=FILE gives it another.",
                         port->name));
        session_.fill_input(*port,
                            quantise::open_samples(model, *samples_)->next().value()[number]);
        continue;
      }
      note(fmt::format("Input '{0}' gets made-up values; --input {0}=FILE gives it real ones.",
                       port->name));
      session_.make_up_input(*port);
    }
    return first_inputs(model, copies_);
  }

  // State cannot be read, and is left empty.
  std::vector<Array> run_engine(const Graph& model) {
    unwrap(session_.context().run());
    std::vector<Array> outputs;
    auto port = session_.engine().outputs().begin();
    for (const Graph::Port& output : model.outputs) {
      outputs.emplace_back();
      if (is_state(model, output.name)) continue;
      outputs.back() = read_output(session_.context(), port->name, port->type);
      ++port;
    }
    return outputs;
  }

  int report(const Graph& model, const Stepwise& checked, const std::vector<Array>& outputs,
             bool on_device) {
    const CalibrationFlags& calibrating = session_.flags().calibrating;
    std::string text = fmt::format(
        "{} is valid, and tare supports all of it. Compared {} steps with the reference{}.\n",
        session_.path(), checked.steps.size(), on_device ? "" : ", for their types only");
    Json::Array errors;
    bool agree = true;
    for (size_t i = 0; i < model.outputs.size(); ++i) {
      if (is_state(model, model.outputs[i].name)) continue;
      const double error = error_of(outputs[i], checked.expected[i]);
      agree &= error <= tolerance_;
      errors.emplace_back(Json::Object{{"name", model.outputs[i].name}, {"error", number(error)}});
      text += fmt::format("  {}: relative error {:.2g}\n", model.outputs[i].name, error);
    }
    const auto [step, problem] = judge(checked.steps, agree, tolerance_, on_device && has_budget());
    const bool passed = problem.empty();
    const std::string verdict = passed ? fmt::format("Passed, within {}.", tolerance_)
                                : step == nullptr
                                    ? problem
                                    : fmt::format("The first step to go wrong is '{}' ({}). It {}",
                                                  step->name, step->operation, problem);
    if (json) {
      print_json(Json::Object{{"passed", passed},
                              {"verdict", verdict},
                              {"first_wrong_step", step != nullptr ? Json(step->name) : Json()},
                              {"tolerance", tolerance_},
                              {"ran_on_target", on_device},
                              {"outputs", errors},
                              {"calibration", calibrating.result_json()},
                              {"steps", steps_json(checked.steps)}});
    } else {
      print("{}{}{}\n", calibrating.harm_table(), text, verdict);
    }
    return passed ? kDone : kFailed;
  }

  std::map<std::string, Array> copies_;
  std::optional<Calibration> samples_;
  Session session_;
  double tolerance_ = 0;
};

const Registration<Check> kCheck({
    .name = "check",
    .summary = "Validate a model, and compare its engine with the reference step by step",
    .example = "tare check unet.onnx --fp16 --input image.npy",
});

}  // namespace
}  // namespace tare::cli

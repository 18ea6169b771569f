#include "import/onnx/import.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "import/layer.h"
#include "import/onnx/control.h"
#include "import/onnx/model.h"
#include "import/onnx/tensors.h"
#include "import/refusals.h"
#include "io/pictures/export.h"

namespace tare::onnx {
namespace {

using lower::Expr;
using lower::Exprs;

// The names that a graph or one call of a function can see.
struct Scope {
  Scope* outer = nullptr;  // a branch sees the graph around it; a function does not
  int opset = 0;
  std::string prefix = {};                                 // of its nodes' names
  std::map<std::string, const Attribute*> arguments = {};  // of the function
  // An empty Expr is the result of a node that was refused.
  std::unordered_map<std::string, Expr> values = {};
  std::unordered_map<std::string, const TensorProto*> unread = {};
  std::vector<std::string> absent = {""};  // optional inputs that were left out

  bool is_absent(const std::string& name) const {
    return std::count(absent.begin(), absent.end(), name) > 0;
  }
};

const std::string& name_of(const Node& node) {
  if (!node.name.empty()) return node.name;
  for (const std::string& output : node.outputs) {
    if (!output.empty()) return output;
  }
  return node.type;
}

// An Ultralytics export of open size takes that at which it was exported, unless it is given
// another.
ImportOptions with_exported_size(ImportOptions options, const Metadata& metadata) {
  const Result<std::optional<Export>> facts = guarded([&] { return Export::of(metadata); });
  if (!facts || !*facts || (*facts)->width == 0) return options;
  const Dims size = {1, (*facts)->channels, (*facts)->height, (*facts)->width};
  options.choose_shape = [size, choose = options.choose_shape](const std::string& name, Dims dims) {
    std::optional<ShapeRange> range = choose ? choose(name, dims) : std::nullopt;
    if (range || dims.size() != size.size()) return range;
    std::transform(dims.begin(), dims.end(), size.begin(), dims.begin(),
                   [](int64_t own, int64_t usual) { return own < 0 ? usual : own; });
    return std::optional(ShapeRange{dims});
  };
  return options;
}

// Walks on past what is unsupported, so that all of it is reported at once.
class Importer final : public NodeSource {
 public:
  Importer(std::shared_ptr<const File> file, const ImportOptions& options,
           lower::Composer& composer)
      : file_(std::move(file)),
        model_(Model::parse(file_)),
        options_(options),
        composer_(composer) {
    if (model_.opset > lower::kNewestOpset) {
      composer_.warn(fmt::format("the model has opset {}, which is read as {}", model_.opset,
                                 lower::kNewestOpset));
    }
  }

  std::vector<lower::DeclaredInput> inputs() const override {
    Scope scope;
    declare(model_.graph, scope);
    std::vector<lower::DeclaredInput> declared;
    for (const Port& port : model_.graph.inputs) {
      const Result<DataType> type = guarded([&] { return type_of(port); });
      if (type && !scope.unread.contains(port.name))
        declared.push_back({port.name, *type, port.shape});
    }
    return declared;
  }

  std::vector<std::string> outputs() const override {
    std::vector<std::string> names;
    for (const Port& port : model_.graph.outputs) names.push_back(port.name);
    return names;
  }

  lower::Named call(const lower::Named& given) override {
    Scope scope = {.opset = model_.opset};
    declare(model_.graph, scope);
    for (const lower::DeclaredInput& input : inputs()) {
      const auto found = given.find(input.name);
      scope.values[input.name] = found != given.end() ? cast(found->second, input.type) : Expr();
      if (found != given.end()) bind(scope, input.name, scope.values[input.name]);
    }
    const Exprs results = walk(model_.graph, scope);
    refusals_.fail_if_any();
    lower::Named named;
    for (size_t i = 0; i < results.size(); ++i) named[model_.graph.outputs[i].name] = results[i];
    return named;
  }

  void add_metadata() override { composer_.graph.metadata = export_metadata(file_.file()); }

  Expr add_initializer(const TensorProto& tensor) override {
    return composer_.constant(tensors_.constant(tensor), tensor.name);
  }

  Exprs add_alone(const Node& node, const lower::Named& reads) override {
    Scope scope = {.opset = model_.opset, .values = {reads.begin(), reads.end()}};
    Exprs outputs = add_node(node, node.name, scope);
    refusals_.fail_if_any();
    outputs.resize(node.outputs.size());
    return outputs;
  }

  void add_whole() override {
    add_metadata();
    Scope scope = {.opset = model_.opset};
    declare(model_.graph, scope);
    // It is no use to ask for shapes if the model will then be refused.
    const Status inputs = guarded([&] { add_inputs(scope, options_); });
    const Exprs outputs = walk(model_.graph, scope);
    std::set<std::string> listed;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Port& port = model_.graph.outputs[i];
      if (!listed.insert(port.name).second) continue;
      refusing("output", port.name, [&] { add_output(port, outputs[i]); });
    }
    refusals_.fail_if_any();
    unwrap(inputs);
    if (outputs.empty()) fail("its graph has no outputs");
  }

 private:
  static DataType type_of(const Port& port) { return from_onnx_type(port.type); }

  void add_output(const Port& port, const Expr& value) {
    const std::optional<DataType> type =
        port.type != 0 ? std::optional(type_of(port)) : std::nullopt;
    if (!value) return;
    composer_.layer = port.name;
    composer_.output(port.name, cast(value, type.value_or(value.type())));
  }

  static void declare(const Body& body, Scope& scope) {
    for (const TensorProto& tensor : body.initializers) scope.unread[tensor.name] = &tensor;
  }

  void add_inputs(Scope& scope, const ImportOptions& options) {
    std::vector<lower::DeclaredInput> declared;
    for (const Port& port : model_.graph.inputs) {
      // Older files list their weights as inputs too.
      if (scope.unread.contains(port.name) && !options.constants.contains(port.name)) continue;
      scope.values[port.name] = {};
      refusing("input", port.name, [&] {
        if (port.type == 0) fail(ErrorCode::kUnsupported, "only tensors are supported");
        declared.push_back({port.name, type_of(port), port.shape});
      });
    }
    const Exprs values = lower::add_inputs(composer_, declared,
                                           with_exported_size(options, composer_.graph.metadata));
    for (size_t i = 0; i < values.size(); ++i) scope.values[declared[i].name] = values[i];
  }

  void refusing(const std::string& type, const std::string& name,
                const std::function<void()>& body) {
    const Status status = guarded(body);
    if (status) return;
    const auto& [code, message] = status.error();
    if (code != ErrorCode::kUnsupported) fail(code, "{} '{}': {}", type, name, message);
    refusals_.add(type, message, name);
  }

  Expr find(Scope& scope, const std::string& name) {
    for (Scope* in = &scope; in != nullptr; in = in->outer) {
      if (const auto found = in->values.find(name); found != in->values.end()) return found->second;
      if (const auto found = in->unread.find(name); found != in->unread.end()) {
        return in->values[name] = composer_.constant(tensors_.constant(*found->second), name);
      }
    }
    fail("no input, initializer or earlier node gives '{}'", name);
  }

  Exprs walk(const Body& body, Scope& scope) {
    for (const Node& node : body.nodes) {
      const std::string name = scope.prefix + name_of(node);
      Exprs outputs;
      refusing(key_of(node), name, [&] { outputs = add_node(node, name, scope); });
      outputs.resize(node.outputs.size());
      for (size_t i = 0; i < outputs.size(); ++i) bind(scope, node.outputs[i], outputs[i]);
    }
    Exprs outputs;
    for (const Port& port : body.outputs) outputs.push_back(find(scope, port.name));
    return outputs;
  }

  void bind(Scope& scope, const std::string& name, const Expr& value) {
    if (name.empty()) return;
    scope.values[name] = value;
    if (value) composer_.name(value, scope.prefix + name);
  }

  // Gives nothing if the node depends on one that was refused.
  Exprs add_node(const Node& node, const std::string& name, Scope& scope) {
    const bool branches = holds_graphs(node);
    if (!branches && lower::find_operator(key_of(node)) == nullptr) {
      const auto function = model_.functions.find(key_of(node));
      if (function != model_.functions.end()) return call(function->second, node, name, scope);
      fail(ErrorCode::kUnsupported, "this operator is not supported");
    }
    lower::Layer layer = {composer_, key_of(node), scope.opset};
    for (const std::string& input : node.inputs) {
      layer.inputs.push_back(scope.is_absent(input) ? Expr() : find(scope, input));
      if (!layer.inputs.back() && !scope.is_absent(input)) return {};
    }
    composer_.layer = name;
    layer.wanted.clear();
    for (const std::string& output : node.outputs) layer.wanted.push_back(!output.empty());
    for (const auto& [key, given] : attributes_of(node, scope)) {
      layer.attributes[key] = {given->integers, given->reals, given->texts};
      if (given->tensor) {
        layer.attributes[key].tensor = composer_.constant(tensors_.constant(*given->tensor));
      }
    }
    if (!branches) return lower::lower_layer(layer);
    return lower_control(node, layer, options_.bounds, [&](const Body& body, const Exprs& inputs) {
      return inner(body, inputs, node, scope);
    });
  }

  static std::map<std::string, const Attribute*> attributes_of(const Node& node,
                                                               const Scope& scope) {
    std::map<std::string, const Attribute*> all;
    for (const Attribute& attribute : node.attributes) {
      if (attribute.reference.empty()) {
        all[attribute.name] = &attribute;
      } else if (scope.arguments.contains(attribute.reference)) {
        all[attribute.name] = scope.arguments.at(attribute.reference);
      }
    }
    return all;
  }

  Exprs call(const Function& function, const Node& node, const std::string& name, Scope& caller) {
    Scope scope = {.opset = function.opset > 0 ? function.opset : caller.opset,
                   .prefix = name + "/",
                   .arguments = attributes_of(node, caller)};
    for (const Attribute& one : function.defaults) scope.arguments.emplace(one.name, &one);
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      if (i < node.inputs.size() && !caller.is_absent(node.inputs[i])) {
        scope.values[function.inputs[i].name] = find(caller, node.inputs[i]);
      } else {
        scope.absent.push_back(function.inputs[i].name);
      }
    }
    return results(function, node, scope);
  }

  Exprs inner(const Body& body, const Exprs& inputs, const Node& node, Scope& outer) {
    if (body.inputs.size() != inputs.size()) {
      fail("its body takes {} inputs, and is given {}", body.inputs.size(), inputs.size());
    }
    Scope scope = {&outer, outer.opset, outer.prefix, outer.arguments};
    scope.absent = outer.absent;
    declare(body, scope);
    for (size_t i = 0; i < inputs.size(); ++i) bind(scope, body.inputs[i].name, inputs[i]);
    const std::string layer = composer_.layer;
    const Exprs outputs = results(body, node, scope);
    composer_.layer = layer;
    return outputs;
  }

  Exprs results(const Body& body, const Node& node, Scope& scope) {
    if (body.outputs.size() < node.outputs.size()) {
      fail("it names {} outputs, but its body gives {}", node.outputs.size(), body.outputs.size());
    }
    return walk(body, scope);
  }

  WireFile file_;
  const Model model_;
  const ImportOptions& options_;
  Tensors tensors_{file_};
  lower::Composer& composer_;
  lower::Refusals refusals_;
};

}  // namespace

std::unique_ptr<NodeSource> open_model(std::shared_ptr<const File> file,
                                       const ImportOptions& options, lower::Composer& composer) {
  return std::make_unique<Importer>(std::move(file), options, composer);
}

}  // namespace tare::onnx

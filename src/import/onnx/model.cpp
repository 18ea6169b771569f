// The numbers in the switches are those of the fields in onnx.proto.
#include "import/onnx/model.h"

#include <algorithm>

#include "base/failure.h"
#include "graph/graph.h"
#include "import/onnx/order.h"

namespace tare::onnx {
namespace {

std::string domain_of(const Message& message) {
  std::string domain = message.text();
  return domain == "ai.onnx" ? "" : domain;
}

// Sets `opset` if this OperatorSetId is about ONNX's own operators.
void parse_opset(Message message, int& opset) {
  std::string domain;
  int64_t version = 0;
  while (message.next()) {
    if (message.field() == 1) domain = domain_of(message);
    if (message.field() == 2) version = message.integer();
  }
  if (domain.empty()) opset = static_cast<int>(std::clamp<int64_t>(version, 0, INT32_MAX));
}

Axis parse_axis(Message message) {
  Axis axis;
  while (message.next()) {
    if (message.field() == 1) axis.extent = message.integer();
    if (message.field() == 2) axis.name = message.text();
  }
  return axis;
}

void parse_tensor_type(Message message, Port& port) {
  while (message.next()) {
    if (message.field() == 1) port.type = message.integer();
    if (message.field() != 2) continue;
    port.shape.emplace();
    for (Message shape = message.message(); shape.next();) {
      if (shape.field() == 1) port.shape->push_back(parse_axis(shape.message()));
    }
  }
}

Port parse_port(Message message) {
  Port port;
  while (message.next()) {
    if (message.field() == 1) port.name = message.text();
    if (message.field() != 2) continue;
    for (Message type = message.message(); type.next();) {
      if (type.field() == 1) parse_tensor_type(type.message(), port);
    }
  }
  return port;
}

[[noreturn]] void too_deep() {
  fail(ErrorCode::kUnsupported, "its graphs or functions are nested more than {} deep",
       kMaxNesting);
}

class Parser {
 public:
  Body graph(Message message) {
    if (++depth_ > kMaxNesting) too_deep();
    Body body;
    while (message.next()) {
      count();
      switch (message.field()) {
        case 1: body.nodes.push_back(node(message.message())); break;
        case 5: body.initializers.push_back(TensorProto::parse(message.message())); break;
        case 11: body.inputs.push_back(parse_port(message.message())); break;
        case 12: body.outputs.push_back(parse_port(message.message())); break;
        case 15: fail(ErrorCode::kUnsupported, "sparse initializers are not supported");
        default: break;
      }
    }
    --depth_;
    put_in_order(body);
    return body;
  }

  std::pair<std::string, Function> function(Message message) {
    Node call;
    Function function;
    while (message.next()) {
      count();
      switch (message.field()) {
        case 1: call.type = message.text(); break;
        case 4: function.inputs.push_back({message.text()}); break;
        case 5: function.outputs.push_back({message.text()}); break;
        case 7: function.nodes.push_back(node(message.message())); break;
        case 9: parse_opset(message.message(), function.opset); break;
        case 10: call.domain = domain_of(message); break;
        case 11: function.defaults.push_back(attribute(message.message())); break;
        case 13: call.overload = message.text(); break;
        default: break;
      }
    }
    put_in_order(function);
    return {key_of(call), std::move(function)};
  }

 private:
  // Two bytes can declare an entry that takes hundreds in memory.
  void count() {
    constexpr int64_t kMaxEntries = int64_t{4} * Graph::kMaxNodes;
    if (++entries_ > kMaxEntries) {
      fail(ErrorCode::kUnsupported, "it has more than {} nodes, attributes and tensors",
           kMaxEntries);
    }
  }

  Node node(Message message) {
    const int64_t place = message.rest().begin;
    Node node;
    while (message.next()) {
      switch (message.field()) {
        case 1: node.inputs.push_back(message.text()); break;
        case 2: node.outputs.push_back(message.text()); break;
        case 3: node.name = message.text(); break;
        case 4: node.type = message.text(); break;
        case 5: node.attributes.push_back(attribute(message.message())); break;
        case 7: node.domain = domain_of(message); break;
        case 8: node.overload = message.text(); break;
        default: break;
      }
    }
    if (node.type.empty()) fail("the node at byte {} names no operator", place);
    return node;
  }

  Attribute attribute(Message message) {
    count();
    const int64_t place = message.rest().begin;
    Attribute attribute;
    int64_t kind = 0;
    while (message.next()) {
      switch (message.field()) {
        case 1: attribute.name = message.text(); break;
        case 2:
        case 7: message.append_to(attribute.reals); break;
        case 3:
        case 8: message.append_to(attribute.integers); break;
        case 4:
        case 9: attribute.texts.push_back(message.text()); break;
        case 5: attribute.tensor = TensorProto::parse(message.message()); break;
        case 6: attribute.graph = std::make_shared<Body>(graph(message.message())); break;
        case 20: kind = message.integer(); break;
        case 21: attribute.reference = message.text(); break;
        default: break;
      }
    }
    if (attribute.name.empty()) fail("the attribute at byte {} has no name", place);
    // Writers that follow proto3 leave out a value that is zero or empty.
    if (kind == 1 && attribute.reals.empty()) attribute.reals = {0};
    if (kind == 2 && attribute.integers.empty()) attribute.integers = {0};
    if (kind == 3 && attribute.texts.empty()) attribute.texts = {""};
    return attribute;
  }

  int depth_ = 0;
  int64_t entries_ = 0;
};

// Counts what functions expand to, without expanding them: a few that each call the next twice
// would otherwise keep the importer busy for long.
class Expansion {
 public:
  explicit Expansion(const Model& model) : model_(model) {}

  struct Size {
    int64_t nodes = 0;
    int depth = 0;
  };

  Size of(const Body& body, int depth) {
    if (depth > kMaxNesting) too_deep();
    if (const auto found = known_.find(&body); found != known_.end()) return found->second;
    Size size;
    const auto add = [&](const Body& inner) {
      const Size more = of(inner, depth + 1);
      size = {size.nodes + more.nodes, std::max(size.depth, more.depth + 1)};
      if (size.depth > kMaxNesting) too_deep();
    };
    for (const Node& node : body.nodes) {
      const auto called = model_.functions.find(key_of(node));
      if (called != model_.functions.end()) add(called->second);
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph) add(*attribute.graph);
      }
      if (++size.nodes > Graph::kMaxNodes) {
        fail(ErrorCode::kUnsupported, "it expands to more than {} nodes", Graph::kMaxNodes);
      }
    }
    return known_[&body] = size;
  }

 private:
  const Model& model_;
  std::map<const Body*, Size> known_;
};

}  // namespace

Model Model::parse(WireFile& file) {
  Model model;
  Parser parser;
  bool has_graph = false;
  bool has_opsets = false;
  for (Message message(file, file.whole()); message.next();) {
    has_graph = has_graph || message.field() == 7;
    has_opsets = has_opsets || message.field() == 8;
    switch (message.field()) {
      case 7: model.graph = parser.graph(message.message()); break;
      case 8: parse_opset(message.message(), model.opset); break;
      case 25: model.functions.insert(parser.function(message.message())); break;
      default: break;
    }
  }
  if (!has_graph) fail("it holds no graph, so it is cut short or not an ONNX model");
  if (!has_opsets) fail("it names no opset, so it is cut short or older than ONNX 1.0");
  Expansion(model).of(model.graph, 0);
  return model;
}

std::string key_of(const Node& node) {
  if (node.domain.empty() && node.overload.empty()) return node.type;
  return fmt::format("{}{}{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.type,
                     node.overload.empty() ? "" : ":", node.overload);
}

// Writers put the fields in order, so it opens with ir_version and then one of the next few.
bool starts_like_model(std::string_view head) {
  if (head.empty() || head[0] != '\x08') return false;
  return head.size() < 3 ||
         std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(head[2]) != std::string_view::npos;
}

}  // namespace tare::onnx

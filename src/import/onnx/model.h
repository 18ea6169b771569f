// The structure of an ONNX file. Tensors' elements stay in the file.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "import/inputs.h"
#include "io/tensors/tensor_proto.h"

namespace tare::onnx {

// Of graphs inside nodes, and of functions that call functions.
constexpr int kMaxNesting = 32;

struct Body;

struct Attribute {
  std::string name;
  Dims integers;
  std::vector<float> reals;
  std::vector<std::string> texts;
  std::optional<TensorProto> tensor;
  std::shared_ptr<const Body> graph;
  std::string reference;  // inside a function: the caller's attribute that it stands for
};

struct Node {
  std::string name;
  std::string domain;  // empty for ONNX's own
  std::string type;
  std::vector<std::string> inputs;  // an empty name is one left out
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  std::string overload;
};

using Axis = lower::DeclaredInput::Axis;

struct Port {
  std::string name;
  int64_t type = 0;  // 0 if it is not a tensor
  std::optional<std::vector<Axis>> shape;
};

// A graph, or the body of a function.
struct Body {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<TensorProto> initializers;
  std::vector<Node> nodes;
};

struct Function : Body {
  std::vector<Attribute> defaults;
  int opset = 0;
};

struct Model {
  int opset = 0;  // of ONNX's own operators
  Body graph;
  std::map<std::string, Function> functions;  // by key_of() the nodes that call them

  static Model parse(WireFile& file);
};

std::string key_of(const Node& node);

// Whether a file's first bytes could be those of a model.
bool starts_like_model(std::string_view head);

}  // namespace tare::onnx

// An ONNX model node by node, for a program that changes it on its way into a network.
#pragma once

#include "tare/network.h"

namespace tare {

// Holds the file open, and reads no weights. Copies share it.
class TARE_API OnnxModel {
 public:
  struct Value {
    std::string name;
    std::optional<DataType> type = {};
    std::optional<Dims> dims = {};       // -1 where an extent is open
    std::vector<std::string> axes = {};  // the names of the open ones
  };
  struct Node {
    std::string name;  // may be empty
    std::string type;
    std::string domain;
    bool is_supported = true;
    // An empty name is one left out. After its own inputs come the tensors that its graphs read.
    std::vector<std::string> inputs = {};
    std::vector<std::string> outputs = {};
    Attributes attributes = {};         // each a Dims, a list of floats or a text
    bool has_other_attributes = false;  // tensors, graphs or lists of texts
  };

  static Result<OnnxModel> open(const std::string& path);

  int opset() const;
  const std::vector<Value>& inputs() const;
  const std::vector<Value>& outputs() const;
  const std::vector<Value>& initializers() const;
  const std::vector<Node>& nodes() const;  // each after those that it reads

 private:
  friend class OnnxImport;
  struct Impl;
  explicit OnnxModel(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<const Impl> impl_;
};

// Puts a model's parts into a network, which keeps the first error.
class TARE_API OnnxImport {
 public:
  static Result<OnnxImport> begin(const OnnxModel& model, Network& network,
                                  std::function<void(std::string_view)> on_warning = {});

  Tensor initializer(size_t index) const;
  // A layer, which Network::name_next() may name. It gives a tensor for each of the node's outputs.
  std::vector<Tensor> node(size_t index, const std::vector<Tensor>& inputs) const;

 private:
  struct Impl;
  explicit OnnxImport(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

}  // namespace tare

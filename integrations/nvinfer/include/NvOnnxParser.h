// Reading an ONNX model into a network. It is read where it lies, so the file must stay until the
// build has ended.
#pragma once

#include "NvInfer.h"

namespace nvonnxparser {

enum class ErrorCode : int32_t {
  kSUCCESS,
  kINTERNAL_ERROR,
  kMEM_ALLOC_FAILED,
  kMODEL_DESERIALIZE_FAILED,
  kINVALID_VALUE,
  kINVALID_GRAPH,
  kINVALID_NODE,
  kUNSUPPORTED_GRAPH,
  kUNSUPPORTED_NODE,
};

class TENSORRTAPI IParserError {
 public:
  virtual ErrorCode code() const = 0;
  virtual char const* desc() const = 0;  // it names the nodes
  char const* file() const { return ""; }
  char const* func() const { return ""; }
  int32_t line() const { return 0; }
  int32_t node() const { return -1; }

 protected:
  ~IParserError() = default;
};

class TENSORRTAPI IParser : public nvinfer1::detail::Owned {
 public:
  virtual bool parseFromFile(char const* path, int32_t verbosity) = 0;
  // `path` is the model's own, and is needed if its weights are in other files.
  virtual bool parse(void const* data, size_t size, char const* path = nullptr) = 0;
  virtual int32_t getNbErrors() const = 0;
  virtual IParserError const* getError(int32_t index) const = 0;
  virtual void clearErrors() = 0;
};

TENSORRTAPI IParser* create_parser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger,
                                   bool keeps_int64) noexcept;

inline IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) {
  return create_parser(network, logger, NV_TENSORRT_MAJOR >= 10);
}

}  // namespace nvonnxparser

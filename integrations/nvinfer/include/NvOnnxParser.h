// Reading an ONNX model into a network: a layer for each node and each initializer. Weights are
// read where they lie, so files of external data must stay until the build has ended.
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

// tare's instance norm is always its own, so the flag changes nothing.
enum class OnnxParserFlag : int32_t { kNATIVE_INSTANCENORM };
using OnnxParserFlags = uint32_t;

class TENSORRTAPI IParserError {
 public:
  virtual ErrorCode code() const = 0;
  virtual char const* desc() const = 0;  // it names the nodes
  char const* file() const { return ""; }
  char const* func() const { return ""; }
  int32_t line() const { return 0; }
  virtual int32_t node() const = 0;  // -1 if it is no one node's

 protected:
  ~IParserError() = default;
};

class TENSORRTAPI IParser : public nvinfer1::detail::Owned {
  static void changed() noexcept {}

  TARE_SETTING(OnnxParserFlags, Flags, 0)
  void setFlag(OnnxParserFlag) noexcept { setFlags(1); }
  void clearFlag(OnnxParserFlag) noexcept { setFlags(0); }
  bool getFlag(OnnxParserFlag) const noexcept { return getFlags() != 0; }

  virtual bool parseFromFile(char const* path, int32_t verbosity) = 0;
  // `path` is the model's own, and is needed if its weights are in other files.
  virtual bool parse(void const* data, size_t size, char const* path = nullptr) = 0;
  virtual int32_t getNbErrors() const = 0;
  virtual IParserError const* getError(int32_t index) const = 0;
  virtual void clearErrors() = 0;
};

TENSORRTAPI IParser* createParser(nvinfer1::INetworkDefinition& network,
                                  nvinfer1::ILogger& logger) noexcept;

}  // namespace nvonnxparser

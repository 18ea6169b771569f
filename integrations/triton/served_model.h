// One version of a model in the repository: its engine, and the budget that its instances share.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "server.h"
#include "tare/stored_engine.h"

namespace tare::triton {

int server_type(DataType type);

class ServedModel {
 public:
  // Opens the plan or builds the ONNX file, and completes and checks the config.
  explicit ServedModel(ServerModel* model);

  bool has_batch() const { return max_batch_ > 0; }
  // The weights on that GPU, for one more instance. Fails if that would pass the budget.
  // `is_first` is whether they were loaded for it.
  Engine join(int device, bool& is_first);
  void leave(int device);

 private:
  struct Loaded {
    Engine engine;
    int instances = 0;
  };

  int64_t max_batch_ = 0;
  std::optional<int64_t> budget_;
  std::optional<StoredEngine> stored_;
  std::mutex mutex_;
  std::map<int, Loaded> loaded_;
};

}  // namespace tare::triton

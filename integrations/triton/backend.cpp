// What Triton calls, and the instances that answer its requests.
#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

#include "served_model.h"

namespace tare::triton {
namespace {

uint64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t bytes_in(std::span<const int64_t> dims, DataType type) {
  return std::accumulate(dims.begin(), dims.end(), size_of(type), std::multiplies<>());
}

void need_host(ServerMemory memory, const std::string& port) {
  if (memory == kGpuMemory)
    throw Rejection(
        kUnsupported,
        fmt::format("'{}' is in the GPU's memory, and tare's backend takes only the host's", port));
}

struct Request {
  struct Input {
    ServerTensor* tensor = nullptr;
    Dims dims;
    uint32_t pieces = 0;
  };
  ServerRequest* handle = nullptr;
  std::vector<Input> inputs = {};
  int64_t batch = 1;
};

// A place among a model's instances.
class Membership {
 public:
  Membership(ServedModel& model, int device)
      : model(model), device(device), engine(model.join(device, is_first)) {}
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership() { model.leave(device); }

  ServedModel& model;
  const int device;
  bool is_first = false;
  const Engine engine;
};

class Instance {
 public:
  Instance(ServerInstance* handle, ServedModel& model, int device)
      : handle_(handle), member_(model, device), context_(need(member_.engine.create_context())) {
    report_memory();
  }

  // Answers and releases every request.
  void execute(std::span<ServerRequest* const> handles) {
    std::vector<Request> group;
    for (ServerRequest* handle : handles) {
      began_ = ran_ = ran_until_ = now();
      Request request{handle};
      if (ServerError* error = error_of([&] { read(request); })) {
        answer(request, 0, error);
        continue;
      }
      if (!group.empty() && !may_join(group, request)) serve(std::exchange(group, {}));
      group.push_back(std::move(request));
    }
    if (!group.empty()) serve(group);
  }

 private:
  const std::vector<Port>& inputs() const { return member_.engine.inputs(); }
  bool has_batch() const { return member_.model.has_batch(); }
  static int64_t total_of(std::span<const Request> group) {
    return std::accumulate(group.begin(), group.end(), int64_t{0},
                           [](int64_t sum, const Request& one) { return sum + one.batch; });
  }

  // The weights count with the instance that loaded them.
  void report_memory() const {
    std::vector<ServerBuffer*> usage;
    for (const Ledger::Memory memory : {Ledger::Memory::kHost, Ledger::Memory::kDevice}) {
      int64_t bytes = 0;
      for (const Ledger::Line& line : member_.engine.ledger().lines) {
        const bool is_ours = line.scope == Ledger::Scope::kContext ||
                             (line.scope == Ledger::Scope::kEngine && member_.is_first);
        if (line.memory == memory && is_ours) bytes += line.bytes;
      }
      const bool is_host = memory == Ledger::Memory::kHost;
      if (bytes == 0) continue;
      need(TRITONSERVER_BufferAttributesNew(&usage.emplace_back()));
      drop(TRITONSERVER_BufferAttributesSetMemoryType(usage.back(),
                                                      is_host ? kHostMemory : kGpuMemory));
      drop(
          TRITONSERVER_BufferAttributesSetMemoryTypeId(usage.back(), is_host ? 0 : member_.device));
      drop(TRITONSERVER_BufferAttributesSetByteSize(usage.back(), bytes));
    }
    drop(TRITONBACKEND_ModelInstanceReportMemoryUsage(handle_, usage.data(), usage.size()));
    for (ServerBuffer* buffer : usage) drop(TRITONSERVER_BufferAttributesDelete(buffer));
  }

  void read(Request& request) const {
    for (const Port& port : inputs()) {
      Request::Input& input = request.inputs.emplace_back();
      need(TRITONBACKEND_RequestInput(request.handle, port.name.c_str(), &input.tensor));
      int type = 0;
      const int64_t* dims = nullptr;
      uint32_t rank = 0;
      uint64_t bytes = 0;
      need(TRITONBACKEND_InputProperties(input.tensor, nullptr, &type, &dims, &rank, &bytes,
                                         &input.pieces));
      input.dims.assign(dims, dims + rank);
      if (type != server_type(port.type) || rank != port.max.size())
        reject("'{}' must be {}, with {} axes", port.name, name_of(port.type), port.max.size());
      for (size_t axis = 0; axis < rank; ++axis) {
        if (dims[axis] < port.min[axis] || dims[axis] > port.max[axis])
          reject("axis {} of '{}' is {}, and must be from {} to {}", axis, port.name, dims[axis],
                 port.min[axis], port.max[axis]);
      }
      if (std::cmp_not_equal(bytes, bytes_in(input.dims, port.type)))
        reject("'{}' has {} bytes, and its shape takes {}", port.name, bytes,
               bytes_in(input.dims, port.type));
      if (has_batch()) request.batch = dims[0];
    }
  }

  bool may_join(std::span<const Request> group, const Request& request) const {
    for (size_t i = 0; has_batch() && i < inputs().size(); ++i) {
      const Dims& dims = request.inputs[i].dims;
      if (total_of(group) + request.batch > inputs()[i].max[0] ||
          !std::equal(dims.begin() + 1, dims.end(), group[0].inputs[i].dims.begin() + 1))
        return false;
    }
    return has_batch();
  }

  // One request's fault, such as an index out of range, fails no other.
  void serve(std::span<const Request> group) {
    began_ = ran_ = ran_until_ = now();
    ServerError* error = error_of([&] { run(group); });
    if (error != nullptr && group.size() > 1) {
      drop(error);
      for (const Request& request : group) serve({&request, 1});
      return;
    }
    total_ = total_of(group);
    if (error == nullptr)
      drop(TRITONBACKEND_ModelInstanceReportBatchStatistics(handle_, total_, began_, ran_,
                                                            ran_until_, now()));
    int64_t first = 0;
    for (const Request& request : group)
      answer(request, std::exchange(first, first + request.batch), error);
  }

  void run(std::span<const Request> group) {
    for (size_t i = 0; i < inputs().size(); ++i) {
      Dims dims = group[0].inputs[i].dims;
      if (has_batch()) dims[0] = total_of(group);
      need(context_.set_shape(inputs()[i].name, dims));
      int64_t offset = 0;
      for (const Request& request : group)
        offset = write(inputs()[i].name, request.inputs[i], offset);
    }
    ran_ = now();
    need(context_.run());
    ran_until_ = now();
  }

  int64_t write(const std::string& port, const Request::Input& input, int64_t offset) {
    for (uint32_t piece = 0; piece < input.pieces; ++piece) {
      const void* data = nullptr;
      uint64_t bytes = 0;
      ServerMemory memory = kHostMemory;
      int64_t device = 0;
      need(TRITONBACKEND_InputBuffer(input.tensor, piece, &data, &bytes, &memory, &device));
      need_host(memory, port);
      need(context_.write(port, {static_cast<const std::byte*>(data), bytes}, offset));
      offset += static_cast<int64_t>(bytes);
    }
    return offset;
  }

  void add_output(ServerResponse* response, const char* name, int64_t first, int64_t batch) {
    const std::span<const int64_t> whole = need(context_.shape(name));
    const auto& ports = member_.engine.outputs();
    const auto port =
        std::find_if(ports.begin(), ports.end(), [&](const Port& one) { return one.name == name; });
    if (port == ports.end()) reject("'{}' is no output", name);
    Dims dims(whole.begin(), whole.end());
    if (has_batch() && (dims.empty() || std::exchange(dims[0], batch) != total_))
      reject("the first axis of '{}' is not the batch; set max_batch_size to 0", name);
    const int64_t bytes = bytes_in(dims, port->type);
    ServerTensor* output = nullptr;
    need(TRITONBACKEND_ResponseOutput(response, &output, name, server_type(port->type), dims.data(),
                                      dims.size()));
    if (bytes == 0) return;
    void* data = nullptr;
    ServerMemory memory = kHostMemory;
    int64_t device = 0;
    need(TRITONBACKEND_OutputBuffer(output, &data, bytes, &memory, &device));
    need_host(memory, port->name);
    need(context_.read(name, {static_cast<std::byte*>(data), static_cast<size_t>(bytes)},
                       bytes / batch * first));
  }

  // Takes the error, if there is one. `first` is the request's place in the batch.
  void answer(const Request& request, int64_t first, ServerError* error) {
    ServerResponse* response = nullptr;
    drop(TRITONBACKEND_ResponseNew(&response, request.handle));
    if (error == nullptr && response != nullptr) {
      error = error_of([&] {
        uint32_t count = 0;
        need(TRITONBACKEND_RequestOutputCount(request.handle, &count));
        for (uint32_t i = 0; i < count; ++i) {
          const char* name = nullptr;
          need(TRITONBACKEND_RequestOutputName(request.handle, i, &name));
          add_output(response, name, first, request.batch);
        }
      });
    }
    drop(TRITONBACKEND_ModelInstanceReportStatistics(handle_, request.handle, error == nullptr,
                                                     began_, ran_, ran_until_, now()));
    if (response != nullptr) drop(TRITONBACKEND_ResponseSend(response, kFinal, error));
    drop(error);
    drop(TRITONBACKEND_RequestRelease(request.handle, kFinal));
  }

  ServerInstance* handle_;
  Membership member_;
  Context context_;
  // Of the latest run.
  int64_t total_ = 0;
  uint64_t began_ = 0;
  uint64_t ran_ = 0;
  uint64_t ran_until_ = 0;
};

ServedModel* state_of(ServerModel* model) {
  void* state = nullptr;
  need(TRITONBACKEND_ModelState(model, &state));
  return static_cast<ServedModel*>(state);
}

Instance* state_of(ServerInstance* instance) {
  void* state = nullptr;
  need(TRITONBACKEND_ModelInstanceState(instance, &state));
  return static_cast<Instance*>(state);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

TARE_API ServerError* TRITONBACKEND_Initialize(void* /*backend*/) {
  return error_of([] {
    uint32_t major = 0;
    uint32_t minor = 0;
    need(TRITONBACKEND_ApiVersion(&major, &minor));
    if (major != kApiMajor)
      throw Rejection(kUnsupported,
                      fmt::format("tare needs version 1 of the backend API, not {}", major));
  });
}

TARE_API ServerError* TRITONBACKEND_ModelInitialize(ServerModel* model) {
  return error_of([&] { need(TRITONBACKEND_ModelSetState(model, new ServedModel(model))); });
}

TARE_API ServerError* TRITONBACKEND_ModelFinalize(ServerModel* model) {
  return error_of([&] { delete state_of(model); });
}

TARE_API ServerError* TRITONBACKEND_ModelInstanceInitialize(ServerInstance* instance) {
  return error_of([&] {
    ServerModel* model = nullptr;
    int32_t device = 0;
    need(TRITONBACKEND_ModelInstanceModel(instance, &model));
    need(TRITONBACKEND_ModelInstanceDeviceId(instance, &device));
    need(TRITONBACKEND_ModelInstanceSetState(instance,
                                             new Instance(instance, *state_of(model), device)));
  });
}

TARE_API ServerError* TRITONBACKEND_ModelInstanceFinalize(ServerInstance* instance) {
  return error_of([&] { delete state_of(instance); });
}

TARE_API ServerError* TRITONBACKEND_ModelInstanceExecute(ServerInstance* instance,
                                                         ServerRequest** requests, uint32_t count) {
  // An error from here would hand back requests that have been released.
  drop(error_of([&] { state_of(instance)->execute({requests, count}); }));
  return nullptr;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace tare::triton

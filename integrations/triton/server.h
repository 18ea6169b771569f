// The few of Triton's C functions that this backend calls. The server supplies them.
#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>

#include "tare/result.h"

namespace tare::triton {

struct ServerError;
struct ServerMessage;
struct ServerModel;
struct ServerInstance;
struct ServerRequest;
struct ServerResponse;
struct ServerTensor;  // an input or an output
struct ServerBuffer;  // a description of memory

constexpr uint32_t kApiMajor = 1;
constexpr uint32_t kConfigVersion = 1;
constexpr uint32_t kFinal = 1;  // of a response, and of a request's release
enum ServerCode : int { kInternal = 1, kInvalidArgument = 3, kUnavailable = 4, kUnsupported = 5 };
enum ServerLevel : int { kInfo, kWarning };
enum ServerMemory : int { kHostMemory, kPinnedMemory, kGpuMemory };

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
ServerError* TRITONSERVER_ErrorNew(ServerCode code, const char* message);
const char* TRITONSERVER_ErrorMessage(ServerError* error);
void TRITONSERVER_ErrorDelete(ServerError* error);
ServerError* TRITONSERVER_LogMessage(ServerLevel level, const char* file, int line,
                                     const char* text);
ServerError* TRITONSERVER_MessageNewFromSerializedJson(ServerMessage** made, const char* text,
                                                       size_t size);
ServerError* TRITONSERVER_MessageSerializeToJson(ServerMessage* message, const char** text,
                                                 size_t* size);
ServerError* TRITONSERVER_MessageDelete(ServerMessage* message);
ServerError* TRITONSERVER_BufferAttributesNew(ServerBuffer** made);
ServerError* TRITONSERVER_BufferAttributesSetMemoryType(ServerBuffer* buffer, ServerMemory memory);
ServerError* TRITONSERVER_BufferAttributesSetMemoryTypeId(ServerBuffer* buffer, int64_t device);
ServerError* TRITONSERVER_BufferAttributesSetByteSize(ServerBuffer* buffer, size_t size);
ServerError* TRITONSERVER_BufferAttributesDelete(ServerBuffer* buffer);

ServerError* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);
ServerError* TRITONBACKEND_ModelRepository(ServerModel* model, int* kind, const char** folder);
ServerError* TRITONBACKEND_ModelVersion(ServerModel* model, uint64_t* version);
ServerError* TRITONBACKEND_ModelConfig(ServerModel* model, uint32_t version,
                                       ServerMessage** config);
ServerError* TRITONBACKEND_ModelAutoCompleteConfig(ServerModel* model, bool* is_wanted);
ServerError* TRITONBACKEND_ModelSetConfig(ServerModel* model, uint32_t version,
                                          ServerMessage* config);
ServerError* TRITONBACKEND_ModelState(ServerModel* model, void** state);
ServerError* TRITONBACKEND_ModelSetState(ServerModel* model, void* state);

ServerError* TRITONBACKEND_ModelInstanceModel(ServerInstance* instance, ServerModel** model);
ServerError* TRITONBACKEND_ModelInstanceDeviceId(ServerInstance* instance, int32_t* device);
ServerError* TRITONBACKEND_ModelInstanceState(ServerInstance* instance, void** state);
ServerError* TRITONBACKEND_ModelInstanceSetState(ServerInstance* instance, void* state);
ServerError* TRITONBACKEND_ModelInstanceReportMemoryUsage(ServerInstance* instance,
                                                          ServerBuffer** usage, uint32_t count);
ServerError* TRITONBACKEND_ModelInstanceReportStatistics(ServerInstance* instance,
                                                         ServerRequest* request, bool succeeded,
                                                         uint64_t began, uint64_t ran,
                                                         uint64_t ran_until, uint64_t ended);
ServerError* TRITONBACKEND_ModelInstanceReportBatchStatistics(ServerInstance* instance,
                                                              uint64_t batch, uint64_t began,
                                                              uint64_t ran, uint64_t ran_until,
                                                              uint64_t ended);

ServerError* TRITONBACKEND_RequestInput(ServerRequest* request, const char* name,
                                        ServerTensor** input);
ServerError* TRITONBACKEND_InputProperties(ServerTensor* input, const char** name, int* type,
                                           const int64_t** dims, uint32_t* rank, uint64_t* bytes,
                                           uint32_t* pieces);
ServerError* TRITONBACKEND_InputBuffer(ServerTensor* input, uint32_t piece, const void** data,
                                       uint64_t* bytes, ServerMemory* memory, int64_t* device);
ServerError* TRITONBACKEND_RequestOutputCount(ServerRequest* request, uint32_t* count);
ServerError* TRITONBACKEND_RequestOutputName(ServerRequest* request, uint32_t index,
                                             const char** name);
ServerError* TRITONBACKEND_RequestRelease(ServerRequest* request, uint32_t flags);
ServerError* TRITONBACKEND_ResponseNew(ServerResponse** made, ServerRequest* request);
ServerError* TRITONBACKEND_ResponseOutput(ServerResponse* response, ServerTensor** made,
                                          const char* name, int type, const int64_t* dims,
                                          uint32_t rank);
ServerError* TRITONBACKEND_OutputBuffer(ServerTensor* output, void** data, uint64_t bytes,
                                        ServerMemory* memory, int64_t* device);
ServerError* TRITONBACKEND_ResponseSend(ServerResponse* response, uint32_t flags,
                                        ServerError* error);
}
// NOLINTEND(readability-identifier-naming)

// Inside the backend an error is an exception, which becomes the server's at the edge.
struct Rejection : std::runtime_error {
  Rejection(ServerCode code, const std::string& message) : runtime_error(message), code(code) {}
  ServerCode code;
};

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> text, Args&&... values) {
  throw Rejection(kInvalidArgument, fmt::vformat(text, fmt::make_format_args(values...)));
}

template <class T>
T need(Result<T> result) {
  if (!result) {
    const bool is_full = result.error().code == ErrorCode::kDoesNotFit;
    throw Rejection(is_full ? kUnavailable : kInvalidArgument, result.error().message);
  }
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

inline void need(ServerError* error) {
  if (error == nullptr) return;
  const std::string message = TRITONSERVER_ErrorMessage(error);
  TRITONSERVER_ErrorDelete(error);
  throw Rejection(kInternal, message);
}

inline void drop(ServerError* error) {
  if (error != nullptr) TRITONSERVER_ErrorDelete(error);
}

template <class Body>
ServerError* error_of(Body&& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Rejection& rejection) {
    return TRITONSERVER_ErrorNew(rejection.code, rejection.what());
  } catch (const std::exception& other) {
    return TRITONSERVER_ErrorNew(kInternal, other.what());
  }
}

inline void tell(ServerLevel level, std::string_view text) {
  drop(TRITONSERVER_LogMessage(level, "tare", 0, std::string(text).c_str()));
}

}  // namespace tare::triton

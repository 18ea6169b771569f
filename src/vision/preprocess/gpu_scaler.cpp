#include "vision/preprocess/scaler.h"

#if TARE_HAS_CUDA
#include "base/numbers.h"
#include "cuda/runtime/driver.h"
#include "vision/preprocess/bands.h"

namespace tare::vision {
namespace {

constexpr int kBlockWidth = 128;

int64_t address_of(const void* pointer) { return reinterpret_cast<int64_t>(pointer); }

class GpuScaler final : public Scaler {
 public:
  GpuScaler(InputFormat format, const std::string& kernel, int device)
      : format_(std::move(format)),
        device_(device),
        context_(cuda::primary_context(cuda::find_device(device))) {
    const cuda::Current current(context_);
    CUmodule module = nullptr;
    TARE_CU(cuModuleLoadData, &module, kernel.c_str());
    module_ = cuda::own(module);
    TARE_CU(cuModuleGetFunction, &kernel_, module, "kernel");
    stream_ = cuda::make_stream();
    memory_ = cuda::allocate_on_device(kStagingBytes + std::ssize(format_.mean));
    if (format_.mean.empty()) return;
    TARE_CU(cuMemcpyHtoDAsync, cuda::device_address(memory_.get() + kStagingBytes),
            format_.mean.data(), format_.mean.size(), stream_.get());
  }

  // The stream keeps each band's uploads behind the kernel that reads the one before.
  void scale(const Frame& frame, const Placement& placement, float* input) override {
    const cuda::Current current(context_);
    if (frame.memory == Device::kCuda) check_device_of(frame);
    const int64_t staging = address_of(memory_.get());
    const int64_t mean = format_.mean.empty() ? 0 : staging + kStagingBytes;
    for_each_band(frame, placement, format_, {staging, kStagingBytes, mean, address_of(input)},
                  [this](std::span<const Upload> uploads, const ScaleJob& job) {
                    for (const Upload& each : uploads) upload(each);
                    launch(job);
                  });
  }

  void wait() override {
    const cuda::Current current(context_);
    TARE_CU(cuStreamSynchronize, stream_.get());
  }

 private:
  void check_device_of(const Frame& frame) const {
    int device = -1;
    const Status asked = guarded([&] {
      TARE_CU(cuPointerGetAttribute, &device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
              address_of(frame.components[0].data));
    });
    if (!asked || device != device_)
      fail(ErrorCode::kInvalidArgument, "the frame is not in the memory of GPU {}", device_);
  }

  void upload(const Upload& rows) {
    if (rows.rows == 0) return;
    CUDA_MEMCPY2D copy = {};
    copy.srcMemoryType = CU_MEMORYTYPE_HOST;
    copy.srcHost = rows.from;
    copy.srcPitch = rows.stride;
    copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.dstDevice = rows.to;
    copy.dstPitch = rows.row_bytes;
    copy.WidthInBytes = rows.row_bytes;
    copy.Height = rows.rows;
    TARE_CU(cuMemcpy2DAsync, &copy, stream_.get());
  }

  void launch(ScaleJob job) {
    void* argument = &job;
    TARE_CU(cuLaunchKernel, kernel_, ceil_div(job.width, kBlockWidth), job.end_row - job.first_row,
            1, kBlockWidth, 1, 1, 0, stream_.get(), &argument, nullptr);
  }

  InputFormat format_;
  int device_;
  CUcontext context_;
  cuda::Owned<CUmodule> module_;
  CUfunction kernel_ = nullptr;
  std::shared_ptr<std::byte> memory_;
  cuda::Owned<CUstream> stream_;
};

}  // namespace

std::unique_ptr<Scaler> make_gpu_scaler(InputFormat format, const std::string& kernel, int device) {
  return std::make_unique<GpuScaler>(std::move(format), kernel, device);
}

}  // namespace tare::vision
#else
namespace tare::vision {

std::unique_ptr<Scaler> make_gpu_scaler(InputFormat /*format*/, const std::string& /*kernel*/,
                                        int /*device*/) {
  fail(ErrorCode::kUnavailable, "this build of tare is CPU-only");
}

}  // namespace tare::vision
#endif

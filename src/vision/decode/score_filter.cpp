#include "vision/decode/score_filter.h"

#include "base/dim.h"
#include "base/numbers.h"
#include "vision/decode/score_filter_job.h"
#if TARE_HAS_CUDA
#include "cuda/runtime/driver.h"
#endif

namespace tare::vision {
namespace {

constexpr int64_t kFewestRows = 64;

// With addresses that count from the start of the filter's memory.
ScoreFilterJob score_filter_job_for(const BoxParser& parser, const Output& table, int batch) {
  const Table& layout = parser.table.value();
  const auto boxes = static_cast<int>(table.dims[layout.box_per_row ? 0 : 1]);
  const auto fields = static_cast<int>(table.dims[layout.box_per_row ? 1 : 0]);
  const int64_t marks = batch * ceil_div(boxes, 32) * int64_t{sizeof(uint32_t)};
  const int64_t slot = (kScoreFilterBytes - marks) / batch / int64_t{sizeof(float)};
  return {.rows = marks,
          .boxes = boxes,
          .fields = fields,
          .box_step = layout.box_per_row ? fields : 1,
          .field_step = layout.box_per_row ? 1 : boxes,
          .has_objectness = layout.has_objectness ? 1 : 0,
          .classes = static_cast<int>(layout.classes),
          .extras = static_cast<int>(parser.extras.count),
          .slot = static_cast<int>(slot),
          .capacity = static_cast<int>((slot - 1) / (6 + parser.extras.count))};
}

#if TARE_HAS_CUDA
class GpuScoreFilter final : public ScoreFilter {
 public:
  GpuScoreFilter(const ScoreFilterJob& job, std::string name, const std::string& kernel, int device)
      : job_(job),
        name_(std::move(name)),
        context_(cuda::primary_context(cuda::find_device(device))),
        copy_(kScoreFilterBytes / sizeof(float)) {
    const cuda::Current current(context_);
    CUmodule module = nullptr;
    TARE_CU(cuModuleLoadData, &module, kernel.c_str());
    module_ = cuda::own(module);
    TARE_CU(cuModuleGetFunction, &kernel_, module, "kernel");
    stream_ = cuda::make_stream();
    memory_ = cuda::allocate_on_device(kScoreFilterBytes);
    job_.marks = reinterpret_cast<int64_t>(memory_.get());
    job_.rows += job_.marks;
  }

  // One copy is nearly always enough, since a frame has about as many boxes as the one before.
  void filter(const void* table, int pictures) override {
    constexpr int kThreads = 128;
    const cuda::Current current(context_);
    job_.table = reinterpret_cast<int64_t>(table);
    for (const int is_gathering : {0, 1}) {
      job_.is_gathering = is_gathering;
      void* argument = &job_;
      TARE_CU(cuLaunchKernel, kernel_, ceil_div(job_.boxes, kThreads), pictures, 1, kThreads, 1, 1,
              0, stream_.get(), &argument, nullptr);
    }
    fetch(pictures, expected_);
    int64_t most = 0;
    for (int picture = 0; picture < pictures; ++picture) most = std::max(most, count_of(picture));
    if (most > expected_) fetch(pictures, most);
    expected_ = most + most / 4 + kFewestRows;
  }

  std::optional<Output> rows(int64_t picture) const override {
    const int64_t count = count_of(picture);
    if (count > job_.capacity) return std::nullopt;
    return Output{name_,
                  DataType::kFloat32,
                  {count, fields()},
                  std::span(copy_).subspan(picture * pitch_ + 1, count * fields())};
  }

 private:
  int64_t fields() const { return 6 + job_.extras; }
  int64_t count_of(int64_t picture) const { return static_cast<int64_t>(copy_[picture * pitch_]); }

  void fetch(int pictures, int64_t rows) {
    pitch_ = 1 + std::min<int64_t>(rows, job_.capacity) * fields();
    CUDA_MEMCPY2D copy = {};
    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
    copy.srcDevice = job_.rows;
    copy.srcPitch = job_.slot * sizeof(float);
    copy.dstMemoryType = CU_MEMORYTYPE_HOST;
    copy.dstHost = copy_.data();
    copy.dstPitch = copy.WidthInBytes = pitch_ * sizeof(float);
    copy.Height = pictures;
    TARE_CU(cuMemcpy2DAsync, &copy, stream_.get());
    TARE_CU(cuStreamSynchronize, stream_.get());
  }

  ScoreFilterJob job_;
  std::string name_;
  CUcontext context_;
  cuda::Owned<CUmodule> module_;
  CUfunction kernel_ = nullptr;
  std::shared_ptr<std::byte> memory_;
  cuda::Owned<CUstream> stream_;
  std::vector<float> copy_;
  int64_t pitch_ = 1;  // of a picture in that
  int64_t expected_ = kFewestRows;
};
#endif

}  // namespace

bool can_sift(const BoxParser& parser, const Output& table, int batch) {
  constexpr int64_t kLargestTable = 1 << 24;  // whose count of boxes a float holds
  return TARE_HAS_CUDA && parser.table && table.type == DataType::kFloat32 &&
         element_count(table.dims) <= 64 * kLargestTable && parser.most_boxes <= kLargestTable &&
         score_filter_job_for(parser, table, batch).capacity >= kFewestRows;
}

std::unique_ptr<ScoreFilter> make_score_filter(const BoxParser& parser, const Output& table,
                                               int batch, float least_score,
                                               [[maybe_unused]] const std::string& kernel,
                                               [[maybe_unused]] int device) {
  ScoreFilterJob job = score_filter_job_for(parser, table, batch);
  job.least_score = least_score;
#if TARE_HAS_CUDA
  return std::make_unique<GpuScoreFilter>(job, table.name, kernel, device);
#else
  fail(ErrorCode::kUnavailable, "this build of tare is CPU-only");
#endif
}

}  // namespace tare::vision

#include "cuda/runtime/fetcher.h"

#include <algorithm>

#include "engine/accounting.h"

namespace tare::cuda {

Fetcher::Fetcher(const Resident& resident) : resident_(resident) {
  const Program& program = resident.engine.program;
  if (!resident.streamed) staging_ = allocate_pinned(kFetchStagingBytes);
  for (int i = 0; i < static_cast<int>(program.steps.size()); ++i) {
    if (!std::holds_alternative<FetchCall>(program.steps[i].call)) continue;
    const View& source = program.steps[i].views.front();
    if (!source.offset.is_constant() || !is_constant(source.shape)) {
      fail("step {} fetches weights whose size depends on the input", i);
    }
    const int64_t from = offset_of(program, source, {});
    const int64_t bytes = reach_of(source, {});
    const int64_t most = staging_ ? kFetchStagingBytes : bytes;
    std::vector<Piece>& pieces = fetches_[i].pieces;
    for (int64_t done = 0; done < bytes; done += most) {
      pieces.push_back({this, from + done, done, std::min(most, bytes - done)});
    }
  }
}

// Runs on one of the driver's threads, where nothing may be thrown.
void Fetcher::read_into_staging(void* piece) {
  const auto& [fetcher, from, to, bytes] = *static_cast<const Piece*>(piece);
  const EngineFile& engine = fetcher->resident_.engine;
  try {
    engine.file->read(engine.streamed.offset + from,
                      {fetcher->staging_.get(), static_cast<size_t>(bytes)});
  } catch (...) {
    fetcher->read_failed_ = true;
  }
}

void Fetcher::start(int step, const RunFrame& frame, CUstream kernels) {
  Fetch& fetch = fetches_.at(step);
  std::byte* to = resident_.address(resident_.engine.program.steps[step].views[1], frame);
  TARE_CU(cuEventRecord, ready_.get(), kernels);
  TARE_CU(cuStreamWaitEvent, stream_.get(), ready_.get(), 0);
  for (Piece& piece : fetch.pieces) {
    if (staging_) TARE_CU(cuLaunchHostFunc, stream_.get(), read_into_staging, &piece);
    const std::byte* from = staging_ ? staging_.get() : resident_.streamed.get() + piece.from;
    TARE_CU(cuMemcpyHtoDAsync, device_address(to + piece.to), from, piece.bytes, stream_.get());
  }
  TARE_CU(cuEventRecord, fetch.ended.get(), stream_.get());
}

void Fetcher::await(int step, CUstream kernels) const {
  TARE_CU(cuStreamWaitEvent, kernels, fetches_.at(step).ended.get(), 0);
}

void Fetcher::check_reads() {
  if (!read_failed_.exchange(false)) return;
  fail(ErrorCode::kSystem,
       "{}: streamed weights could not be read, so the last results are wrong. The file must stay "
       "whole while the engine is loaded",
       resident_.engine.file->path());
}

}  // namespace tare::cuda

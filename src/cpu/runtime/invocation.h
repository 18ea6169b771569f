// One step at the present shapes, as its operation sees it.
//
// An engine file is not trusted. Its views are known to lie within their buffers; each operation
// checks with expect() that they and its attributes fit one another, and touches memory only inside
// run(). Loading calls every operation without workers, which makes those checks alone.
#pragma once

#include <string_view>

#include "cpu/runtime/tensor.h"
#include "cpu/runtime/workers.h"
#include "engine/executor.h"

namespace tare::cpu {

// The tasks of a step.
struct Work {
  int64_t tasks = 0;
  double cycles = 0;    // of all of them, roughly: a short step stays on one thread
  int64_t scratch = 0;  // floats for each worker
  int64_t shared = 0;   // floats at the start of the scratch, for all of them
};

class Invocation {
 public:
  Invocation(const Program& program, const Step& step, const RunFrame& frame,
             const std::byte* weights, Workers* workers);

  void expect(bool holds, std::string_view what) const {
    if (!holds) refuse(what);
  }
  void expect_views(int inputs, int outputs = 1) const;

  int inputs() const { return call_.inputs; }
  int operands() const { return call_.operands; }
  const Tensor& input(int i) const { return views_[i]; }
  const Tensor& operand(int i) const { return views_[inputs() + i]; }
  const Tensor& output(int i = 0) const { return views_[inputs() + operands() + i]; }
  const Formula& epilogue() const { return call_.epilogue; }
  SymbolValues symbols() const { return symbols_; }

  // Element `i` of an attribute, which must be there and within the bounds.
  int64_t integer(std::string_view name, int i, int64_t low, int64_t high) const;
  bool flag(std::string_view name) const { return integer(name, 0, 0, 1) != 0; }
  bool has(std::string_view name) const;
  template <class Enum>
  Enum choice(std::string_view name, Enum last) const {
    return static_cast<Enum>(integer(name, 0, 0, static_cast<int64_t>(last)));
  }
  float real(std::string_view name) const;
  // Ascending axes of the first input.
  Axes axes(std::string_view name) const;

  [[noreturn]] void fail_on_index() const;

  int threads() const { return workers_ == nullptr ? 1 : workers_->threads(); }
  float* shared_scratch() const { return scratch_; }

  // Calls body(task, scratch) for each task. Tasks must not throw.
  template <class Body>
  void run(const Work& work, const Body& body) const {
    const int workers = workers_for(work);
    if (workers_ == nullptr) return;
    workers_->run(work.tasks, workers, [&](int64_t task, int worker) {
      body(task, scratch_ + work.shared + worker * work.scratch);
    });
  }

 private:
  static constexpr int kMaxViews = 3 * Formula::kMaxOperands;

  [[noreturn]] void refuse(std::string_view what) const;
  const CpuCall::Attribute& attribute(std::string_view name) const;
  Tensor resolve(const View& view, std::byte* address) const;
  int workers_for(const Work& work) const;

  const Step& step_;
  const CpuCall& call_;
  SymbolValues symbols_;
  Workers* workers_;
  std::array<Tensor, kMaxViews> views_;
  int outputs_ = 0;
  float* scratch_ = nullptr;
  int64_t scratch_floats_ = 0;
};

}  // namespace tare::cpu

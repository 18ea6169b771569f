// Specialises a file of src/cuda/ops for one problem.
//
// The source is common.cuh, then what is declared here, then the file. The kernel takes one struct,
// `KERNEL kernel(PARAMS p)`. A Dim that is constant becomes a static member of it and any other a
// field, so `p.rows` reads the same either way. No text of the user's ever enters the source.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "plan/lower/backend.h"

namespace tare::cuda {

struct Kernel {
  std::string source;
  CudaCall call;
};

// What a tactic launches, in order. Most have one kernel.
struct Kernels : std::vector<Kernel> {
  Kernels(Kernel one) : vector{std::move(one)} {}
  Kernels(std::initializer_list<Kernel> several) : vector(several) {}
};

struct Launch {
  std::array<Dim, 3> grid = {1, 1, 1};
  int threads = 256;      // kThreads in the source
  int shared_bytes = 0;   // dynamic
  int blocks_per_sm = 1;  // kBlocksPerSm: the compiler leaves registers for at least this many
};

class KernelSource {
 public:
  // `problem` must outlive it. Declares Index, and Unsigned, wide enough for its offsets.
  KernelSource(std::string_view file, const Problem& problem);

  void constant(std::string_view name, int64_t value);                     // constexpr int name
  void constants(std::string_view name, std::span<const int64_t> values);  // constexpr int name(i)
  void flag(std::string_view name, bool value);                            // constexpr bool name
  void real(std::string_view name, float value);                           // const float name
  void declare(std::string_view code);                                     // anything else

  void dim(std::string_view name, const Dim& value);      // p.name
  void dims(std::string_view name, const Shape& values);  // p.name(i)
  // p.name, as common.cuh describes it: one of the step's views, or other strides over its start.
  void tensor(std::string_view name, int view);
  void tensor(std::string_view name, int view, const Strided& as);
  void pointer(std::string_view name, int view, std::string_view element);  // element* p.name
  // int p.name, which is 0. Gives its number among the call's fields, for launches that differ in
  // it.
  size_t field(std::string_view name);
  void fault();  // int* p.fault, for failing the run
  // FAILS_AT(p, index, size): if `checked`, an index out of range fails the run, and this is true.
  void checks_indices(bool checked);
  void tensor_maps(std::string_view name, std::vector<TensorMapRecipe> recipes);  // p.name[i]

  // p.y, the operands, the formula and epilogue.cuh's finish(). With no formula of its own the
  // problem's is used.
  void epilogue() { epilogue(problem_.epilogue); }
  void epilogue(const Formula& formula);

  // The kernel must call await_predecessor().
  Kernel finish(const Launch& launch);

 private:
  std::string value(const Dim& dim);  // a literal, or a new field
  std::string lookup(std::string_view type, std::string_view name, const Shape& values);
  void add_field(std::string_view declaration, CudaCall::Field field, int bytes);

  std::string file_;
  const Problem& problem_;
  std::string declarations_;
  std::string members_;
  std::string epilogue_;
  CudaCall call_;
};

std::string_view cuda_type(DataType type);  // "f16"

// Whether the formula gives a Quantised of common.cuh, for a tensor of this type.
bool ends_quantised(const Formula& formula, DataType type);

// How many neighbours along `axis` one aligned access of at most 16 bytes can take; 0 if the tensor
// broadcasts there.
int run_length(const Strided& tensor, int axis);

}  // namespace tare::cuda

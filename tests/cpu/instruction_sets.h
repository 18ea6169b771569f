// A fixture that runs each test on every instruction set that both the kernels and this CPU have.
#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <string>
#include <vector>

namespace tare::test {

class OnEachInstructionSet : public testing::TestWithParam<int64_t> {
 public:
#ifdef HWY_COMPILE_ONLY_STATIC  // as under emulation, where Highway's library is not linked
  static std::vector<int64_t> all() { return {HWY_STATIC_TARGET}; }
#else
  static std::vector<int64_t> all() {
    std::vector<int64_t> sets;
    for (const int64_t set : {HWY_AVX3, HWY_AVX2, HWY_NEON}) {
      if ((hwy::SupportedTargets() & set) != 0) sets.push_back(set);
    }
    sets.push_back(HWY_EMU128 | HWY_SCALAR);  // the compiler decides which
    return sets;
  }
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
#endif

  static std::string name(const testing::TestParamInfo<int64_t>& set) {
    return set.param >= HWY_EMU128 ? "Portable" : hwy::TargetName(set.param);
  }
};

}  // namespace tare::test

#define TARE_ON_EACH_INSTRUCTION_SET(Suite)                   \
  class Suite : public ::tare::test::OnEachInstructionSet {}; \
  INSTANTIATE_TEST_SUITE_P(Cpu, Suite, testing::ValuesIn(Suite::all()), Suite::name)

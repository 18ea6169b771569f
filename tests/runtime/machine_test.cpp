// What tare knows of machines: the limits of this one, and the descriptions of others.
#include <filesystem>

#include "base/file.h"
#include "base/process.h"
#include "base/units.h"
#include "builder/targets.h"
#include "support/harness.h"

namespace tare {
namespace {

class StagedSystem : public testing::Test {
 protected:
  StagedSystem() { put("proc/meminfo", "MemTotal: 4096000 kB\nMemAvailable:    1048576 kB\n"); }

  void put(const std::string& path, const std::string& content) {
    std::filesystem::create_directories(std::filesystem::path(root_ / path).parent_path());
    write_file(root_ / path, content);
  }
  static std::string mib(int64_t count) { return std::to_string(count * kMiB) + "\n"; }

  test::TempFolder root_;
};

TEST_F(StagedSystem, WithNoLimitTheMachinesMemoryIsFree) {
  put("proc/self/cgroup", "0::/a\n");
  put("sys/fs/cgroup/a/memory.max", "max\n");
  put("sys/fs/cgroup/a/cpu.max", "max 100000\n");
  EXPECT_EQ(free_memory(root_.path()).bytes, kGiB);
  EXPECT_EQ(usable_cores(root_.path()), usable_cores(root_ / "nothing"));
}

TEST_F(StagedSystem, ACgroupAboveOursMayBeTheTightest) {
  put("proc/self/cgroup", "0::/a/b\n");
  put("sys/fs/cgroup/a/b/memory.max", mib(500));
  put("sys/fs/cgroup/a/memory.max", mib(200));
  put("sys/fs/cgroup/a/memory.current", mib(190));
  put("sys/fs/cgroup/a/memory.stat",
      "anon 1\nfile_mapped " + mib(20) + "inactive_file " + mib(70) + "active_file " + mib(30));
  put("sys/fs/cgroup/a/cpu.max", "50000 100000\n");
  const FreeMemory free = free_memory(root_.path());
  EXPECT_EQ(free.bytes, (200 - 190 + 70 + 30 - 20) * kMiB);
  EXPECT_EQ(free.limit, "under the cgroup's limit of 200.0 MiB");
  EXPECT_EQ(usable_cores(root_.path()), 1);
}

TEST_F(StagedSystem, AContainerOnVersionOneSeesOnlyTheTopFolder) {
  put("proc/self/cgroup", "5:cpu,cpuacct:/docker/x\n4:memory:/docker/x\n0::/\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", mib(64));
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", mib(30));
  put("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file " + mib(10));
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(free_memory(root_.path()).bytes, 44 * kMiB);
  EXPECT_EQ(usable_cores(root_.path()), 1);
}

TEST_F(StagedSystem, MappedSharedMemoryDoesNotPinTheCache) {
  put("proc/self/cgroup", "0::/\n");
  put("sys/fs/cgroup/memory.max", mib(400));
  put("sys/fs/cgroup/memory.current", mib(400));
  put("sys/fs/cgroup/memory.stat",
      "shmem " + mib(200) + "file_mapped " + mib(210) + "inactive_file " + mib(200));
  EXPECT_EQ(free_memory(root_.path()).bytes, 190 * kMiB);
}

TEST_F(StagedSystem, TheLevelAtWhichAGroupIsThrottledIsALimit) {
  put("proc/self/cgroup", "0::/\n");
  put("sys/fs/cgroup/memory.max", "max\n");
  put("sys/fs/cgroup/memory.high", mib(256));
  put("sys/fs/cgroup/memory.current", mib(6));
  EXPECT_EQ(free_memory(root_.path()).bytes, 250 * kMiB);
}

TEST_F(StagedSystem, AParentThatCannotBeSeenStillLimits) {
  put("proc/self/cgroup", "4:memory:/pod/x\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", mib(6));
  put("sys/fs/cgroup/memory/memory.stat", "hierarchical_memory_limit " + mib(256));
  EXPECT_EQ(free_memory(root_.path()).bytes, 250 * kMiB);
}

TEST(Targets, AreFoundHoweverTheyAreSpelt) {
  EXPECT_EQ(find_target("RTX 4090", 0).gpu.sm, 89);
  EXPECT_EQ(find_target("Jetson_Orin_Nano", 0).name, "orin-nano:jp6");
  EXPECT_EQ(find_target("orin-nano:JP5", 0).gpu.cuda_version, 11040);
  EXPECT_EQ(find_target("sm_53", 0).gpu.cuda_version, 10020);
  EXPECT_EQ(find_target("sm90a", 0).gpu.shared_per_block, 232448);
  EXPECT_TRUE(find_target("sm_87", 0).gpu.shared_ram);
  EXPECT_TRUE(find_target("sm_121", 0).gpu.shared_ram);
  EXPECT_EQ(find_target("thor", 0).name, "thor:jp7");
  EXPECT_EQ(find_target("Orin NX:jp7", 0).gpu.cuda_version, 13000);
  EXPECT_EQ(test::failure_of([] { find_target("nano:jp6", 0); }),
            "there is no target nano:jp6; use nano:jp4");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "dgx-spark, t4",
                      test::failure_of([] { find_target("h1000", 0); }));
}

TEST(Targets, OnlyWhatWasMeasuredSaysSo) {
  for (const std::string& name : target_names()) {
    EXPECT_EQ(find_target(name, 0).platform.measured, name == "h100") << name;
  }
  EXPECT_FALSE(find_target("sm_90", 0).platform.measured);
  EXPECT_FALSE(find_target("cpu", 0).platform.measured);
}

TEST(Targets, SurviveAFile) {
  const test::TempFolder folder;
  std::vector<std::string> names = target_names();
  names.emplace_back("cpu");
  for (const std::string& name : names) {
    const std::string text = target_json(find_target(name, 0)).dump();
    write_file(folder / "t.json", "\xEF\xBB\xBF" + text + "\r\n");
    EXPECT_EQ(target_json(find_target(folder / "t.json", 0)).dump(), text);
  }
}

TEST(Targets, AFilesMistakeIsNamed) {
  const test::TempFolder folder;
  const auto refusal = [&](const char* key, const Json& value) {
    write_file(folder / "t.json", target_json(find_target("t4", 0)).set(key, value).dump());
    return test::failure_of([&] { find_target(folder / "t.json", 0); });
  };
  using testing::IsSubstring;
  EXPECT_PRED_FORMAT2(IsSubstring, "upgrade tare", refusal("tare_target", 2));
  EXPECT_PRED_FORMAT2(IsSubstring, "not a target file", refusal("tare_target", {}));
  EXPECT_PRED_FORMAT2(IsSubstring,
                      "t.json: gpu.sm must be a whole number from 50 to 999, and is 7.5",
                      refusal("gpu", Json::Object{{"sm", 7.5}}));
  EXPECT_PRED_FORMAT2(IsSubstring, "platform.measured must be true or false, and is missing",
                      refusal("platform", {}));
}

}  // namespace
}  // namespace tare

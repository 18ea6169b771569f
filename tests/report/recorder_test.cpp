// The watch on a staged /proc and /sys, for what a test cannot make real: a Jetson, and hours.
#include "report/watch/recorder.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/file.h"
#include "base/units.h"
#include "support/files.h"

namespace tare::report {
namespace {

class Staged : public testing::Test {
 protected:
  void put(const std::string& path, std::string_view text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ / path).parent_path());
    write_file(root_ / path, text);
  }
  void put_process(int pid, int parent, int64_t mib) const {
    put(fmt::format("proc/{}/status", pid),
        fmt::format("Name:\tapp\nPPid:\t{}\nVmRSS:\t{} kB\n", parent, mib * 1024));
    put(fmt::format("proc/{}/smaps", pid),
        fmt::format("7f00-7fff rw-p 00000000 00:00 0\nRss: {0} kB\nPss: {0} kB\n", mib * 1024));
  }

  test::TempFolder root_;
};

TEST(Mappings, AreGroupedByWhoHoldsThem) {
  auto holdings = parse_mappings(
      "5600-5700 r-xp 00000000 08:01 77    /opt/my libs/libcublasLt.so.12\nRss:  400 kB\nPss:  100 "
      "kB\nPss_Dirty: 9 kB\n"
      "5700-5800 rw-p 00001000 08:01 77    /opt/my libs/libcublasLt.so.12 (deleted)\nRss: 8 "
      "kB\nPss: 8 kB\n"
      "a000-b000 rw-p 00000000 00:00 0     [heap]\nRss: 16 kB\nPss: 16 kB\nSwapPss: 5 kB\n"
      "b000-c000 rw-p 00000000 00:00 0 \nRss: 32 kB\nPss: 32 kB\n"
      "c000-d000 rw-s 00000000 00:05 9     /dev/nvidiactl\nRss: 64 kB\nPss: 64 kB\n");
  ASSERT_EQ(holdings.size(), 3);
  const Holder library = {"library", "libcublasLt.so.12"};
  EXPECT_EQ(holdings[library].resident, 408 * kKiB);
  EXPECT_EQ(holdings[library].proportional, 108 * kKiB);
  EXPECT_EQ(label_of(library), "libcublasLt.so.12 (cuBLAS)");
  EXPECT_EQ((holdings[{"heap", "heap"}].proportional), 48 * kKiB);
  EXPECT_EQ((holdings[{"driver", "/dev/nvidiactl"}].resident), 64 * kKiB);
}

TEST_F(Staged, TreeHoldsDescendantsWhateverTheirNumbers) {
  put_process(500, 1, 1);
  put_process(30, 500, 1);
  put_process(7, 30, 1);
  put_process(600, 1, 1);
  std::vector<int> pids;
  for (const ProcessSize& size : ProcessTree(root_.path(), 500, -1).sizes())
    pids.push_back(size.pid);
  EXPECT_EQ(pids, (std::vector{7, 30, 500}));
}

TEST_F(Staged, JetsonUsesNvmapWhereItIsReadable) {
  put("sys/kernel/debug/nvmap/iovmm/clients",
      "CLIENT        PROCESS      PID        SIZE\n"
      "user           my app      500     300000K\n"
      "user             Xorg      600      50000K\n"
      "user           worker      501       2048K\n"
      "total                              352048K\n");
  DeviceMeter meter(root_.path());
  EXPECT_EQ(meter.read({500, 501}, false), 302048 * kKiB);
  EXPECT_EQ(meter.method(), "nvmap");
}

TEST_F(Staged, JetsonOtherwiseUsesASystemFigureAndSaysWhich) {
  put("proc/device-tree/compatible", "nvidia,tegra234");
  put("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 5000 kB\nCached: 1000 kB\nSwapCached: 7 kB\n");
  DeviceMeter system(root_.path());
  put("proc/meminfo",
      "MemTotal: 9000 kB\nMemFree: 3000 kB\nCached: 1500 kB\nNvMapMemUsed: 100 kB\n");
  EXPECT_EQ(system.read({}, false), 1500 * kKiB);
  EXPECT_EQ(system.method(), "system");

  DeviceMeter total(root_.path());
  put("proc/meminfo", "NvMapMemUsed: 900 kB\n");
  EXPECT_EQ(total.read({}, false), 800 * kKiB);
  EXPECT_EQ(total.method(), "nvmap-total");
}

TEST_F(Staged, AWorkerThatEndsDuringACensusIsLeftOut) {
  put_process(500, 1, 64);
  put("proc/501/status", "Name:\tfork\nPPid:\t500\nVmRSS:\t65536 kB\n");
  const std::string mappings = root_ / "proc/501/smaps";
  ASSERT_EQ(mkfifo(mappings.c_str(), 0600), 0);
  const std::jthread end_worker([&] {
    const std::ofstream pipe(mappings);  // waits for the census to open it
    std::filesystem::remove_all(root_ / "proc/501");
  });
  Recorder recorder(root_.path(), 500, -1);
  ASSERT_TRUE(recorder.sample(0));
  EXPECT_EQ(recorder.recording().host_peak, 64 * kMiB);
  EXPECT_EQ(recorder.recording().fullest.processes.size(), 1);
}

TEST_F(Staged, LongRunStaysSmallAndKeepsItsPeak) {
  put_process(500, 1, 10);
  Recorder recorder(root_.path(), 500, -1);
  constexpr int kSpike = 101;
  for (int i = 0; i < Recorder::kMostSamples + 50; ++i) {
    if (i == kSpike || i == kSpike + 1) put_process(500, 1, i == kSpike ? 90 : 10);
    ASSERT_TRUE(recorder.sample(i));
  }
  const Recording& recording = recorder.recording();
  EXPECT_EQ(recording.samples.size(), Recorder::kMostSamples / 2 + 25);
  EXPECT_EQ(recording.samples[kSpike / 2].host, 90 * kMiB);
  ASSERT_EQ(recording.jumps.size(), 2);
  EXPECT_EQ(recording.jumps[0].to.time, kSpike);
  EXPECT_EQ(recording.jumps[0].changes.at(0).second, 80 * kMiB);
  EXPECT_EQ(recording.fullest.at.host, 90 * kMiB);
}

}  // namespace
}  // namespace tare::report

// What happens to files that are replaced, cut or thrown away.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>

#include "base/child.h"
#include "base/inputs.h"
#include "base/mapping.h"
#include "base/temporary_path.h"
#include "support/harness.h"

namespace tare {
namespace {

namespace fs = std::filesystem;

class Files : public testing::Test {
 protected:
  Files() { write_file(path_, std::string(kBytes, 'x')); }

  static constexpr int kBytes = 1 << 17;
  test::TempFolder folder_;
  std::string path_ = folder_ / "file";
};

TEST_F(Files, AReplacementHasTheOldPermissions) {
  for (const int mode : {0600, 0640, 0775, 0400}) {
    fs::permissions(path_, fs::perms(mode));
    write_file(path_, "new");
    EXPECT_EQ(fs::status(path_).permissions(), fs::perms(mode));
  }
}

TEST_F(Files, ATemporaryOneIsInNoFolderAndAChildCanFillIt) {
  const std::string content = run_in_child([&] {
    fs::remove(path_);
    setenv("TMPDIR", folder_.path().c_str(), 1);
    const TemporaryPath temporary;
    run_in_child([&] { return write_file(temporary.path(), "weights"), std::string(); });
    return fs::is_empty(folder_.path()) ? read_file(temporary.path(), 100) : "it has a name";
  });
  EXPECT_EQ(content, "weights");
}

TEST_F(Files, WhatAChildHasReadIsNotReplacedUnderAnyName) {
  fs::create_symlink(path_, folder_ / "link");
  const std::string refusal = run_in_child([&] {
    protect_inputs();
    run_in_child([&] { return read_file(path_, kBytes).substr(0, 1); });
    return test::failure_of([&] { write_file(folder_ / "link", "report"); });
  });
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "would overwrite an input", refusal);
  EXPECT_EQ(fs::file_size(path_), kBytes);
}

TEST_F(Files, AMappingOutlivesACutAndSaysSo) {
  const File file(path_);
  const std::shared_ptr<std::byte> pages = map_file(file, 0, kBytes);
  const volatile char& last = reinterpret_cast<const char*>(pages.get())[kBytes - 1];
  EXPECT_EQ(char{last}, 'x');
  EXPECT_FALSE(has_lost_mapping(file));
  fs::resize_file(path_, 0);
  EXPECT_EQ(char{last}, 0);
  EXPECT_TRUE(has_lost_mapping(file));
}

TEST_F(Files, TheApplicationsOwnBusErrorStillEndsIt) {
  const File file(path_);
  const std::shared_ptr<std::byte> ours = map_file(file, 0, kBytes);
  void* theirs = mmap(nullptr, kBytes, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  fs::resize_file(path_, 0);
  EXPECT_DEATH(_exit(*static_cast<volatile char*>(theirs)), "");
  munmap(theirs, kBytes);
}

}  // namespace
}  // namespace tare

// The tracker and analytics, on scenes whose tracks are known.
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "base/file.h"
#include "support/harness.h"
#include "tare/vision.h"
#include "vision/track/assignment.h"

namespace tare::test {
namespace {

using namespace vision;
using testing::ElementsAre;
using testing::HasSubstr;

using Gains = std::vector<std::vector<float>>;

float best_sum(const Gains& gains, size_t row = 0, unsigned taken = 0) {
  if (row == gains.size()) return 0;
  float best = best_sum(gains, row + 1, taken);
  for (size_t c = 0; c < gains[row].size(); ++c) {
    if (gains[row][c] == 0 || (taken >> c & 1) != 0) continue;
    best = std::max(best, gains[row][c] + best_sum(gains, row + 1, taken | 1U << c));
  }
  return best;
}

TEST(Assignment, IsAsGoodAsTryingEveryMatching) {
  std::mt19937 random(1);
  Assignment assignment(6, 6);
  for (int trial = 0; trial < 500; ++trial) {
    const int rows = 1 + trial % 6;
    const int columns = 1 + trial / 6 % 6;
    Gains gains(rows, std::vector<float>(columns));
    assignment.start(rows, columns);
    for (int i = 0; i < rows * columns; ++i) {
      if (random() % 3 == 0) continue;
      assignment.offer(
          i / columns, i % columns,
          gains[i / columns][i % columns] = static_cast<float>(1 + random() % 20) / 20);
    }
    assignment.solve();
    float sum = 0;
    std::set<int> taken;
    for (int row = 0; row < rows; ++row) {
      if (assignment.column_of(row) < 0) continue;
      ASSERT_TRUE(taken.insert(assignment.column_of(row)).second);
      sum += gains[row][assignment.column_of(row)];
    }
    ASSERT_NEAR(sum, best_sum(gains), 1e-4) << "trial " << trial;
  }
}

Region object_at(int left, int top, float score = 0.9F, int label = 0) {
  return {{left, top, 40, 80}, 0, {1, label, "thing", score}};
}

Picture picture_of(const Regions& objects, int source = 0) {
  Picture picture = {.frame = {1000, 500}, .examined = true, .source = source};
  picture.regions.insert(picture.regions.end(), objects.begin(), objects.end());
  return picture;
}

// 0 for an object with none.
std::vector<int64_t> ids_after(Tracker& tracker, const Regions& objects, int source = 0) {
  Picture picture = picture_of(objects, source);
  unwrap(tracker.update(picture));
  std::vector<int64_t> ids;
  for (const Region& object : std::span(picture.regions).subspan(1))
    ids.push_back(object.track_id.value_or(0));
  return ids;
}

TEST(Tracker, KeepsIdsThroughACrossingInWhichOneIsHidden) {
  Tracker tracker = unwrap(Tracker::create());
  for (int frame = 0; frame < 60; ++frame) {
    const Region front = object_at(100 + 5 * frame, 100);
    const Region behind = object_at(400 - 5 * frame, 104, std::abs(frame - 30) < 9 ? 0.15F : 0.8F);
    if (std::abs(frame - 30) < 5) {
      ASSERT_THAT(ids_after(tracker, {front}), ElementsAre(1)) << frame;
    } else if (const std::vector<int64_t> ids = ids_after(tracker, {front, behind});
               frame < 30 || frame > 38) {
      ASSERT_THAT(ids, ElementsAre(1, 2)) << frame;
    }
  }
}

TEST(Tracker, HoldsBackNewObjectsAndForgetsOldOnes) {
  Tracker tracker = unwrap(Tracker::create({.probation = 2, .max_misses = 3}, 2));
  EXPECT_THAT(ids_after(tracker, {object_at(0, 0)}, 1), ElementsAre(1));
  ids_after(tracker, {});
  for (const int id : {0, 0, 2})
    EXPECT_THAT(ids_after(tracker, {object_at(0, 0), object_at(500, 0, 0.1F)}), ElementsAre(id, 0));
  for (const auto& [misses, id] : {std::pair(3, 2), {4, 0}}) {
    for (int i = 0; i < misses; ++i) ids_after(tracker, {});
    EXPECT_THAT(ids_after(tracker, {object_at(0, 0)}), ElementsAre(id));
  }
  Picture stray = picture_of({}, 2);
  EXPECT_FALSE(tracker.update(stray));
}

TEST(Tracker, SuppliesBoxesWhereTheDetectorSkips) {
  Tracker tracker = unwrap(Tracker::create());
  for (int frame = 0; frame < 60; ++frame) {
    Picture picture =
        frame % 5 == 0 ? picture_of({object_at(9 * frame, 100)}) : Picture{{1000, 500}};
    unwrap(tracker.update(picture));
    ASSERT_EQ(picture.regions.size(), 2);
    EXPECT_EQ(picture.regions[1].track_id, 1);
    EXPECT_EQ(picture.regions[1].detection.label, "thing");
    if (frame >= 20) {
      EXPECT_NEAR(picture.regions[1].box.left, 9 * frame, 2) << frame;
    }
  }
}

TEST(Tracker, GivesAHiddenTracksPlaceToANewObject) {
  Tracker tracker = unwrap(Tracker::create({.max_tracks = 2, .probation = 0}));
  EXPECT_THAT(ids_after(tracker, {object_at(0, 0), object_at(300, 0), object_at(600, 0)}),
              ElementsAre(1, 2, 0));
  EXPECT_THAT(ids_after(tracker, {object_at(300, 0), object_at(600, 0)}), ElementsAre(2, 3));
}

TEST(Tracker, ReadsNvidiasYaml) {
  const TempFolder folder;
  write_file(
      folder / "t.yml",
      "%YAML:1.0\n# x\nBaseConfig:\n  minDetectorConfidence: 0.1  # y\nTargetManagement:\n"
      "  maxTargetsPerStream: 7\n  probationAge: 4\nVisualTracker:\n  visualTrackerType: 1\n");
  std::string warning;
  const TrackerOptions options =
      unwrap(TrackerOptions::read(folder / "t.yml", [&](auto text) { warning = text; }));
  EXPECT_EQ(options.max_tracks, 7);
  EXPECT_EQ(options.probation, 4);
  EXPECT_EQ(options.strong_score, 0.1F);
  EXPECT_THAT(warning, HasSubstr("NvDCF's following of pixels; ByteTrack's method runs"));
}

Result<Analytics> analytics_of(const std::string& rules) {
  const TempFolder folder;
  write_file(folder / "rules.txt", "[property]\nconfig-width=2000\nconfig-height=1000\n" + rules);
  return Analytics::read(folder / "rules.txt",
                         [](std::string_view text) { ADD_FAILURE() << text; });
}

TEST(Analytics, CountsFeetInRegions) {
  Analytics analytics = unwrap(analytics_of(
      "[roi-filtering-stream-0]\nenable=1\nroi-Dock=0;600;400;600;400;1000;0;1000\nclass-id=-1\n"
      "[overcrowding-stream-0]\nenable=1\nroi-Hall=0;0;2000;0;0;1000\nobject-threshold=2\nclass-id="
      "0\n"));
  Picture picture = picture_of(
      {object_at(10, 420), object_at(10, 210), object_at(10, 230), object_at(100, 0, 1, 5)});
  unwrap(analytics.update(picture));
  const std::string record = record_of(picture.regions);
  EXPECT_THAT(record, HasSubstr(R"("box":[10,420,40,80],"analytics":{"regions":["Dock"]})"));
  EXPECT_THAT(
      record,
      HasSubstr(
          R"({"regions":{"Dock":{"count":2}},"crowds":{"Hall":{"count":2,"crowded":true}}})"));
}

TEST(Analytics, CountsEachTrackOnceAndInTheLinesDirection) {
  for (const int slowness : {1, 20}) {  // frames for each step of 10 pixels
    Analytics analytics = unwrap(analytics_of(
        "[line-crossing-stream-0]\nenable=1\nextended=0\nline-crossing-In=0;0;9;0;1000;0;1000;600\n"
        "[direction-detection-stream-0]\nenable=1\ndirection-West=9;0;0;0\n"));
    std::vector<std::set<std::string>> met(4);
    Picture picture = picture_of({});
    for (int frame = 0; frame < 90 * slowness; ++frame) {
      const int way = frame * 10 / slowness;
      const int to_and_fro = 330 + (way < 300 ? way : std::abs(way - 600));
      picture = picture_of({object_at(to_and_fro, 100), object_at(940 - way, 100),
                            object_at(way, 400), object_at(475 + frame % 2 * 10, 0)});
      for (int i = 1; i <= 4; ++i) picture.regions[i].track_id = i;
      unwrap(analytics.update(picture));
      for (int i = 0; i < 4; ++i) {
        for (const RuleResult& rule : picture.regions[i + 1].rules) met[i].insert(rule.name);
      }
    }
    EXPECT_EQ(picture.regions[0].rules.at(0).total, 1);
    EXPECT_TRUE(met[0].contains("In"));
    EXPECT_EQ(met[1].contains("West"), slowness == 1);
    EXPECT_TRUE(met[2].empty() && met[3].empty());
  }
}

TEST(Analytics, NamesTheLineOfAMistake) {
  EXPECT_THAT(
      analytics_of("[line-crossing-stream-0]\nenable=1\nline-crossing-In=1;2;3;4").error().message,
      HasSubstr("rules.txt:6: line-crossing-In: it has 4 numbers"));
}

TEST(Overlay, DrawsInBandsWhatItDrawsWhole) {
  Picture picture = picture_of({object_at(100, 3), object_at(300, 100, 1, 3)});
  picture.regions[1].detection.label = "Ελλάδα";
  picture.regions[1].keypoints = {{120, 40}, {130, 60}};
  picture.regions[2].rotated = {320, 140, 40, 80, 0.5F};
  picture.regions[2].masks = {{1, 2, 2, false, Bytes::of({0, kNoClass, kNoClass, 0}), true}};
  Canvas whole = {1000, 500, std::vector<Pixel>(500000)};
  Canvas banded = whole;
  std::string warning;
  Overlay overlay({}, [&](std::string_view text) { warning = text; });
  unwrap(overlay.draw(Frame::of(whole), picture.regions));
  for (int top = 0; top < 500; top += 20) {
    unwrap(overlay.draw_rows(Frame::of(Frame::Format::kRgb, &banded.at(0, top), 1000, 20), top,
                             picture.regions));
  }
  EXPECT_TRUE(whole.pixels == banded.pixels);
  EXPECT_NE(whole.at(120, 40), Pixel());
  EXPECT_NE(whole.at(315, 135), Pixel());
  EXPECT_EQ(whole.at(325, 135), Pixel());
}

TEST(Overlay, WritesOtherScriptsThanLatin) {
  std::string warning;
  Overlay overlay({}, [&](std::string_view text) { warning = text; });
  std::set<std::vector<Pixel>> looks;
  for (const char* text : {"", "Ж", "Ω", "ש", "?"}) {
    Canvas canvas = {40, 20, std::vector<Pixel>(800)};
    unwrap(overlay.text(Frame::of(canvas), 0, 0, text, {{255, 255, 255}}, {}));
    looks.insert(canvas.pixels);
  }
  if (!warning.empty()) GTEST_SKIP() << warning;
  EXPECT_EQ(looks.size(), 5);
}

}  // namespace
}  // namespace tare::test

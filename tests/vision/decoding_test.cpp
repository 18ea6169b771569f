// Configs, clustering and layouts, on values small enough to work out by hand.
#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>

#include "support/harness.h"
#include "vision/decode/labels.h"
#include "vision/decode/masks.h"
#include "vision/decode/parsers.h"

namespace tare::test {
namespace {

using namespace vision;
using testing::ElementsAre;
using testing::HasSubstr;

void no_warning(std::string_view text) { ADD_FAILURE() << "warned: " << text; }

InferConfig config_of(const std::string& keys, const Warn& warn = no_warning) {
  return parse_infer_config("[property]\nonnx-file=m.onnx\n" + keys, "/c/x.txt", {}, warn);
}

TEST(InferConfig, ReadsTheSameInEveryForm) {
  const std::string clean =
      "[property]\nonnx-file=models/a b.onnx\noffsets=1;2.5;3\nmaintain-aspect-ratio=1\n"
      "[class-attrs-all]\nthreshold=0.5\n[class-attrs-2]\ntopk=7\n";
  std::string utf16 = "\xFF\xFE";
  for (const char c : clean) utf16 += {c, '\0'};
  const std::string windows =
      "\xEF\xBB\xBF# x\r\n [ Property ] \r\nONNX-file = \"models\\a b.onnx\" \r\n"
      "offsets=1; 2.5; 3;\r\nmaintain-aspect-ratio=True # yes\r\n[class-attrs-2]\r\n"
      "topk=7.0\r\n[class-attrs-all]\r\npre-cluster-threshold=5e-1";
  const std::string yaml =
      "property:\n  onnx-file: models/a b.onnx\n  offsets: 1;2.5;3\n  maintain-aspect-ratio: 1\n"
      "class-attrs-all:\n  threshold: .5\nclass-attrs-2:\n\ttopk: 7";
  const std::string flowing =
      "---\nproperty: {onnx-file: 'models/a b.onnx', offsets: [1, 2.5, 3],\r\n"
      "  maintain-aspect-ratio: true}\nclass-attrs-all: {threshold: 0.5}\n"
      "class-attrs-2: {topk: 7}\nclass-attrs-3:\n";
  for (const std::string& text : {clean, utf16, windows, yaml, flowing}) {
    const InferConfig config = parse_infer_config(text, "/c/x", {}, no_warning);
    EXPECT_EQ(config.model, "/c/models/a b.onnx") << text;
    EXPECT_THAT(config.offsets, ElementsAre(1, 2.5, 3));
    EXPECT_TRUE(config.keep_aspect);
    EXPECT_EQ(config.of_class(2).threshold, 0.5F);
    EXPECT_EQ(config.of_class(2).top_k, 7);
    EXPECT_EQ(config.of_class(1).top_k, -1);
  }
}

TEST(InferConfig, NamesTheLineOfAMistake) {
  const auto failure = [](const char* keys) { return failure_of([&] { config_of(keys); }); };
  EXPECT_THAT(failure("net-scale-factor=0,5"),
              HasSubstr("/c/x.txt:3: net-scale-factor: '0,5' is not a number"));
  EXPECT_THAT(failure("batch-size=0"), HasSubstr("0 is outside 1..1024"));
  EXPECT_THAT(failure("offsets=1;2"), HasSubstr("it has 2 numbers"));
  EXPECT_THAT(failure("infer-dims=3;224"), HasSubstr("channels;height;width"));
  EXPECT_THAT(failure("memory-budget=lots"), HasSubstr(":3: memory-budget"));
  EXPECT_THAT(failure("\ninterval 2"), HasSubstr(":4: expected key=value"));
  EXPECT_THAT(failure_of([] { parse_infer_config("a:\n  b:\n    c: 1", "y", {}, no_warning); }),
              HasSubstr("y:3: expected a value"));

  std::vector<std::string> warnings;
  config_of("intervall=2\n[custom]\nkey=1", [&](auto text) { warnings.emplace_back(text); });
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr(":3: intervall: unknown key"), HasSubstr("[custom]")));
}

TEST(InferConfig, EveryPublicSampleParsesWithNoUnknownKey) {
  const std::string folder = shared_file("data/deepstream");
  if (folder.empty()) GTEST_SKIP() << "no public test files";
  const Warn warn = [](auto text) { EXPECT_THAT(std::string(text), Not(HasSubstr("unknown"))); };
  int runnable = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().filename().string().starts_with("deepstream_app")) continue;
    const InferConfig config = read_infer_config(file.path(), {}, warn);
    EXPECT_NE(config.model.empty(), config.refusal.empty()) << file;
    if (config.refusal.empty()) check_parser(config);
    runnable += config.refusal.empty() ? 1 : 0;
  }
  EXPECT_GE(runnable, 6);
}

TEST(Settings, RefuseWhatWouldTakeLongOrMuchMemory) {
  const auto failure = [](const std::string& text) {
    return Settings::parse(text, "y").error().message;
  };
  EXPECT_THAT(failure("a: " + std::string(100000, '[')), HasSubstr("the limit is 4096 brackets"));
  std::string aliases = "a: &all\n  k: " + std::string(100000, 'x') + "\n";
  std::string groups;
  for (int i = 0; i < 1000; ++i) aliases += fmt::format("g{}: *all\n", i);
  for (int i = 0; i < 1025; ++i) groups += fmt::format("[g{}]\nk=1\n", i);
  EXPECT_THAT(failure(aliases), HasSubstr("its aliases come to over"));
  EXPECT_THAT(failure(groups), HasSubstr("the limit is 1024 groups"));
  EXPECT_THAT(failure("infer_config {\n  unique_id: 1\n}"), HasSubstr("nvinferserver"));
}

TEST(Settings, KeepLongValuesAndQuotedMarks) {
  const std::string list(100000, 'u');
  Settings settings =
      unwrap(Settings::parse("[g] # x\nlist=" + list + "\n  Roi-A='a #b' # c\nd=e:f=g;h ;i", "k"));
  Group& group = settings.groups().at(0);
  EXPECT_EQ(group.text("list"), list);
  EXPECT_EQ(group.text("roi-a"), "a #b");
  EXPECT_THAT(group.texts("d"), ElementsAre("e:f=g", "h", "i"));
  EXPECT_THAT(group.keys("roi-"), ElementsAre("Roi-A"));
}

LabelFile labels_of(const std::string& text) {
  const TempFolder folder;
  write_file(folder / "labels", text);
  return LabelFile(folder / "labels");
}

TEST(Labels, KeepTheirPlaces) {
  const auto names = [](const std::string& text, int classes) {
    return labels_of(text).names(classes);
  };
  EXPECT_THAT(names("red;;green;blue;\n", 4), ElementsAre("red", "", "green", "blue"));
  EXPECT_THAT(names("car;\n\nperson;walker\n \nsign\n \n", 4),
              ElementsAre("car", "person", "", "sign"));
  EXPECT_THAT(names("1 bicycle\n2: bus\n0,person\n", 0), ElementsAre("person", "bicycle", "bus"));
  EXPECT_THAT(names("1 person\n3 car\n", 5), ElementsAre("", "person", "", "car", ""));
  EXPECT_THAT(names("2 euros\n1 euro\n", 2), ElementsAre("1 euro", "2 euros"));
  EXPECT_THAT(names("30 mph\n20 mph\n", 2), ElementsAre("30 mph", "20 mph"));
  EXPECT_THAT(names("0.5 l\n1.5 l\n", 2), ElementsAre("0.5 l", "1.5 l"));
  EXPECT_THAT(names("{0: 'a, b',\n 1: \"c's\"}", 2), ElementsAre("a, b", "c's"));
  EXPECT_THAT(failure_of([] { labels_of("caf\xE9\n"); }), HasSubstr("is not UTF-8"));

  const Dims two = {3, 2};
  EXPECT_THAT(labels_of("a;b;c\nx;y").names_of_outputs(two),
              ElementsAre(ElementsAre("a", "b", "c"), ElementsAre("x", "y")));
  EXPECT_THAT(labels_of("a;b;c").names_of_outputs(two), ElementsAre(ElementsAre("a", "b", "c")));
  EXPECT_THAT(labels_of("a\nb\nc").names_of_outputs(two), ElementsAre(ElementsAre("a", "b", "c")));
}

TEST(Export, ReadsNamesAsPythonPrintsThem) {
  EXPECT_THAT(
      names_in_literal(R"({0: 'a\\b', 1: "it's 9", 2: 'say "\'"', 3: 'x\xa0\u200b猫'})").value(),
      ElementsAre("a\\b", "it's 9", "say \"'\"", "x\u00a0\u200b猫"));
  EXPECT_THAT(names_in_literal("['a', 'b']").value(), ElementsAre("a", "b"));
  for (const char* text : {"{0: 'a'", "{99999999: 'a'}", "{0: ['a']}", "{}"})
    EXPECT_FALSE(names_in_literal(text)) << text;
}

std::vector<std::string> texts_of(std::span<const Finding> findings) {
  std::vector<std::string> texts;
  for (const auto& [item, label, score, box, angle] : findings) {
    texts.push_back(fmt::format("{} {:.2f}: {:.1f} {:.1f} {:.1f} {:.1f}", label, score, box[0],
                                box[1], box[2], box[3]));
  }
  return texts;
}

// Three boxes of class 0 that overlap by 9/11 with the next, one far away, and one of class 1.
std::vector<std::string> clustered(const std::string& keys) {
  const InferConfig config = config_of(keys);
  Candidates candidates(config, 200, 200, no_warning);
  candidates.add(0, 0.3F, {2, 0, 22, 20});
  candidates.add(0, 0.9F, {0, 0, 20, 20});
  candidates.add(0, 0.3F, {4, 0, 24, 20});
  candidates.add(0, 0.4F, {100, 100, 120, 220});
  candidates.add(1, 0.2F, {0, 0, 20, 20});
  candidates.add(1, 0.19F, {50, 0, 70, 20});
  candidates.add(1, NAN, {50, 0, 70, 20});
  candidates.add(1, 0.9F, {NAN, 0, 70, 20});
  return texts_of(candidates.cluster());
}

TEST(Clustering, FollowsEachMode) {
  const std::string best = "0 0.90: 0.0 0.0 20.0 20.0";
  const std::string far = "0 0.40: 100.0 100.0 120.0 200.0";
  const std::string other = "1 0.20: 0.0 0.0 20.0 20.0";
  const std::string all = "\n[class-attrs-all]\n";
  EXPECT_EQ(clustered("cluster-mode=4").size(), 5);
  EXPECT_THAT(clustered("cluster-mode=2"), ElementsAre(best, far, other));
  EXPECT_THAT(clustered("cluster-mode=2" + all + "nms-iou-threshold=0.7"),
              ElementsAre(best, far, "0 0.30: 4.0 0.0 24.0 20.0", other));
  EXPECT_THAT(clustered("cluster-mode=2" + all + "topk=1"), ElementsAre(best, other));
  EXPECT_THAT(clustered("cluster-mode=2" + all + "post-cluster-threshold=0.4"), ElementsAre(best));
  EXPECT_THAT(clustered("cluster-mode=2\nnum-detected-classes=1"), ElementsAre(best, far));
  EXPECT_THAT(clustered("cluster-mode=2\n[class-attrs-0]\nthreshold=0.5"),
              ElementsAre(best, other));
  EXPECT_THAT(clustered(""), ElementsAre(best, far, other));
  EXPECT_THAT(clustered(all + "eps=0.1\ngroup-threshold=2\ntopk=1"), ElementsAre(best, far, other));
  EXPECT_EQ(clustered("cluster-mode=4" + all + "post-cluster-threshold=0.5").size(), 5);
  EXPECT_EQ(clustered("cluster-mode=1" + all + "eps=0.5").size(), 5);
  EXPECT_THAT(clustered("cluster-mode=1" + all + "eps=0.4\nminBoxes=3\npost-cluster-threshold=0.9"),
              ElementsAre("0 0.90: 1.2 0.0 21.2 20.0"));
  // Only the first box has both of the others as neighbours.
  EXPECT_THAT(clustered("cluster-mode=1" + all + "eps=0.2\nminBoxes=3"),
              ElementsAre("0 0.30: 2.0 0.0 22.0 20.0"));
  EXPECT_THAT(clustered("cluster-mode=1" + all + "eps=0.4\nminBoxes=1\ndbscan-min-score=1"),
              ElementsAre("0 0.90: 1.2 0.0 21.2 20.0"));
  EXPECT_THAT(clustered("cluster-mode=3" + all + "eps=0.2\nminBoxes=2\ndbscan-min-score=9"),
              ElementsAre(best));
}

TEST(Clustering, ACrowdHidesNoLoneBox) {
  const InferConfig config = config_of("cluster-mode=2");
  Candidates candidates(config, 200, 200, no_warning);
  for (int i = 0; i < 20000; ++i) candidates.add(0, 0.9F, {0, 0, 9, 9});
  candidates.add(0, 0.3F, {50, 50, 90, 90});
  EXPECT_EQ(candidates.cluster().size(), 2);
}

TEST(Clustering, SaysOnceWhenItCutsTheObjects) {
  for (const auto& [keys, most] : {std::pair("", 20), {"cluster-mode=4", 4096}}) {
    const InferConfig config = config_of(keys);
    int warnings = 0;
    Candidates candidates(config, 8000, 200, [&](std::string_view) { ++warnings; });
    for (int frame = 0; frame < 2; ++frame) {
      for (int i = 0; i < 5000; ++i)
        candidates.add(0, i == 4999 ? 0.9F : 0.5F, around(static_cast<float>(i) + 1, 9, 1, 9));
      const std::span<const Finding> kept = candidates.cluster();
      EXPECT_EQ(kept.size(), most);
      EXPECT_EQ(kept[0].score, 0.9F);
    }
    EXPECT_EQ(warnings, 1);
  }
}

struct Given {
  std::string name;
  Dims dims;
  std::vector<float> values;
};

std::vector<Output> outputs_of(const std::vector<Given>& given,
                               DataType type = DataType::kFloat32) {
  std::vector<Output> outputs;
  for (const Given& each : given) outputs.push_back({each.name, type, each.dims, each.values});
  return outputs;
}

std::vector<std::string> parsed(const std::string& parser, int classes,
                                const std::vector<Given>& given) {
  const InferConfig config = config_of(fmt::format(
      "cluster-mode=4\nparse-bbox-func-name={}\nnum-detected-classes={}", parser, classes));
  Candidates candidates(config, 320, 160, no_warning);
  choose_box_parser(config, outputs_of(given)).parse(outputs_of(given), candidates);
  return texts_of(candidates.cluster());
}

TEST(Parsers, FindOneBoxInEveryLayout) {
  const auto box = ElementsAre("1 0.60: 32.0 16.0 96.0 48.0");
  const std::string yolo = "NvDsInferParseYolo";
  const std::string custom = "NvDsInferParseCustomYolo";
  EXPECT_THAT(parsed(yolo, 2, {{"o", {2, 6}, {0, 0, 9, 9, 0.1, 0, 32, 16, 96, 48, 0.6, 1}}}), box);
  EXPECT_THAT(
      parsed(yolo + "Cuda", 2,
             {{"boxes", {1, 4}, {64, 32, 64, 32}}, {"s", {1, 1}, {0.6}}, {"c", {1, 1}, {1}}}),
      box);
  EXPECT_THAT(parsed(custom + "V5", 2, {{"o", {1, 7}, {64, 32, 64, 32, 0.8, 0.1, 0.75}}}), box);
  EXPECT_THAT(parsed(custom + "V8", 2, {{"o", {1, 6}, {64, 32, 64, 32, 0.1, 0.6}}}), box);
  EXPECT_THAT(parsed(yolo, 2, {{"o", {6, 2}, {9, 64, 9, 32, 9, 64, 9, 32, 0, 0.1, 0, 0.6}}}), box);
  EXPECT_THAT(parsed(custom + "V4", 2,
                     {{"confs", {1, 2}, {0.1, 0.6}}, {"boxes", {1, 1, 4}, {0.1, 0.1, 0.3, 0.3}}}),
              box);

  EXPECT_THAT(parsed("NvDsInferParseCustomEfficientNMS", 2,
                     {{"n", {1}, {1}},
                      {"b", {2, 4}, {32, 16, 96, 48, 0, 0, 9, 9}},
                      {"s", {2}, {0.6, 0.9}},
                      {"c", {2}, {1, 0}}}),
              box);
  EXPECT_THAT(parsed("NvDsInferParseCustomDDETRTAO", 2,
                     {{"pred_logits", {2, 2}, {3, 1, -2, std::log(1.5F)}},
                      {"pred_boxes", {2, 4}, {0.5, 0.5, 0.5, 0.5, 0.2, 0.2, 0.2, 0.2}}}),
              box);

  // With no metadata, keypoints and angles are not taken for scores.
  EXPECT_THAT(failure_of([&] {
                parsed(yolo, 0, {{"o", {7, 8}, std::vector<float>(56, 154)}});
              }),
              HasSubstr("a score of 154"));
  EXPECT_THAT(failure_of([&] {
                parsed(yolo, 2, {{"o", {7, 8}, {}}});
              }),
              HasSubstr("must keep its metadata"));

  // The second of two cells, whose centre is taken to be (160.5, 0.5).
  std::vector<float> edges(16);
  for (const auto& [i, reach] : {std::pair(9, 128.5F), {11, -15.5F}, {13, -64.5F}, {15, 47.5F}}) {
    edges[i] = reach / 35;
  }
  EXPECT_THAT(parsed("", 2,
                     {{"conv2d_bbox", {8, 1, 2}, edges},
                      {"conv2d_cov/Sigmoid", {2, 1, 2}, {0, 0.1, 0, 0.6}}}),
              box);
  EXPECT_THAT(failure_of([&] {
                parsed(custom + "V5", 80, {{"o", {1, 7}, {}}});
              }),
              HasSubstr("'o' 1x7, which is no layout"));
}

// Heads of one row, in whose last cell the second anchor finds class 7.
Given head(int64_t anchors, int64_t cells, float class_logit) {
  Given made = {"head", {anchors * 85, 1, cells}, std::vector<float>(anchors * 85 * cells)};
  for (int64_t i = 0; i < anchors * cells; ++i)
    made.values[(i / cells * 85 + 4) * cells + i % cells] = -20;
  made.values[(85 + 4) * cells + cells - 1] = 20;
  made.values[(85 + 2) * cells + cells - 1] = std::log(0.5F);
  made.values[(85 + 3) * cells + cells - 1] = std::log(0.25F);
  made.values[(85 + 5 + 7) * cells + cells - 1] = class_logit;
  return made;
}

TEST(Parsers, DecodeBareHeadsWithCocosAnchors) {
  // Cells of 80x160; an anchor of 1.87446 by 2.06253 cells; a softmax of 79 against 79.
  EXPECT_THAT(parsed("NvDsInferParseCustomYoloV2", 80, {head(5, 4, std::log(79.0F))}),
              ElementsAre("7 0.50: 242.5 38.7 317.5 121.3"));
  // Anchors of 135x169 for the coarse head, and 37x58 for the fine one.
  EXPECT_THAT(
      parsed("NvDsInferParseCustomYoloV3Tiny", 80, {head(3, 4, std::log(3.0F)), head(3, 2, 20)}),
      ElementsAre("7 1.00: 206.2 58.9 273.8 101.1", "7 0.75: 270.8 72.8 289.2 87.2"));
}

std::vector<int> mask_of(const std::string& keys, const Given& given,
                         const Rect& part = {0, 0, 4, 4}, DataType type = DataType::kFloat32) {
  const std::vector<Given> all = {given};
  const std::vector<Output> outputs = outputs_of(all, type);
  const Mask mask = MaskReader::choose(config_of(keys), outputs).value().read(outputs, part, 4, 4);
  return {mask.classes.data.begin(), mask.classes.data.end()};
}

TEST(Masks, TakeTheBestClassAboveTheThreshold) {
  const std::string keys = "network-type=2\nsegmentation-threshold=0.5\n";
  const Given scores = {"o", {2, 2, 2}, {0.9, 0.5, 0.6, 0.7, 0.1, 0.2, 0.8, 0.7}};
  EXPECT_THAT(mask_of(keys, scores), ElementsAre(0, 255, 1, 0));
  EXPECT_THAT(mask_of(keys + "segmentation-output-order=1", scores), ElementsAre(0, 1, 255, 0));
  EXPECT_THAT(mask_of(keys, scores, {0, 2, 4, 2}), ElementsAre(1, 0));
  const Given single = {"o", {2, 2, 1}, {0, 1, 3, -1}};
  EXPECT_THAT(mask_of(keys, single), ElementsAre(255, 0, 0, 255));
  EXPECT_THAT(mask_of(keys, single, {0, 0, 4, 4}, DataType::kInt64), ElementsAre(0, 1, 3, 255));
  EXPECT_THAT(failure_of([&] {
                mask_of(keys + "num-detected-classes=3", {"o", {2, 2, 3}, {}});
              }),
              HasSubstr("segmentation-output-order=0 makes that 2 classes"));
}

}  // namespace
}  // namespace tare::test

// TensorRT's meanings and defaults, on numbers that can be checked by eye.
#include <cmath>

#include "nvinfer/program.h"

namespace nvinfer1::test {
namespace {

constexpr Weights kNone = {DataType::kFLOAT, nullptr, 0};

void expect_near(const Values& actual, const Values& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i], expected[i], 1e-5) << i;
}

TEST(NvinferLayers, DimensionsFollowSettersInMidConstruction) {
  Program p(Program::kImplicit, Dims3{2, 4, 4});
  IConvolutionLayer* conv = p.network->addConvolutionNd(
      *p.x, 2, DimsHW{2, 2}, p.weights(Values(8, 1)), p.weights({0, 100}));
  ILayer* relu = p.network->addActivation(*conv->getOutput(0), ActivationType::kRELU);
  EXPECT_EQ(relu->getOutput(0)->getDimensions().nbDims, -1);
  EXPECT_TRUE(says(p.errors, "its kernel has 8 values, but 2x2x2x2 needs 16"));
  conv->setNbGroups(2);
  EXPECT_EQ(extents(relu->getOutput(0)->getDimensions()), (Extents{2, 3, 3}));
  conv->setStride(DimsHW{2, 2});
  EXPECT_EQ(extents(relu->getOutput(0)->getDimensions()), (Extents{2, 2, 2}));
  EXPECT_EQ(p.result(relu, counting(32)), (Values{10, 18, 42, 50, 174, 182, 206, 214}));
}

TEST(NvinferLayers, PoolingHasStrideOneAndLeavesPaddingOutOfAverages) {
  Program p(Program::kImplicit, Dims4{2, 1, 1, 3});  // a further axis before the channels
  IPoolingLayer* pool = p.network->addPooling(*p.x, PoolingType::kAVERAGE, DimsHW{1, 2});
  pool->setPrePadding(DimsHW{0, 1});
  EXPECT_EQ(p.result(pool, counting(12, 1), 2),
            (Values{1, 1.5, 2.5, 4, 4.5, 5.5, 7, 7.5, 8.5, 10, 10.5, 11.5}));
}

TEST(NvinferLayers, GroupedDeconvolutionAndResizeBothRepeatPixels) {
  Program p(Program::kImplicit, Dims3{2, 1, 2});
  IDeconvolutionLayer* up =
      p.network->addDeconvolutionNd(*p.x, 2, DimsHW{1, 2}, p.weights(Values(4, 1)), kNone);
  up->setStrideNd(DimsHW{1, 2});
  up->setNbGroups(2);
  IResizeLayer* resize = p.network->addResize(*p.x);
  const float scales[] = {1, 1, 2};
  resize->setScales(scales, 3);
  EXPECT_EQ(p.result(p.network->addElementWise(*up->getOutput(0), *resize->getOutput(0),
                                               ElementWiseOperation::kSUM),
                     counting(8), 2),
            (Values{0, 0, 2, 2, 4, 4, 6, 6, 8, 8, 10, 10, 12, 12, 14, 14}));
}

TEST(NvinferLayers, LinearResizeAlignsCorners) {
  Program p(Program::kExplicit, Dims4{1, 1, 1, 2});
  IResizeLayer* resize = p.network->addResize(*p.x);
  resize->setResizeMode(ResizeMode::kLINEAR);
  resize->setOutputDimensions(Dims4{1, 1, 1, 4});
  resize->setAlignCorners(true);
  expect_near(p.result(resize, {0, 3}), {0, 1, 2, 3});
}

TEST(NvinferLayers, ScaleTakesItsShiftFirst) {
  Program p(Program::kImplicit, Dims3{2, 1, 2});
  ILayer* scale = p.network->addScale(*p.x, ScaleMode::kCHANNEL, p.weights({1, 2}),
                                      p.weights({3, 4}), p.weights({1, 2}));
  expect_near(p.result(scale, {0, 1, 0, 0.25}), {1, 4, 4, 9});
}

TEST(NvinferLayers, FullyConnectedFlattensOnlyThreeDimensions) {
  Program p(Program::kExplicit, Dims{5, {1, 2, 1, 1, 2}});
  ILayer* dense =
      p.network->addFullyConnected(*p.x, 2, p.weights({1, 10, 2, 0}), p.weights({0, 5}));
  EXPECT_EQ(extents(dense->getOutput(0)->getDimensions()), (Extents{1, 2, 2, 1, 1}));
  EXPECT_EQ(p.result(dense, {1, 2, 3, 4}), (Values{21, 7, 43, 11}));
}

TEST(NvinferLayers, FullyConnectedExplainsC3dsTensor) {
  Program p(Program::kExplicit, Dims{5, {1, 512, 1, 4, 4}});
  ILayer* dense = p.network->addFullyConnected(*p.x, 4, p.weights(Values(4 * 8192, 1)), kNone);
  dense->setName("fc6");
  EXPECT_FALSE(p.open(dense));
  for (const char* part : {"layer 'fc6'", "1x512x1x4x4, which are 1x4x4 = 16", "of 64 weights",
                           "has 32768", "setReshapeDimensions(Dims{4, {0, 8192, 1, 1}})"}) {
    EXPECT_TRUE(says(p.errors, part));
  }
  IShuffleLayer* remedy = p.network->addShuffle(*p.x);
  remedy->setReshapeDimensions(Dims{4, {0, 8192, 1, 1}});
  dense->setInput(0, *remedy->getOutput(0));
  EXPECT_EQ(p.result(dense, Values(8192, 1)), Values(4, 8192));
}

TEST(NvinferLayers, TheUsualAxisIsThirdFromTheEnd) {
  Program p(Program::kExplicit, Dims2{2, 2});
  const float low = 1 / (1 + std::exp(2.0F));
  expect_near(p.result(p.network->addSoftMax(*p.x), {0, 5, 2, 5}), {low, 0.5, 1 - low, 0.5});

  Program q(Program::kExplicit, Dims{5, {1, 2, 1, 1, 1}});
  ITensor* parts[] = {q.x, q.x};
  EXPECT_EQ(q.result(q.network->addConcatenation(parts, 2), {1, 2}), (Values{1, 1, 2, 2}));
}

TEST(NvinferLayers, AnImplicitBatchSharesConstants) {
  Program p(Program::kImplicit, Dims2{1, 2});
  ITensor* parts[] = {p.x, &p.constant(Dims2{1, 2}, {7, 8})};
  ITensor* joined = p.network->addConcatenation(parts, 2)->getOutput(0);
  ILayer* product =
      p.network->addMatrixMultiply(*joined, MatrixOperation::kTRANSPOSE,
                                   p.constant(Dims{1, {2}}, {10, 1}), MatrixOperation::kVECTOR);
  EXPECT_EQ(p.result(product, {1, 2, 3, 4}, 2), (Values{17, 28, 37, 48}));
}

TEST(NvinferLayers, ShuffleTransposesReshapesAndTransposes) {
  Program p(Program::kImplicit, Dims2{2, 3});
  IShuffleLayer* shuffle = p.network->addShuffle(*p.x);
  shuffle->setFirstTranspose({{1, 0}});
  shuffle->setReshapeDimensions(Dims2{2, -1});
  shuffle->setSecondTranspose({{1, 0}});
  EXPECT_EQ(p.result(shuffle, counting(12), 2), (Values{0, 4, 3, 2, 1, 5, 6, 10, 9, 8, 7, 11}));
}

TEST(NvinferLayers, SlicesTakeASizeAndAMode) {
  const auto sliced = [](int start, int size, int stride, SampleMode mode) {
    Program p(Program::kImplicit, Dims{1, {4}});
    ISliceLayer* slice = p.network->addSlice(*p.x, {1, {start}}, {1, {size}}, {1, {stride}});
    slice->setMode(mode);
    p.builder->setMaxBatchSize(2);
    EXPECT_TRUE(p.open(slice) || says(p.errors, "reaches outside")) << p.errors;
    return p.run({1, 2, 3, 4});
  };
  EXPECT_EQ(sliced(1, 2, 2, SampleMode::kDEFAULT), (Values{2, 4}));
  EXPECT_EQ(sliced(2, 3, -1, SampleMode::kDEFAULT), (Values{3, 2, 1}));
  EXPECT_EQ(sliced(2, 3, 0, SampleMode::kDEFAULT), (Values{3, 3, 3}));
  EXPECT_EQ(sliced(2, 3, 1, SampleMode::kDEFAULT), Values());
  EXPECT_EQ(sliced(-1, 6, 1, SampleMode::kFILL), (Values{0, 1, 2, 3, 4, 0}));
  EXPECT_EQ(sliced(-1, 6, 1, SampleMode::kREFLECT), (Values{2, 1, 2, 3, 4, 3}));
  EXPECT_EQ(sliced(2, 4, 1, SampleMode::kWRAP), (Values{3, 4, 1, 2}));
}

TEST(NvinferLayers, TopKIndicesGatherForEachImage) {
  Program p(Program::kImplicit, Dims{1, {3}});
  ILayer* top = p.network->addTopK(*p.x, TopKOperation::kMAX, 2, 1);
  EXPECT_EQ(top->getOutput(1)->getType(), DataType::kINT32);
  ITensor* negated = p.network->addUnary(*p.x, UnaryOperation::kNEG)->getOutput(0);
  EXPECT_EQ(p.result(p.network->addGather(*negated, *top->getOutput(1), 0), {1, 3, 2, 6, 4, 5}, 2),
            (Values{-3, -2, -6, -5}));
}

TEST(NvinferLayers, PaddingThenReducingByMask) {
  Program p(Program::kImplicit, Dims3{1, 2, 2});
  ILayer* padded = p.network->addPadding(*p.x, DimsHW{1, 0}, DimsHW{0, -1});
  EXPECT_EQ(
      p.result(p.network->addReduce(*padded->getOutput(0), ReduceOperation::kSUM, 0b101, false),
               {1, 2, 3, 4}),
      (Values{0, 1, 3}));
}

TEST(NvinferLayers, ActivationsTakeAlphaAndBeta) {
  const auto at = [](ActivationType type, float x) {
    Program p(Program::kExplicit, Dims{1, {1}});
    IActivationLayer* layer = p.network->addActivation(*p.x, type);
    layer->setAlpha(0.25);
    layer->setBeta(0.5);
    return p.result(layer, {x});
  };
  expect_near(at(ActivationType::kLEAKY_RELU, -2), {-0.5});
  expect_near(at(ActivationType::kCLIP, 2), {0.5});
  expect_near(at(ActivationType::kHARD_SIGMOID, 1), {0.75});
  expect_near(at(ActivationType::kSOFTPLUS, 2), {std::log(1 + std::exp(1.0F)) / 4});
  expect_near(at(ActivationType::kSCALED_TANH, 2), {std::tanh(1.0F) / 4});
}

TEST(NvinferLayers, NormalisationAndSelection) {
  Program p(Program::kExplicit, Dims2{1, 2});
  INormalizationLayer* norm = p.network->addNormalization(*p.x, p.constant(Dims2{1, 2}, {2, 3}),
                                                          p.constant(Dims2{1, 2}, {0, 1}), 0b10);
  norm->setEpsilon(1e-9F);
  ITensor* less =
      p.network->addElementWise(*p.x, p.constant(Dims2{1, 1}, {2}), ElementWiseOperation::kLESS)
          ->getOutput(0);
  ITensor* leaky =
      p.network->addParametricReLU(*norm->getOutput(0), p.constant(Dims2{1, 1}, {0.25}))
          ->getOutput(0);
  expect_near(p.result(p.network->addSelect(*less, *leaky, *norm->getOutput(0)), {1, 5}),
              {-0.5, 4});
}

TEST(NvinferLayers, ShapeTensorsFollowTheProfile) {
  Program p(Program::kExplicit, Dims2{-1, -1});
  const int32_t divisors[] = {1, 2};
  ITensor* halved =
      p.network
          ->addElementWise(
              *p.network->addShape(*p.x)->getOutput(0),
              *p.network->addConstant({1, {2}}, {DataType::kINT32, divisors, 2})->getOutput(0),
              ElementWiseOperation::kFLOOR_DIV)
          ->getOutput(0);
  ISliceLayer* left = p.network->addSlice(*p.x, Dims2{0, 0}, Dims2{0, 0}, Dims2{1, 1});
  left->setInput(2, *halved);
  EXPECT_EQ(extents(left->getOutput(0)->getDimensions()), (Extents{-1, -1})) << p.errors;
  p.allow(Dims2{1, 2}, Dims2{4, 8});
  ASSERT_TRUE(p.open(left)) << p.errors;
  ASSERT_TRUE(p.context->setInputShape("x", Dims2{2, 5}));
  EXPECT_EQ(p.run(counting(10)), (Values{0, 1, 5, 6}));
}

TEST(NvinferLayers, MistakesAreNamed) {
  Program p(Program::kExplicit, Dims2{2, 3});
  ILayer* sum = p.network->addElementWise(*p.x, p.constant(Dims{1, {3}}, {1, 2, 3}),
                                          ElementWiseOperation::kSUM);
  EXPECT_FALSE(p.open(sum));
  EXPECT_TRUE(says(p.errors, "[ElementWise]': its inputs 2x3 and 3 differ in rank"));
  sum->setInput(1, *sum->getOutput(0));
  EXPECT_FALSE(p.open());
  EXPECT_TRUE(says(p.errors, "depends on its own output"));
}

}  // namespace
}  // namespace nvinfer1::test

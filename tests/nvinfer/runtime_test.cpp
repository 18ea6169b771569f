// Building, loading and running through nvinfer1: profiles, memory, the parser and plugins.
#include <NvOnnxParser.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "nvinfer/program.h"

namespace nvinfer1::test {
namespace {

// Two layers that cannot be fused, so that there is an arena.
ILayer* softmax_then_sums(Program& p) {
  ISoftMaxLayer* softmax = p.network->addSoftMax(*p.x);
  softmax->setAxes(0b10);
  return p.network->addReduce(*softmax->getOutput(0), ReduceOperation::kSUM, 0b01, false);
}

TEST(NvinferRuntime, NamesShapesAndTheProgramsOwnMemory) {
  Program p(Program::kExplicit, Dims2{-1, 2});
  EXPECT_FALSE(p.open(softmax_then_sums(p)));
  EXPECT_TRUE(says(p.errors, "addOptimizationProfile"));
  p.allow(Dims2{1, 2}, Dims2{2, 2});
  p.allow(Dims2{3, 2}, Dims2{6, 2});
  ASSERT_TRUE(p.open());
  EXPECT_EQ(extents(p.engine->getTensorShape("x")), (Extents{-1, 2}));
  EXPECT_EQ(extents(p.engine->getProfileShape("x", 1, OptProfileSelector::kMAX)), (Extents{6, 2}));
  EXPECT_EQ(p.engine->getTensorIOMode("y"), TensorIOMode::kOUTPUT);
  EXPECT_EQ(p.engine->getBindingIndex("z"), -1);
  EXPECT_FALSE(p.context->enqueueV3(nullptr));
  EXPECT_TRUE(says(p.errors, "'x' has no shape yet"));

  p.context.reset(p.engine->createExecutionContextWithoutDeviceMemory());
  Values x(8, 3);
  Values y(2);
  EXPECT_FALSE(p.context->setInputShape("x", Dims2{7, 2}));
  ASSERT_TRUE(p.context->setInputShape("x", Dims2{4, 2}));
  ASSERT_TRUE(p.context->setTensorAddress("x", x.data()) &&
              p.context->setTensorAddress("y", y.data()));
  EXPECT_FALSE(p.context->enqueueV3(nullptr));
  EXPECT_TRUE(says(p.errors, "call setDeviceMemory()"));
  alignas(256) float arena[1024] = {};
  ASSERT_LE(p.engine->getDeviceMemorySize(), sizeof arena);
  p.context->setDeviceMemory(arena);
  ASSERT_TRUE(p.context->enqueueV3(nullptr)) << p.errors;
  EXPECT_EQ(y, (Values{2, 2}));
  EXPECT_EQ(std::count(std::begin(arena), std::end(arena), 0.5F), 8);
}

TEST(NvinferRuntime, AnEngineOutlivesItsBuilderAndSerialisesAgain) {
  Program p(Program::kImplicit, Dims2{3, 2});
  p.builder->setMaxBatchSize(2);
  ASSERT_TRUE(p.open(softmax_then_sums(p)));
  p.context.reset();
  p.engine.reset(p.builder->buildEngineWithConfig(*p.network, *p.config));
  p.network.release()->destroy();
  p.builder.release()->destroy();
  const std::unique_ptr<IHostMemory> again(p.engine->serialize());
  ASSERT_EQ(again->size(), p.plan->size());
  EXPECT_EQ(std::memcmp(again->data(), p.plan->data(), again->size()), 0);

  p.context.reset(p.engine->createExecutionContext());
  EXPECT_TRUE(p.engine->hasImplicitBatchDimension());
  EXPECT_EQ(p.engine->getMaxBatchSize(), 2);
  EXPECT_EQ(p.run(Values(12), 2), Values(4, 1.5));
  EXPECT_EQ(p.run(Values(18), 3), Values());
  EXPECT_TRUE(says(p.errors, "setMaxBatchSize"));
  EXPECT_EQ(p.runtime->deserializeCudaEngine(again->data(), again->size() / 2), nullptr);
}

TEST(NvinferRuntime, TheProfilerAndInspectorNameTheSameLayers) {
  struct Names : IProfiler {
    void reportLayerTime(const char* name, float) noexcept override { all.emplace_back(name); }
    std::vector<std::string> all;
  } names;
  Program p(Program::kExplicit, Dims2{3, 2});
  ILayer* sums = softmax_then_sums(p);
  sums->setName("sums");
  sums->setPrecision(DataType::kFLOAT);
  ASSERT_TRUE(p.open(sums)) << p.errors;
  p.context->setProfiler(&names);
  EXPECT_EQ(p.run(Values(6)), Values(2, 1.5));
  ASSERT_EQ(names.all.size(), p.engine->getNbLayers());
  EXPECT_EQ(names.all.back(), "sums");
  const std::unique_ptr<IEngineInspector> inspector(p.engine->createEngineInspector());
  EXPECT_TRUE(
      says(inspector->getEngineInformation(LayerInformationFormat::kJSON), R"("Name": "sums")"));
}

TEST(NvinferRuntime, TheBudgetComesFromTheEnvironmentAndNeverFromTheWorkspace) {
  Program p(Program::kImplicit, Dims3{1, 512, 512});
  p.config->setMaxWorkspaceSize(1 << 20);
  const auto conv = [&](ITensor& x, int maps) {
    return p.network->addConvolution(x, maps, DimsHW{3, 3}, p.weights(Values(64 * 9, 1)),
                                     p.weights({}));
  };
  ASSERT_TRUE(p.open(conv(*conv(*p.x, 64)->getOutput(0), 1)));
  setenv("TARE_BUDGET", "2MiB", 1);
  EXPECT_EQ(p.runtime->deserializeCudaEngine(p.plan->data(), p.plan->size()), nullptr);
  EXPECT_TRUE(says(p.errors, "TARE_BUDGET is 2.0 MiB"));
  EXPECT_EQ(p.builder->buildSerializedNetwork(*p.network, *p.config), nullptr);
  setenv("TARE_BUDGET", "24MiB", 1);
  EXPECT_TRUE(p.open() && p.plan) << p.errors;
  unsetenv("TARE_BUDGET");
  EXPECT_LT(p.engine->getDeviceMemorySize(), 16 << 20);
}

TEST(NvinferRuntime, TimingCachesAreTaresOrStartEmpty) {
  Program p(Program::kExplicit);
  const auto cache = [&](const std::string& text) {
    return std::unique_ptr<ITimingCache>(p.config->createTimingCache(text.data(), text.size()));
  };
  const auto of = [&](const std::string& gpu, const std::string& problem) {
    return cache(R"({"tare_tuning": 1, "gpu": ")" + gpu + R"(", "problems": {")" + problem +
                 R"(": {}}})");
  };
  const auto all = cache("TensorRT's");
  EXPECT_TRUE(says(p.notes, "starts empty"));
  EXPECT_TRUE(all->combine(*of("a", "first"), false) && all->combine(*of("a", "second"), false));
  EXPECT_FALSE(all->combine(*of("b", "third"), false));
  const std::unique_ptr<IHostMemory> blob(all->serialize());
  const std::string text(static_cast<char*>(blob->data()), blob->size());
  EXPECT_TRUE(says(text, "first") && says(text, "second") && !says(text, "third"));
}

// An ONNX model with one node from x, which is Nx2, to y.
std::string model_of(const std::string& type, const std::string& attribute = "") {
  const auto field = [](int number, const std::string& bytes) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
  };
  const std::string shape = field(2, field(1, field(2, "N")) + field(1, "\x08\x02"));
  const std::string graph = field(1, field(1, "x") + field(2, "y") + field(4, type) +
                                         (attribute.empty() ? "" : field(5, attribute))) +
                            field(11, field(1, "x") + field(2, field(1, "\x08\x01" + shape))) +
                            field(12, field(1, "y"));
  return "\x08\x08" + field(7, graph) + field(8, "\x10\x11");
}

TEST(NvinferParser, ParsesAndLetsLayersFollow) {
  Program p(Program::kImplicit);  // as a program for TensorRT 10 makes it
  const std::unique_ptr<nvonnxparser::IParser> parser(nvonnxparser::createParser(*p.network, p));
  const std::string unknown = model_of("Frobnicate");
  EXPECT_FALSE(parser->parse(unknown.data(), unknown.size()));
  EXPECT_FALSE(parser->parseFromFile("/no/such.onnx", 0));
  ASSERT_EQ(parser->getNbErrors(), 2);
  EXPECT_TRUE(says(parser->getError(0)->desc(), "Frobnicate"));

  const std::string model = model_of("Relu");
  ASSERT_TRUE(parser->parse(model.data(), model.size())) << p.errors;
  EXPECT_EQ(extents(p.network->getInput(0)->getDimensions()), (Extents{-1, 2}));
  ITensor* y = p.network->getOutput(0);
  EXPECT_EQ(extents(y->getDimensions()), (Extents{-1, 2}));
  p.network->unmarkOutput(*y);
  p.allow(Dims2{1, 2}, Dims2{4, 2});
  ASSERT_TRUE(p.open(p.network->addUnary(*y, UnaryOperation::kNEG))) << p.errors;
  ASSERT_TRUE(p.context->setBindingDimensions(0, Dims2{2, 2}));
  EXPECT_EQ(p.run({1, -2, 3, 4}), (Values{-1, 0, -3, -4}));
}

// Plugins that give each row's running sums times a factor, and then the row's length.
int alive = 0;
constexpr size_t kWorkspace = 5 << 20;

template <class Base, class Self>
struct Sums : Base {
  Sums() { ++alive; }
  Sums(const Sums& other) : factor(other.factor), length(other.length) { ++alive; }
  ~Sums() override { --alive; }
  const char* getPluginType() const noexcept override { return Self::kName; }
  const char* getPluginVersion() const noexcept override { return "1"; }
  void setPluginNamespace(const char*) noexcept override {}
  const char* getPluginNamespace() const noexcept override { return ""; }
  int32_t getNbOutputs() const noexcept override { return 1; }
  size_t getSerializationSize() const noexcept override { return 8; }
  void serialize(void* to) const noexcept override {
    static_cast<int*>(to)[0] = factor;
    static_cast<int*>(to)[1] = length;
  }
  int32_t initialize() noexcept override { return 0; }
  void terminate() noexcept override {}
  Base* clone() const noexcept override { return new Self(static_cast<const Self&>(*this)); }
  void destroy() noexcept override { delete this; }

  int32_t compute(int rows, const void* from, void* to, void* workspace,
                  size_t room = kWorkspace) const {
    std::memset(workspace, 0xFF, room);
    const auto* x = static_cast<const float*>(from);
    auto* y = static_cast<float*>(to);
    for (int row = 0; row < rows; ++row) {
      float sum = 0;
      for (int i = 0; i < length; ++i) *y++ = static_cast<float>(factor) * (sum += *x++);
      *y++ = static_cast<float>(length);
    }
    return 0;
  }

  int factor = 1;
  int length = 0;
};

template <class Base, class Self>
struct Batched : Sums<Base, Self> {
  Dims getOutputDimensions(int32_t, const Dims* in, int32_t) noexcept override {
    return {1, {in[0].d[0] + 1}};
  }
  size_t getWorkspaceSize(int32_t) const noexcept override { return kWorkspace; }
  int32_t enqueue(int32_t batch, const void* const* in, void* const* out, void* workspace,
                  cudaStream_t) noexcept override {
    return this->compute(batch, in[0], out[0], workspace);
  }
};

struct Plain final : Batched<IPluginV2, Plain> {
  static constexpr const char* kName = "plain";
  bool supportsFormat(DataType type, PluginFormat) const noexcept override {
    return type == DataType::kFLOAT;
  }
  void configureWithFormat(const Dims* in, int32_t, const Dims*, int32_t, DataType, PluginFormat,
                           int32_t) noexcept override {
    length = in[0].d[0];
  }
};

struct IoExt final : Batched<IPluginV2IOExt, IoExt> {
  static constexpr const char* kName = "io";
  DataType getOutputDataType(int32_t, const DataType* in, int32_t) const noexcept override {
    return in[0];
  }
  bool supportsFormatCombination(int32_t at, const PluginTensorDesc* all, int32_t,
                                 int32_t) const noexcept override {
    return all[at].type == DataType::kFLOAT;
  }
  void configurePlugin(const PluginTensorDesc* in, int32_t, const PluginTensorDesc*,
                       int32_t) noexcept override {
    length = in[0].dims.d[0];
  }
};

struct Dynamic final : Sums<IPluginV2DynamicExt, Dynamic> {
  static constexpr const char* kName = "dynamic";
  DataType getOutputDataType(int32_t, const DataType* in, int32_t) const noexcept override {
    return in[0];
  }
  DimsExprs getOutputDimensions(int32_t, const DimsExprs* in, int32_t,
                                IExprBuilder& make) noexcept override {
    return {2,
            {in[0].d[0], make.operation(DimensionOperation::kSUM, *in[0].d[1], *make.constant(1))}};
  }
  bool supportsFormatCombination(int32_t at, const PluginTensorDesc* all, int32_t,
                                 int32_t) noexcept override {
    return all[at].type == DataType::kFLOAT;
  }
  void configurePlugin(const DynamicPluginTensorDesc* in, int32_t, const DynamicPluginTensorDesc*,
                       int32_t) noexcept override {
    length = in[0].desc.dims.d[1];
  }
  size_t getWorkspaceSize(const PluginTensorDesc* in, int32_t, const PluginTensorDesc*,
                          int32_t) const noexcept override {
    return kWorkspace / 5 * in[0].dims.d[1];
  }
  int32_t enqueue(const PluginTensorDesc* shapes, const PluginTensorDesc*, const void* const* in,
                  void* const* out, void* workspace, cudaStream_t) noexcept override {
    return compute(shapes[0].dims.d[0], in[0], out[0], workspace, kWorkspace / 5 * length);
  }
};

template <class Plugin>
struct Creator final : IPluginCreator {
  const char* getPluginName() const noexcept override { return Plugin::kName; }
  const char* getPluginVersion() const noexcept override { return "1"; }
  void setPluginNamespace(const char*) noexcept override {}
  const char* getPluginNamespace() const noexcept override { return ""; }
  const PluginFieldCollection* getFieldNames() noexcept override { return nullptr; }
  IPluginV2* createPlugin(const char*, const PluginFieldCollection* given) noexcept override {
    auto* plugin = new Plugin;
    plugin->factor = *static_cast<const int*>(given->fields[0].data);
    return plugin;
  }
  IPluginV2* deserializePlugin(const char*, const void* data, size_t) noexcept override {
    auto* plugin = new Plugin;
    plugin->factor = static_cast<const int*>(data)[0];
    plugin->length = static_cast<const int*>(data)[1];
    return plugin;
  }
};
using PlainCreator = Creator<Plain>;
using IoCreator = Creator<IoExt>;
using DynamicCreator = Creator<Dynamic>;
REGISTER_TENSORRT_PLUGIN(PlainCreator);
REGISTER_TENSORRT_PLUGIN(IoCreator);
REGISTER_TENSORRT_PLUGIN(DynamicCreator);

ILayer* add_plugin(Program& p, const char* name) {
  const int factor = 10;
  const PluginField field("factor", &factor, PluginFieldType::kINT32, 1);
  const PluginFieldCollection fields = {1, &field};
  IPluginV2* plugin = getPluginRegistry()->getPluginCreator(name, "1")->createPlugin("", &fields);
  ILayer* layer = p.network->addPluginV2(&p.x, 1, *plugin);
  plugin->destroy();
  return layer;
}

const Values kSums = {10, 30, 2, 30, 70, 2};

TEST(NvinferPlugins, OlderKindsSeeTheFirstAxisAsTheBatch) {
  for (const char* name : {Plain::kName, IoExt::kName}) {
    Program implicit(Program::kImplicit, Dims{1, {2}});
    EXPECT_EQ(implicit.result(add_plugin(implicit, name), {1, 2, 3, 4}, 2), kSums);
    Program stated(Program::kExplicit, Dims2{2, 2});
    EXPECT_EQ(stated.result(add_plugin(stated, name), {1, 2, 3, 4}), kSums);
    EXPECT_GE(stated.engine->getDeviceMemorySize(), kWorkspace);
  }
  EXPECT_EQ(alive, 0);
}

TEST(NvinferPlugins, AModelsNodeCanBeOne) {
  Program p(Program::kExplicit);
  const std::unique_ptr<nvonnxparser::IParser> parser(nvonnxparser::createParser(*p.network, p));
  const std::string model = model_of(Dynamic::kName, "\n\006factor\030\012");  // which is 10
  ASSERT_TRUE(parser->parse(model.data(), model.size())) << p.errors;
  EXPECT_EQ(p.network->getLayer(0)->getType(), LayerType::kPLUGIN_V2);
  p.allow(Dims2{2, 2}, Dims2{2, 2});
  ASSERT_TRUE(p.open()) << p.errors;
  EXPECT_EQ(p.run({1, 2, 3, 4}), kSums);
}

TEST(NvinferRecurrent, AnLstmGoesBothWays) {
  Program p(Program::kImplicit, Dims2{2, 1});
  IRNNv2Layer* lstm = p.network->addRNNv2(*p.x, 1, 1, 2, RNNOperation::kLSTM);
  lstm->setDirection(RNNDirection::kBIDIRECTION);
  const std::pair<RNNGateType, float> gates[] = {{RNNGateType::kINPUT, 0.1F},
                                                 {RNNGateType::kFORGET, 0.2F},
                                                 {RNNGateType::kCELL, 0.3F},
                                                 {RNNGateType::kOUTPUT, 0.4F}};
  for (const int direction : {0, 1}) {
    for (const auto& [gate, weight] : gates) {
      lstm->setWeightsForGate(direction, gate, true, p.weights({weight}));
      lstm->setWeightsForGate(direction, gate, false, p.weights({2 * weight}));
    }
  }
  const auto two_steps = [](float first, float second) {
    Values states = {0};
    float cell = 0;
    for (const float x : {first, second}) {
      const float sum = x + 2 * states.back();
      const auto gate = [&](float weight) { return 1 / (1 + std::exp(-weight * sum)); };
      cell = gate(0.2F) * cell + gate(0.1F) * std::tanh(0.3F * sum);
      states.push_back(gate(0.4F) * std::tanh(cell));
    }
    return states;
  };
  const Values want = {two_steps(1, 3)[1], two_steps(3, 1)[2], two_steps(1, 3)[2],
                       two_steps(3, 1)[1]};
  const Values got = p.result(lstm, {1, 3});
  ASSERT_EQ(got.size(), want.size());
  for (size_t i = 0; i < want.size(); ++i) EXPECT_NEAR(got[i], want[i], 1e-5);
}

TEST(NvinferPlugins, ADynamicOneFollowsTheShapes) {
  Program p(Program::kExplicit, Dims2{-1, -1});
  p.allow(Dims2{1, 1}, Dims2{3, 5});
  ASSERT_TRUE(p.open(add_plugin(p, Dynamic::kName))) << p.errors;
  ASSERT_TRUE(p.context->setInputShape("x", Dims2{2, 2}));
  EXPECT_EQ(p.run({1, 2, 3, 4}), kSums);
  ASSERT_TRUE(p.context->setInputShape("x", Dims2{1, 3}));
  EXPECT_EQ(p.run({1, 2, 3}), (Values{10, 30, 60, 3}));

  IPluginCreator* creator = getPluginRegistry()->getPluginCreator(Dynamic::kName, "1");
  EXPECT_FALSE(getPluginRegistry()->registerCreator(*creator, ""));
  getPluginRegistry()->deregisterCreator(*creator);
  EXPECT_EQ(p.runtime->deserializeCudaEngine(p.plan->data(), p.plan->size()), nullptr);
  EXPECT_TRUE(says(p.errors, "'dynamic v1'"));
  getPluginRegistry()->registerCreator(*creator, "");
}

}  // namespace
}  // namespace nvinfer1::test

// Exporters write one step of a decoder, and leave the cache, the mask and the positions to the
// caller. Here the cache becomes state, and the mask and the positions follow from its length.
#include <algorithm>

#include "import/flow/body_builder.h"
#include "import/flow/causality.h"
#include "import/flow/last_row.h"
#include "import/flow/model_folder.h"
#include "import/flow/state.h"
#include "import/onnx/import.h"
#include "import/views.h"

namespace tare::lower {
namespace {

// Tokens in one run. More would hardly speed a prompt, and masks grow with them.
constexpr int64_t kChunk = 128;
constexpr int64_t kUsualContext = 2048;
constexpr int64_t kUnknownContext = 1024;  // GPT-2's, of a model that has no config.json
constexpr int64_t kUsualSource = 512;      // tokens of an encoder
constexpr int64_t kLongestContext = int64_t{1} << 24;

const std::string kIds = "input_ids";
const std::string kMask = "attention_mask";
const std::string kLogits = "logits";
const std::string kEncoded = "encoder_hidden_states";
const std::string kBranch = "use_cache_branch";

bool mentions(const std::string& name, std::string_view word) {
  return name.find(word) != name.npos;
}
bool is_cache(const DeclaredInput& input) { return input.name.starts_with("past") && input.shape; }
bool is_cross_cache(const DeclaredInput& input) {
  return is_cache(input) && mentions(input.name, ".encoder.");
}

// "past_key_values.0.key" gives "present.0.key", and "past_0" gives "present_0".
std::string next_of(const std::string& name) {
  constexpr std::string_view kLong = "past_key_values";
  return "present" + name.substr(name.starts_with(kLong) ? kLong.size() : 4);
}

const DeclaredInput* input_called(const std::vector<DeclaredInput>& inputs,
                                  const std::string& name) {
  const auto found = std::find_if(inputs.begin(), inputs.end(),
                                  [&](const DeclaredInput& input) { return input.name == name; });
  return found == inputs.end() ? nullptr : &*found;
}

const Expr& result_called(const Named& results, const std::string& name) {
  const auto found = results.find(name);
  if (found == results.end() || !found->second) fail("it does not compute '{}'", name);
  return found->second;
}

class DecoderComposer {
 public:
  DecoderComposer(Source& model, const std::string& path, const ImportOptions& options,
                  Composer& composer)
      : model_(model),
        declared_(model.inputs()),
        folder_(path),
        options_(options),
        composer_(composer),
        has_encoder_(std::any_of(declared_.begin(), declared_.end(), is_cross_cache)),
        tokens_(has_encoder_ ? "decoder_" + kIds : kIds) {}

  void run(int64_t chunk) {
    add_tokens(chunk);
    for (const DeclaredInput& input : declared_) {
      if (is_cache(input) && !is_cross_cache(input)) add_cache(input);
    }
    add_derived_inputs();
    if (has_encoder_) add_encoder();
    add_other_inputs();

    const Named results = model_.call(given_);
    expect_encoded_unread();
    composer_.layer = kLogits;
    const Expr& all = result_called(results, kLogits);
    if (all.rank() != 3)
      fail("its logits are {}, not [batch, tokens, vocabulary]", text(all.shape()));
    composer_.output(kLogits, cast(last_row(all, 1), DataType::kFloat32));
    for (const DeclaredInput& input : declared_) {
      if (is_cache(input) && !is_cross_cache(input))
        keep(input, result_called(results, next_of(input.name)));
    }
    Decoding& decoding = composer_.graph.decoding;
    decoding = {tokens_, kLogits};
    folder_.describe(decoding, has_encoder_);
  }

  // Optimum traced the arm with a cache on a single token, which may have left out its causal mask.
  bool may_lack_mask() const {
    return !has_encoder_ && input_called(declared_, kBranch) != nullptr;
  }

 private:
  int64_t choose_context() const {
    const std::optional<int64_t> longest = folder_.longest_context();
    if (options_.context) {
      if (*options_.context < 2 || *options_.context > kLongestContext) {
        fail(ErrorCode::kInvalidArgument, "--context takes 2 to {}, not {}", kLongestContext,
             *options_.context);
      }
      if (longest && *options_.context > *longest) {
        composer_.warn(
            fmt::format("the model was made for up to {} tokens, fewer than --context {}", *longest,
                        *options_.context));
      }
      return *options_.context;
    }
    return std::clamp<int64_t>(longest.value_or(kUnknownContext), 2, kUsualContext);
  }

  void add_tokens(int64_t chunk) {
    const int64_t context = choose_context();
    const DeclaredInput& ids = *input_called(declared_, kIds);
    const int64_t fixed = (*ids.shape)[1].extent;
    // An encoder's first run is known by its one token.
    const int64_t most = has_encoder_ ? 1 : fixed > 0 ? fixed : std::min(chunk, context);
    ShapeRange range = {{1, fixed > 0 ? most : 1}, {1, most}};
    if (const auto given = options_.shapes.find(tokens_); given != options_.shapes.end()) {
      range = given->second;
    }
    range = checked(range);
    if (range.min.size() != 2 || range.min[0] < 1 || range.min[1] < 1 || range.max[1] > context ||
        (range.max[1] > most && (has_encoder_ || fixed > 0 || chunk == 1))) {
      fail(ErrorCode::kInvalidArgument,
           "'{}' must be a batch of 1 to {} tokens, as in --shape {}=1x1..{}", tokens_,
           chunk == 1 || has_encoder_ || fixed > 0 ? most : context, tokens_, most);
    }
    batch_ = composer_.extent(range, 0, "batch");
    new_ = composer_.extent(range, 1, "new tokens");
    // The cache's own length is no symbol, so that its sum with the new tokens has a tight bound.
    total_ = composer_.graph.add_symbol({"tokens", 1, context, context});
    const int symbol = static_cast<int>(composer_.graph.symbols.size()) - 1;
    composer_.graph.state_lengths = {{symbol, total_ - new_, total_}};
    given_[kIds] = composer_.input(tokens_, DataType::kInt64, {batch_, new_});
  }

  Dim cache_extent(const DeclaredInput& input, size_t axis) const {
    const DeclaredInput::Axis& declared = (*input.shape)[axis];
    const std::string& name = declared.name;
    if (declared.extent >= 0) return declared.extent;
    if (mentions(name, "batch") || axis == 0) return batch_;
    if (mentions(name, "seq") || mentions(name, "len") || axis + 2 == input.shape->size()) {
      return total_ - new_;
    }
    const std::optional<int64_t> width = folder_.setting({"head_size", "head_dim"}).integer();
    if (width && axis + 1 == input.shape->size()) return *width;
    fail(ErrorCode::kUnsupported,
         "axis {} of '{}' is open, and is neither the batch nor the tokens; give the cache a "
         "--shape "
         "and name it with --state",
         axis, input.name);
  }

  void add_cache(const DeclaredInput& input) {
    Shape shape;
    for (size_t axis = 0; axis < input.shape->size(); ++axis)
      shape.push_back(cache_extent(input, axis));
    given_[input.name] = composer_.input(input.name, input.type, shape);
  }

  void keep(const DeclaredInput& input, const Expr& next) {
    const Expr& before = given_.at(input.name);
    composer_.layer = input.name;
    if (next.rank() != before.rank()) fail("'{}' changes its number of axes", input.name);
    for (int axis = 0; axis < next.rank(); ++axis) {
      composer_.require_equal(next[axis], before[axis] == total_ - new_ ? total_ : before[axis],
                              "the cache's extent and the tokens so far");
    }
    composer_.output(next_of(input.name), cast(next, input.type));
    composer_.graph.states.push_back({input.name, next_of(input.name)});
  }

  Expr ones(const Shape& shape) { return filled(composer_, 1, DataType::kInt64, shape); }
  Expr flag(bool value) { return filled(composer_, int{value}, DataType::kBool, {1}); }

  // A batch of several is padded, so its mask and positions stay the caller's to give.
  void add_derived_inputs() {
    composer_.layer = "positions";
    const Expr positions = composer_.iota(new_) + composer_.number(total_ - new_, DataType::kInt64);
    const bool is_padded = batch_ != 1 && !has_encoder_;
    for (const DeclaredInput& input : declared_) {
      const std::string& name = input.name;
      const size_t rank = input.shape ? input.shape->size() : 0;
      if ((name == kMask || name == "decoder_attention_mask") && rank == 2) {
        const Shape shape = {batch_, total_};
        given_[name] = is_padded ? composer_.input(name, input.type, shape) : ones(shape);
      } else if (name == "position_ids" && rank == 2) {
        const Shape shape = {batch_, new_};
        given_[name] =
            is_padded ? composer_.input(name, input.type, shape) : expand(positions, shape);
      } else if (name == "cache_position") {
        given_[name] = positions;
      } else if (name == kBranch) {
        given_[name] = flag(true);
      } else if (name.ends_with("logits_to_keep")) {
        given_[name] = ones(Shape(rank, 1));
      }
    }
  }

  // Inputs that are nobody's business but the user's.
  Named add_inputs_of_user(const std::vector<DeclaredInput>& inputs) {
    ImportOptions options = options_;
    const auto is_foreign = [&](const auto& entry) { return !input_called(inputs, entry.first); };
    std::erase_if(options.shapes, is_foreign);
    std::erase_if(options.constants, is_foreign);
    options.on_warning = {};
    options.choose_shape = [&](const std::string& name, const Dims& declared) {
      return usual_shape(name, declared);
    };
    const Exprs values = add_inputs(composer_, inputs, options);
    Named named;
    for (size_t i = 0; i < inputs.size(); ++i) named[inputs[i].name] = values[i];
    return named;
  }

  std::optional<ShapeRange> usual_shape(const std::string& name, Dims dims) const {
    if (!dims.empty() && dims[0] < 0) dims[0] = batch_.at_max();
    if (name == kIds && dims.size() == 2 && dims[1] < 0) {
      const int64_t most = std::min(kUsualSource, folder_.longest_context().value_or(kUsualSource));
      return ShapeRange{{dims[0], 1}, {dims[0], most}};
    }
    if (name == "input_features" && dims.size() == 3) {  // Whisper's, which halves its frames
      if (dims[1] < 0) dims[1] = folder_.setting({"num_mel_bins"}).integer().value_or(-1);
      if (dims[2] < 0)
        dims[2] = 2 * folder_.setting({"max_source_positions"}).integer().value_or(-1);
    }
    if (std::any_of(dims.begin(), dims.end(), [](int64_t extent) { return extent < 0; })) return {};
    return ShapeRange{dims};
  }

  void add_other_inputs() {
    std::vector<DeclaredInput> others = declared_;
    std::erase_if(others, [&](const DeclaredInput& input) { return given_.contains(input.name); });
    given_.merge(add_inputs_of_user(others));
    const auto& ports = composer_.graph.inputs;
    for (const auto& [name, range] : options_.shapes) {
      const auto is_it = [&name = name](const Graph::Port& port) { return port.name == name; };
      if (std::any_of(ports.begin(), ports.end(), is_it) && !name.starts_with("past") &&
          name != kMask && name != "position_ids") {
        continue;
      }
      composer_.warn(
          fmt::format("--shape {} is not used: that follows from --context and the shape of '{}'",
                      name, tokens_));
    }
  }

  std::unique_ptr<Source> open(const std::string& path) {
    return at_place(path, [&] {
      return onnx::open_model(std::make_shared<const File>(path), options_, composer_);
    });
  }

  // The first run fills the cross-attention's keys and values, by the encoder and by the decoder
  // that has no cache. Nothing else of that decoder is used, so no weight is stored twice.
  void add_encoder() {
    const bool is_merged = input_called(declared_, kBranch) != nullptr;
    const std::string first_path = folder_.sibling("decoder_model");
    const std::string encoder_path = folder_.sibling("encoder_model");
    if (encoder_path.empty() || (!is_merged && first_path.empty())) {
      fail("it is the decoder of an encoder-decoder, and needs {}.onnx beside it",
           encoder_path.empty() ? "encoder_model" : "decoder_model");
    }
    const std::unique_ptr<Source> encoder = open(encoder_path);
    const std::unique_ptr<Source> cacheless = is_merged ? nullptr : open(first_path);
    std::vector<DeclaredInput> inputs = encoder->inputs();
    std::erase_if(inputs, [&](const auto& input) { return input.name == kMask && batch_ == 1; });
    if (inputs.empty() || encoder->outputs().empty()) fail("{} is no encoder", encoder_path);
    Named source = add_inputs_of_user(inputs);
    if (!source.contains(kMask)) {
      source[kMask] = ones(part(source.at(inputs[0].name).shape(), 0, 2));
    }
    given_["encoder_attention_mask"] = source.at(kMask);
    for (const auto& [name, value] : given_) value.id();
    source.at(kMask).id();

    BodyBuilder body_builder(composer_);
    Named first = given_;
    Named filled_in;
    body_builder.compose([&] {
      first[kEncoded] = at_place(encoder_path, [&] {
        return result_called(encoder->call(source), encoder->outputs()[0]);
      });
      first[kBranch] = flag(false);
      filled_in = (is_merged ? model_ : *cacheless).call(first);
    });
    add_cross_cache(body_builder, filled_in);
    // Only its shape is wanted once the cache is full.
    given_[kEncoded] = filled(composer_, 0, first[kEncoded].type(), first[kEncoded].shape());
  }

  void add_cross_cache(BodyBuilder& body_builder, const Named& filled_in) {
    Node node{.sources = {"encoder"}};
    Exprs results;
    std::vector<std::string> names;
    for (const DeclaredInput& input : declared_) {
      if (!is_cross_cache(input)) continue;
      names.push_back(input.name);
      results.push_back(result_called(filled_in, next_of(input.name)));
      const TensorType type{results.back().type(), results.back().shape()};
      node.inputs.push_back(composer_.graph.add_input(input.name, type.type, type.shape));
      body_builder.input(type);
    }
    const ops::Body body = body_builder.finish(results, node);
    node.op = make_op<ops::Loop>({.body = body,
                                  .turns = max(2 - total_, Dim(0)),
                                  .carried = static_cast<int>(names.size())});
    const std::vector<ValueId> kept = composer_.graph.add_all(std::move(node));
    for (size_t i = 0; i < names.size(); ++i) {
      composer_.output(next_of(names[i]), given_[names[i]] = composer_.value(kept[i]));
      composer_.graph.states.push_back({names[i], next_of(names[i])});
    }
  }

  void expect_encoded_unread() const {
    if (!has_encoder_) return;
    const ValueId id = given_.at(kEncoded).id();
    for (const Node& node : composer_.graph.nodes) {
      if (std::count(node.inputs.begin(), node.inputs.end(), id) == 0) continue;
      fail(ErrorCode::kUnsupported, "'{}' reads '{}' even with a cache", node.sources.at(0),
           kEncoded);
    }
  }

  Source& model_;
  const std::vector<DeclaredInput> declared_;
  const ModelFolder folder_;
  const ImportOptions& options_;
  Composer& composer_;
  const bool has_encoder_;
  const std::string tokens_;  // the engine's input
  Dim batch_;
  Dim new_;
  Dim total_;
  Named given_;  // the model's inputs
};

}  // namespace

bool keeps_cache(const Source& model, const ImportOptions& options) {
  const std::vector<DeclaredInput> inputs = model.inputs();
  const std::vector<std::string> outputs = model.outputs();
  const auto is_output = [&](const std::string& name) {
    return std::count(outputs.begin(), outputs.end(), name) > 0;
  };
  const DeclaredInput* ids = input_called(inputs, kIds);
  if (ids == nullptr || !ids->shape || ids->shape->size() != 2 || !is_output(kLogits)) return false;
  bool grows = false;
  // Whoever gives shapes to the mask or the cache passes them in, as with any other model.
  bool is_shaped = options.shapes.contains(kMask) || !options.states.empty();
  for (const DeclaredInput& input : inputs) {
    if (!is_cache(input)) continue;
    if (!is_cross_cache(input) && !is_output(next_of(input.name))) return false;
    grows |= input.shape->size() > 2 && input.shape->end()[-2].extent < 0;
    is_shaped |= options.shapes.contains(input.name) || options.constants.contains(input.name);
    if (is_shaped || !options.choose_shape) continue;
    Dims declared;
    for (const auto& axis : *input.shape) declared.push_back(std::max<int64_t>(axis.extent, -1));
    is_shaped = options.choose_shape(input.name, declared).has_value();
  }
  return grows && (options.context || !is_shaped);
}

void add_decoder(Source& model, const std::string& path, const ImportOptions& options,
                 Composer& composer) {
  const Graph before = composer.graph;
  DecoderComposer chunked(model, path, options, composer);
  if (!chunked.may_lack_mask()) return chunked.run(kChunk);
  if (guarded([&] { chunked.run(kChunk); }) && has_causal_mask(composer.graph)) return;
  composer.graph = before;
  DecoderComposer(model, path, options, composer).run(1);
}

}  // namespace tare::lower

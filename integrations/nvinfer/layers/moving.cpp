// Layers that move or sample elements.
#include <algorithm>
#include <array>
#include <numeric>

#include "nvinfer/layers/layers.h"

namespace nvinfer1::detail::layers {
namespace {

constexpr std::array kInterpolations = {"nearest", "linear", "cubic"};

tare::Dims axes_from(int first, int end) {
  tare::Dims axes(std::max(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Tensor transposed(const Site& site, const Tensor& x, const Permutation& permutation) {
  tare::Dims order = axes_from(0, rank_of(x));
  for (int axis = site.lead; axis < rank_of(x); ++axis)
    order[axis] = permutation.order[axis - site.lead] + site.lead;
  return order == axes_from(0, rank_of(x)) ? x : site.op("Transpose", {x}, {{"perm", order}});
}

// A list that is given either as an input or as Dims.
Tensor list_of(const Site& site, int input, const Dims& fixed) {
  if (!site.input(input)) return site.integers(to_tare(fixed));
  return site.cast(site.reshape(site.input(input), tare::Dims{-1}), tare::DataType::kInt64);
}

// A slice, as integers for each axis but an implicit batch.
struct Cut {
  Tensor start;
  Tensor size;
  Tensor stride;
  Tensor axes;
};

// Pads the input as far as the cut reaches beyond it, and moves the cut to match.
Tensor extended(const Site& site, SampleMode mode, Cut& cut) {
  constexpr std::array kModes = {"", "wrap", "edge", "constant", "reflect"};
  const Tensor& x = site.x();
  const Tensor zero = site.integers({0});
  const Tensor one = site.integers({1});
  const Tensor last = cut.start + (cut.size - one) * cut.stride;
  const Tensor before = zero - site.op("Min", {cut.start, last, zero});
  const Tensor beyond =
      site.op("Max", {cut.start, last}) + one - site.extents(x, site.lead, rank_of(x));
  const Tensor pads = site.op("Concat", {before, site.op("Max", {beyond, zero})}, {{"axis", 0}});
  cut.start = cut.start + before;
  return site.op("Pad", {x, pads, site.input(4), cut.axes}, {{"mode", entry(kModes, mode)}});
}

Tensor sliced(const Site& site, const Tensor& x, const Cut& cut, const tare::Dims& fixed_strides) {
  const auto has = [&](auto test) {
    return std::any_of(fixed_strides.begin(), fixed_strides.end(), test);
  };
  Tensor end = cut.start + cut.size * cut.stride;
  if (has([](int64_t stride) { return stride < 0; })) {  // ONNX counts a negative end from the end
    end = site.op("Where",
                  {site.op("Less", {end, site.integers({0})}), site.integers({INT32_MIN}), end});
  }
  if (!has([](int64_t stride) { return stride == 0; }))
    return site.op("Slice", {x, cut.start, end, cut.axes, cut.stride});
  // A stride of 0 repeats one element.
  const Tensor stays =
      site.cast(site.op("Equal", {cut.stride, site.integers({0})}), tare::DataType::kInt64);
  return site.op(
      "Expand",
      {site.op("Slice", {x, cut.start, end + stays, cut.axes, cut.stride + stays}), cut.size});
}

bool starts_with_ones(const Tensor& x, int count) {
  const tare::Dims dims = x.dims();
  return count <= rank_of(x) && std::all_of(dims.begin(), dims.begin() + count,
                                            [](int64_t extent) { return extent == 1; });
}

}  // namespace

Tensors shape(const Site& site) {
  site.need_explicit_batch();
  const bool is_wide = site.translation.definition.major_version >= 10;
  return {site.cast(site.extents(site.x(), 0, rank_of(site.x())),
                    is_wide ? tare::DataType::kInt64 : tare::DataType::kInt32)};
}

Tensors concatenation(const Site& site) {
  Tensors parts;
  for (const Tensor& input : site.inputs) parts.push_back(site.for_each_image(input));
  return {site.op("Concat", parts,
                  {{"axis", site.axis(site.as<IConcatenationLayer>().getAxis(), site.x())}})};
}

Tensors shuffle(const Site& site) {
  const auto& layer = site.as<IShuffleLayer>();
  Tensor y = transposed(site, site.x(), layer.getFirstTranspose());
  if (site.input(1) || layer.getReshapeDimensions().nbDims >= 0) {
    Tensor extents = list_of(site, 1, layer.getReshapeDimensions());
    if (site.lead > 0) extents = site.op("Concat", {site.extents(y, 0, 1), extents}, {{"axis", 0}});
    y = site.op("Reshape", {y, extents}, {{"allowzero", layer.getZeroIsPlaceholder() ? 0 : 1}});
  }
  return {transposed(site, y, layer.getSecondTranspose())};
}

Tensors slice(const Site& site) {
  const auto& layer = site.as<ISliceLayer>();
  Cut cut{list_of(site, 1, layer.getStart()), list_of(site, 2, layer.getSize()),
          list_of(site, 3, layer.getStride()),
          site.integers(axes_from(site.lead, rank_of(site.x())))};
  for (const Tensor& list : {cut.start, cut.size, cut.stride}) {
    if (list.dims() == cut.axes.dims()) continue;
    fail("its start, size and stride each need a value for every dimension of {}",
         site.shown(site.x()));
  }
  const bool is_strict = layer.getMode() == SampleMode::kSTRICT_BOUNDS;
  const Tensor x = is_strict ? site.x() : extended(site, layer.getMode(), cut);
  const Tensor y = sliced(site, x, cut, site.input(3) ? tare::Dims() : to_tare(layer.getStride()));

  // ONNX's Slice gives less where TensorRT's refuses.
  const tare::Dims got = y.range().max;
  const tare::Dims wanted = site.op("ConstantOfShape", {cut.size}).range().max;
  const Dims start = layer.getStart();
  const bool starts_before =
      is_strict && !site.input(1) &&
      std::any_of(start.d, start.d + start.nbDims, [](int64_t at) { return at < 0; });
  if (starts_before || !std::equal(wanted.begin(), wanted.end(), got.begin() + site.lead)) {
    fail("a slice of size {} from that start reaches outside its input {}", text(wanted),
         site.shown(site.x()));
  }
  return {y};
}

Tensors padding(const Site& site) {
  const auto& layer = site.as<IPaddingLayer>();
  const tare::Dims before = to_tare(layer.getPrePaddingNd());
  const Tensor axes = site.integers(axes_from(-static_cast<int>(before.size()), 0));
  return {site.op(
      "Pad",
      {site.x(), site.integers(joined(before, to_tare(layer.getPostPaddingNd()))), {}, axes})};
}

Tensors resize(const Site& site) {
  constexpr std::array kRules = {"align_corners", "asymmetric", "half_pixel"};
  constexpr std::array kRoundings = {"round_prefer_ceil", "round_prefer_floor", "floor", "ceil"};
  const auto& layer = site.as<IResizeLayer>();
  const Tensor& x = site.x();
  Tensor sizes;
  if (site.input(1) || layer.getOutputDimensions().nbDims >= 0) {
    sizes = list_of(site, 1, layer.getOutputDimensions());
  } else {
    // Positions follow from the sizes, not from the scales as they would in ONNX.
    std::vector<float> scales(rank_of(x) - site.lead);
    if (layer.getScales(static_cast<int32_t>(scales.size()), scales.data()) != std::ssize(scales)) {
      fail("it needs output dimensions, or a scale for every dimension of {}", site.shown(x));
    }
    const Tensor factors = site.translation.network.constant({std::ssize(scales)}, scales);
    const Tensor scaled =
        site.op("Resize", {x, {}, factors}, {{"axes", axes_from(site.lead, rank_of(x))}});
    sizes = site.extents(scaled, site.lead, rank_of(x));
  }
  const bool upper =
      layer.getSelectorForSinglePixel() == ResizeSelector::kUPPER &&
      layer.getCoordinateTransformation() == ResizeCoordinateTransformation::kHALF_PIXEL;
  return {
      site.op("Resize", {x, {}, {}, sizes},
              {{"axes", axes_from(site.lead, rank_of(x))},
               {"mode", entry(kInterpolations, layer.getResizeMode())},
               {"coordinate_transformation_mode",
                upper ? "pytorch_half_pixel" : entry(kRules, layer.getCoordinateTransformation())},
               {"nearest_mode", entry(kRoundings, layer.getNearestRounding())},
               {"cubic_coeff_a", layer.getCubicCoeff()},
               {"exclude_outside", layer.getExcludeOutside() ? 1 : 0}})};
}

Tensors grid_sample(const Site& site) {
  constexpr std::array kBorders = {"strict", "wrap", "border", "zeros", "reflection"};
  const auto& layer = site.as<IGridSampleLayer>();
  return {site.op("GridSample", {site.x(), site.for_each_image(site.inputs[1])},
                  {{"mode", entry(kInterpolations, layer.getInterpolationMode())},
                   {"padding_mode", entry(kBorders, layer.getSampleMode())},
                   {"align_corners", layer.getAlignCorners() ? 1 : 0}})};
}

Tensors gather(const Site& site) {
  const auto& layer = site.as<IGatherLayer>();
  const Tensor& data = site.x();
  const Tensor& indices = site.inputs[1];
  if (layer.getMode() == GatherMode::kND) {
    site.need_explicit_batch();
    return {site.op("GatherND", {data, indices}, {{"batch_dims", layer.getNbElementWiseDims()}})};
  }
  const int axis = site.axis(layer.getGatherAxis(), data);
  if (layer.getMode() == GatherMode::kELEMENT)
    return {site.op("GatherElements", {site.for_each_image(data), site.for_each_image(indices)},
                    {{"axis", axis}})};
  const int shared = site.lead + layer.getNbElementWiseDims();  // axes that the two have in common
  if (shared <= 0) return {site.op("Gather", {data, indices}, {{"axis", axis}})};
  const auto stripped = [&](const Tensor& x) {
    return site.op("Squeeze", {x}, {{"axes", axes_from(0, shared)}});
  };
  if (starts_with_ones(indices, shared))
    return {site.op("Gather", {data, stripped(indices)}, {{"axis", axis}})};
  if (axis != shared) {
    fail(tare::ErrorCode::kUnsupported,
         "with indices for each image it can gather only along the first axis after the batch");
  }
  if (starts_with_ones(data, shared)) return {site.op("Gather", {stripped(data), indices})};
  return {site.op("GatherND", {data, site.op("Unsqueeze", {indices}, {{"axes", -1}})},
                  {{"batch_dims", shared}})};
}

Tensors scatter(const Site& site) {
  site.need_explicit_batch();
  const auto& layer = site.as<IScatterLayer>();
  if (layer.getMode() == ScatterMode::kND) return {site.op("ScatterND", site.inputs)};
  return {site.op("ScatterElements", site.inputs, {{"axis", layer.getAxis()}})};
}

Tensors reverse_sequence(const Site& site) {
  site.need_explicit_batch();
  const auto& layer = site.as<IReverseSequenceLayer>();
  const int batch = site.axis(layer.getBatchAxis(), site.x());
  const int time = site.axis(layer.getSequenceAxis(), site.x());
  // ONNX's takes the first two axes.
  tare::Dims order = axes_from(0, rank_of(site.x()));
  std::erase_if(order, [&](int64_t axis) { return axis == batch || axis == time; });
  order = joined({time, batch}, order);
  const Tensor y = site.op("ReverseSequence", {site.op("Transpose", {site.x()}, {{"perm", order}}),
                                               site.cast(site.inputs[1], tare::DataType::kInt64)});
  tare::Dims back(order.size());
  for (size_t i = 0; i < order.size(); ++i) back[order[i]] = static_cast<int64_t>(i);
  return {site.op("Transpose", {y}, {{"perm", back}})};
}

Tensors fill(const Site& site) {
  site.need_explicit_batch();
  const auto& layer = site.as<IFillLayer>();
  const Tensor extents = list_of(site, 0, layer.getDimensions());
  const tare::DataType type =
      site.input(1)
          ? site.input(1).type()
          : to_tare(layer.outputTypeIsSet(0) ? layer.getOutputType(0) : layer.getToType());
  const auto parameter = [&](int input, double fixed) {
    if (site.input(input)) return site.cast(site.input(input), type);
    return site.cast(is_float(type) ? site.scalar(static_cast<float>(fixed))
                                    : site.integer(static_cast<int64_t>(fixed)),
                     type);
  };
  const Tensor alpha = parameter(1, layer.getAlpha());
  const Tensor beta = parameter(2, layer.getBeta());
  if (layer.getOperation() != FillOperation::kLINSPACE) {
    const bool is_normal = layer.getOperation() == FillOperation::kRANDOM_NORMAL;
    const Tensor unit = site.op(is_normal ? "RandomNormalLike" : "RandomUniformLike",
                                {site.op("ConstantOfShape", {extents})});
    return {site.op("Add", {site.cast(unit, type) * (is_normal ? beta : beta - alpha), alpha})};
  }
  const int64_t rank = extents.dims()[0];
  const Tensor steps = site.reshape(beta, tare::Dims{-1});
  if (steps.dims()[0] != rank)
    fail("kLINSPACE over {} axes needs a step for each, in input 2", rank);
  Tensor y = alpha;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Tensor count = site.op("Gather", {extents, site.integer(axis)});
    const Tensor along =
        site.cast(site.op("Range", {site.integer(0), count, site.integer(1)}), type);
    const Tensor term = site.op("Mul", {along, site.op("Gather", {steps, site.integer(axis)})});
    y = site.op("Add", {axis == 0 ? y : site.op("Unsqueeze", {y}, {{"axes", -1}}), term});
  }
  return {y};
}

Tensors one_hot(const Site& site) {
  const int axis = site.as<IOneHotLayer>().getAxis();
  return {site.op("OneHot", {site.x(), site.inputs[2], site.inputs[1]},
                  {{"axis", axis < 0 ? axis : axis + site.lead}})};
}

}  // namespace nvinfer1::detail::layers

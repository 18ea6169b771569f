"""Each kind of layer, with its settings as attributes."""

from collections.abc import Iterable

from . import _enums as e
from ._tensors import ILayer
from ._values import Dims, Permutation, Setting, WeightsSetting


def _floats(values: Iterable[float]) -> list[float]:
    return [float(value) for value in values]


def _operation(index: int) -> property:
    return property(
        lambda layer: e.MatrixOperation(layer._raw.getOperation(index)),
        lambda layer, value: layer._raw.setOperation(index, value),
    )


class _Window(ILayer):
    stride_nd = Setting("StrideNd", Dims)
    padding_nd = Setting("PaddingNd", Dims)
    pre_padding = Setting("PrePadding", Dims)
    post_padding = Setting("PostPadding", Dims)
    padding_mode = Setting("PaddingMode", e.PaddingMode)
    stride = Setting("StrideNd", Dims)
    padding = Setting("PaddingNd", Dims)


class _Kernel(_Window):
    num_output_maps = Setting("NbOutputMaps", int)
    num_groups = Setting("NbGroups", int)
    kernel_size_nd = Setting("KernelSizeNd", Dims)
    dilation_nd = Setting("DilationNd", Dims)
    kernel = WeightsSetting("KernelWeights")
    bias = WeightsSetting("BiasWeights")
    kernel_size = Setting("KernelSizeNd", Dims)
    dilation = Setting("DilationNd", Dims)


class IConvolutionLayer(_Kernel):
    pass


class IDeconvolutionLayer(_Kernel):
    pass


class IPoolingLayer(_Window):
    type = Setting("PoolingType", e.PoolingType)
    window_size_nd = Setting("WindowSizeNd", Dims)
    window_size = Setting("WindowSizeNd", Dims)
    blend_factor = Setting("BlendFactor", float)
    average_count_excludes_padding = Setting("AverageCountExcludesPadding", bool)


class IFullyConnectedLayer(ILayer):
    num_output_channels = Setting("NbOutputChannels", int)
    kernel = WeightsSetting("KernelWeights")
    bias = WeightsSetting("BiasWeights")


class IMatrixMultiplyLayer(ILayer):
    op0 = _operation(0)
    op1 = _operation(1)


class IActivationLayer(ILayer):
    type = Setting("ActivationType", e.ActivationType)
    alpha = Setting("Alpha", float)
    beta = Setting("Beta", float)


class IScaleLayer(ILayer):
    mode = Setting("Mode", e.ScaleMode)
    shift = WeightsSetting("Shift")
    scale = WeightsSetting("Scale")
    power = WeightsSetting("Power")
    channel_axis = Setting("ChannelAxis", int)


class IElementWiseLayer(ILayer):
    op = Setting("Operation", e.ElementWiseOperation)


class IUnaryLayer(ILayer):
    op = Setting("Operation", e.UnaryOperation)


class ISoftMaxLayer(ILayer):
    axes = Setting("Axes", int)


class IReduceLayer(ILayer):
    op = Setting("Operation", e.ReduceOperation)
    axes = Setting("ReduceAxes", int)
    keep_dims = Setting("KeepDimensions", bool)


class ITopKLayer(ILayer):
    op = Setting("Operation", e.TopKOperation)
    k = Setting("K", int)
    axes = Setting("ReduceAxes", int)


class ILRNLayer(ILayer):
    window_size = Setting("WindowSize", int)
    alpha = Setting("Alpha", float)
    beta = Setting("Beta", float)
    k = Setting("K", float)


class INormalizationLayer(ILayer):
    axes = Setting("Axes", int)
    epsilon = Setting("Epsilon", float)
    num_groups = Setting("NbGroups", int)
    compute_precision = Setting("ComputePrecision", e.DataType)


class IConcatenationLayer(ILayer):
    axis = Setting("Axis", int)


class IShuffleLayer(ILayer):
    first_transpose = Setting("FirstTranspose", Permutation)
    reshape_dims = Setting("ReshapeDimensions", Dims)
    second_transpose = Setting("SecondTranspose", Permutation)
    zero_is_placeholder = Setting("ZeroIsPlaceholder", bool)


class ISliceLayer(ILayer):
    start = Setting("Start", Dims)
    shape = Setting("Size", Dims)
    stride = Setting("Stride", Dims)
    mode = Setting("Mode", e.SampleMode)


class IPaddingLayer(ILayer):
    pre_padding_nd = Setting("PrePaddingNd", Dims)
    post_padding_nd = Setting("PostPaddingNd", Dims)
    pre_padding = Setting("PrePaddingNd", Dims)
    post_padding = Setting("PostPaddingNd", Dims)


class IResizeLayer(ILayer):
    shape = Setting("OutputDimensions", Dims)
    scales = Setting("Scales", _floats)
    resize_mode = Setting("ResizeMode", e.InterpolationMode)
    coordinate_transformation = Setting(
        "CoordinateTransformation", e.ResizeCoordinateTransformation
    )
    nearest_rounding = Setting("NearestRounding", e.ResizeRoundMode)
    selector_for_single_pixel = Setting("SelectorForSinglePixel", e.ResizeSelector)
    cubic_coeff = Setting("CubicCoeff", float)
    exclude_outside = Setting("ExcludeOutside", bool)

    @property
    def align_corners(self) -> bool:
        return self.coordinate_transformation == e.ResizeCoordinateTransformation.ALIGN_CORNERS

    @align_corners.setter
    def align_corners(self, align: bool) -> None:
        rules = e.ResizeCoordinateTransformation
        self.coordinate_transformation = rules.ALIGN_CORNERS if align else rules.ASYMMETRIC


class IGridSampleLayer(ILayer):
    interpolation_mode = Setting("InterpolationMode", e.InterpolationMode)
    align_corners = Setting("AlignCorners", bool)
    sample_mode = Setting("SampleMode", e.SampleMode)


class IGatherLayer(ILayer):
    mode = Setting("Mode", e.GatherMode)
    axis = Setting("GatherAxis", int)
    num_elementwise_dims = Setting("NbElementWiseDims", int)


class IScatterLayer(ILayer):
    mode = Setting("Mode", e.ScatterMode)
    axis = Setting("Axis", int)


class IOneHotLayer(ILayer):
    axis = Setting("Axis", int)


class IConstantLayer(ILayer):
    shape = Setting("Dimensions", Dims)
    weights = WeightsSetting("Weights")


class ICastLayer(ILayer):
    to_type = Setting("ToType", e.DataType)


class IFillLayer(ILayer):
    shape = Setting("Dimensions", Dims)
    operation = Setting("Operation", e.FillOperation)
    alpha = Setting("Alpha", float)
    beta = Setting("Beta", float)
    to_type = Setting("ToType", e.DataType)


class IEinsumLayer(ILayer):
    equation = Setting("Equation", str)


class INMSLayer(ILayer):
    bounding_box_format = Setting("BoundingBoxFormat", e.BoundingBoxFormat)
    topk_box_limit = Setting("TopKBoxLimit", int)


class IReverseSequenceLayer(ILayer):
    batch_axis = Setting("BatchAxis", int)
    sequence_axis = Setting("SequenceAxis", int)


class IQuantizeLayer(ILayer):
    axis = Setting("Axis", int)
    to_type = Setting("ToType", e.DataType)


class IDequantizeLayer(ILayer):
    axis = Setting("Axis", int)
    to_type = Setting("ToType", e.DataType)


class ITripLimitLayer(ILayer):
    kind = Setting("TripLimit", e.TripLimit)


class IIteratorLayer(ILayer):
    axis = Setting("Axis", int)
    reverse = Setting("Reverse", bool)


class ILoopOutputLayer(ILayer):
    kind = Setting("LoopOutput", e.LoopOutput)
    axis = Setting("Axis", int)


class IIdentityLayer(ILayer):
    pass


class IShapeLayer(ILayer):
    pass


class ISelectLayer(ILayer):
    pass


class IParametricReLULayer(ILayer):
    pass


class INonZeroLayer(ILayer):
    pass


class IPluginV2Layer(ILayer):
    pass


class IRecurrenceLayer(ILayer):
    pass


class IConditionLayer(ILayer):
    pass


class IIfConditionalInputLayer(ILayer):
    pass


class IIfConditionalOutputLayer(ILayer):
    pass

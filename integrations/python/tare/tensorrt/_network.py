"""Networks, and the parser that fills one from ONNX."""

import os
from collections.abc import Iterable
from typing import Any, TypeVar, cast

from . import _enums as e
from . import _layers as kinds
from . import _native
from ._callbacks import ILogger, bridged
from ._plugins import IPluginV2
from ._tensors import ILayer, ITensor, tensor_of
from ._values import Handle, Reading, Setting, Shape, Weights, extents, located

__all__ = ["IIfConditional", "ILoop", "INetworkDefinition", "OnnxParser", "ParserError"]

_Layer = TypeVar("_Layer", bound=ILayer)


def _made(kind: type[_Layer], raw: Any, network: Any) -> _Layer:
    """None if the library refused, which programs seldom test for."""
    return cast(_Layer, None) if raw is None else kind(raw, network)


class ILoop(Handle):
    name = Setting("Name", str)

    def add_recurrence(self, initial_value: ITensor) -> kinds.IRecurrenceLayer:
        return kinds.IRecurrenceLayer(self._raw.addRecurrence(initial_value._raw), self._owner)

    def add_trip_limit(self, tensor: ITensor, kind: e.TripLimit) -> kinds.ITripLimitLayer:
        return kinds.ITripLimitLayer(self._raw.addTripLimit(tensor._raw, kind), self._owner)

    def add_iterator(
        self, tensor: ITensor, axis: int = 0, reverse: bool = False
    ) -> kinds.IIteratorLayer:
        return kinds.IIteratorLayer(self._raw.addIterator(tensor._raw, axis, reverse), self._owner)

    def add_loop_output(
        self, tensor: ITensor, kind: e.LoopOutput, axis: int = 0
    ) -> kinds.ILoopOutputLayer:
        return kinds.ILoopOutputLayer(self._raw.addLoopOutput(tensor._raw, kind, axis), self._owner)


class IIfConditional(Handle):
    name = Setting("Name", str)

    def set_condition(self, condition: ITensor) -> kinds.IConditionLayer:
        return kinds.IConditionLayer(self._raw.setCondition(condition._raw), self._owner)

    def add_input(self, input: ITensor) -> kinds.IIfConditionalInputLayer:
        return kinds.IIfConditionalInputLayer(self._raw.addInput(input._raw), self._owner)

    def add_output(
        self, true_subgraph_output: ITensor, false_subgraph_output: ITensor
    ) -> kinds.IIfConditionalOutputLayer:
        raw = self._raw.addOutput(true_subgraph_output._raw, false_subgraph_output._raw)
        return kinds.IIfConditionalOutputLayer(raw, self._owner)


class INetworkDefinition(Handle):
    """Weights may be arrays or `Weights`. They are not copied, but kept alive."""

    name = Setting("Name", str)
    flags = Reading("getFlags", int)
    num_inputs = Reading("getNbInputs", int)
    num_outputs = Reading("getNbOutputs", int)
    num_layers = Reading("getNbLayers", int)
    has_implicit_batch_dimension = Reading("hasImplicitBatchDimension", bool)

    def __init__(self, raw: Any, builder: Any) -> None:
        super().__init__(raw, builder)
        self._weights: list[Weights] = []

    def _hold(self, given: Any) -> tuple[int, int, int]:
        weights = (
            given if isinstance(given, Weights) else Weights() if given is None else Weights(given)
        )
        self._weights.append(weights)
        return weights.dtype, weights._address, weights.size

    @property
    def builder(self) -> Any:
        return self._owner

    def get_flag(self, flag: e.NetworkDefinitionCreationFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def add_input(self, name: str, dtype: e.DataType, shape: Shape) -> ITensor:
        return ITensor(self._raw.addInput(name, dtype, extents(shape)), self)

    def mark_output(self, tensor: ITensor) -> None:
        self._raw.markOutput(tensor._raw)

    def unmark_output(self, tensor: ITensor) -> None:
        self._raw.unmarkOutput(tensor._raw)

    def get_input(self, index: int) -> ITensor:
        return cast(ITensor, tensor_of(self._raw.getInput(index), self))

    def get_output(self, index: int) -> ITensor:
        return cast(ITensor, tensor_of(self._raw.getOutput(index), self))

    def get_layer(self, index: int) -> ILayer:
        """Assign its own class to `__class__` to reach its settings, as with TensorRT."""
        return _made(ILayer, self._raw.getLayer(index), self)

    def __len__(self) -> int:
        return self.num_layers

    def __getitem__(self, index: int) -> ILayer:
        return self.get_layer(range(len(self))[index])

    def add_loop(self) -> ILoop:
        return ILoop(self._raw.addLoop(), self)

    def add_if_conditional(self) -> IIfConditional:
        return IIfConditional(self._raw.addIfConditional(), self)

    def add_convolution_nd(
        self,
        input: ITensor,
        num_output_maps: int,
        kernel_shape: Shape,
        kernel: Any,
        bias: Any = None,
    ) -> kinds.IConvolutionLayer:
        return _made(
            kinds.IConvolutionLayer,
            self._raw.addConvolutionNd(
                input._raw,
                num_output_maps,
                extents(kernel_shape),
                self._hold(kernel),
                self._hold(bias),
            ),
            self,
        )

    def add_deconvolution_nd(
        self,
        input: ITensor,
        num_output_maps: int,
        kernel_shape: Shape,
        kernel: Any,
        bias: Any = None,
    ) -> kinds.IDeconvolutionLayer:
        return _made(
            kinds.IDeconvolutionLayer,
            self._raw.addDeconvolutionNd(
                input._raw,
                num_output_maps,
                extents(kernel_shape),
                self._hold(kernel),
                self._hold(bias),
            ),
            self,
        )

    def add_pooling_nd(
        self, input: ITensor, type: e.PoolingType, window_size: Shape
    ) -> kinds.IPoolingLayer:
        return _made(
            kinds.IPoolingLayer,
            self._raw.addPoolingNd(input._raw, type, extents(window_size)),
            self,
        )

    def add_fully_connected(
        self, input: ITensor, num_outputs: int, kernel: Any, bias: Any = None
    ) -> kinds.IFullyConnectedLayer:
        return _made(
            kinds.IFullyConnectedLayer,
            self._raw.addFullyConnected(
                input._raw, num_outputs, self._hold(kernel), self._hold(bias)
            ),
            self,
        )

    def add_matrix_multiply(
        self, input0: ITensor, op0: e.MatrixOperation, input1: ITensor, op1: e.MatrixOperation
    ) -> kinds.IMatrixMultiplyLayer:
        return _made(
            kinds.IMatrixMultiplyLayer,
            self._raw.addMatrixMultiply(input0._raw, op0, input1._raw, op1),
            self,
        )

    def add_einsum(self, inputs: Iterable[ITensor], equation: str) -> kinds.IEinsumLayer:
        return _made(
            kinds.IEinsumLayer, self._raw.addEinsum([x._raw for x in inputs], equation), self
        )

    def add_activation(self, input: ITensor, type: e.ActivationType) -> kinds.IActivationLayer:
        return _made(kinds.IActivationLayer, self._raw.addActivation(input._raw, type), self)

    def add_parametric_relu(self, input: ITensor, slopes: ITensor) -> kinds.IParametricReLULayer:
        return _made(
            kinds.IParametricReLULayer, self._raw.addParametricReLU(input._raw, slopes._raw), self
        )

    def add_scale_nd(
        self,
        input: ITensor,
        mode: e.ScaleMode,
        shift: Any = None,
        scale: Any = None,
        power: Any = None,
        channel_axis: int = -1,
    ) -> kinds.IScaleLayer:
        return _made(
            kinds.IScaleLayer,
            self._raw.addScaleNd(
                input._raw,
                mode,
                self._hold(shift),
                self._hold(scale),
                self._hold(power),
                channel_axis,
            ),
            self,
        )

    def add_elementwise(
        self, input1: ITensor, input2: ITensor, op: e.ElementWiseOperation
    ) -> kinds.IElementWiseLayer:
        return _made(
            kinds.IElementWiseLayer, self._raw.addElementWise(input1._raw, input2._raw, op), self
        )

    def add_unary(self, input: ITensor, op: e.UnaryOperation) -> kinds.IUnaryLayer:
        return _made(kinds.IUnaryLayer, self._raw.addUnary(input._raw, op), self)

    def add_select(
        self, condition: ITensor, then_input: ITensor, else_input: ITensor
    ) -> kinds.ISelectLayer:
        return _made(
            kinds.ISelectLayer,
            self._raw.addSelect(condition._raw, then_input._raw, else_input._raw),
            self,
        )

    def add_identity(self, input: ITensor) -> kinds.IIdentityLayer:
        return _made(kinds.IIdentityLayer, self._raw.addIdentity(input._raw), self)

    def add_cast(self, input: ITensor, to_type: e.DataType) -> kinds.ICastLayer:
        return _made(kinds.ICastLayer, self._raw.addCast(input._raw, to_type), self)

    def add_quantize(
        self, input: ITensor, scale: ITensor, output_type: e.DataType = e.DataType.INT8
    ) -> kinds.IQuantizeLayer:
        return _made(
            kinds.IQuantizeLayer, self._raw.addQuantize(input._raw, scale._raw, output_type), self
        )

    def add_dequantize(
        self, input: ITensor, scale: ITensor, output_type: e.DataType = e.DataType.FLOAT
    ) -> kinds.IDequantizeLayer:
        return _made(
            kinds.IDequantizeLayer,
            self._raw.addDequantize(input._raw, scale._raw, output_type),
            self,
        )

    def add_softmax(self, input: ITensor) -> kinds.ISoftMaxLayer:
        return _made(kinds.ISoftMaxLayer, self._raw.addSoftMax(input._raw), self)

    def add_reduce(
        self, input: ITensor, op: e.ReduceOperation, axes: int, keep_dims: bool
    ) -> kinds.IReduceLayer:
        return _made(
            kinds.IReduceLayer, self._raw.addReduce(input._raw, op, axes, bool(keep_dims)), self
        )

    def add_topk(self, input: ITensor, op: e.TopKOperation, k: int, axes: int) -> kinds.ITopKLayer:
        return _made(kinds.ITopKLayer, self._raw.addTopK(input._raw, op, k, axes), self)

    def add_lrn(
        self, input: ITensor, window: int, alpha: float, beta: float, k: float
    ) -> kinds.ILRNLayer:
        return _made(kinds.ILRNLayer, self._raw.addLRN(input._raw, window, alpha, beta, k), self)

    def add_normalization(
        self, input: ITensor, scale: ITensor, bias: ITensor, axesMask: int
    ) -> kinds.INormalizationLayer:
        return _made(
            kinds.INormalizationLayer,
            self._raw.addNormalization(input._raw, scale._raw, bias._raw, axesMask),
            self,
        )

    def add_constant(self, shape: Shape, weights: Any) -> kinds.IConstantLayer:
        return _made(
            kinds.IConstantLayer, self._raw.addConstant(extents(shape), self._hold(weights)), self
        )

    def add_fill(
        self, shape: Shape, op: e.FillOperation, output_type: e.DataType = e.DataType.FLOAT
    ) -> kinds.IFillLayer:
        return _made(kinds.IFillLayer, self._raw.addFill(extents(shape), op, output_type), self)

    def add_shape(self, input: ITensor) -> kinds.IShapeLayer:
        return _made(kinds.IShapeLayer, self._raw.addShape(input._raw), self)

    def add_concatenation(self, inputs: Iterable[ITensor]) -> kinds.IConcatenationLayer:
        return _made(
            kinds.IConcatenationLayer, self._raw.addConcatenation([x._raw for x in inputs]), self
        )

    def add_shuffle(self, input: ITensor) -> kinds.IShuffleLayer:
        return _made(kinds.IShuffleLayer, self._raw.addShuffle(input._raw), self)

    def add_slice(
        self, input: ITensor, start: Shape, shape: Shape, stride: Shape
    ) -> kinds.ISliceLayer:
        return _made(
            kinds.ISliceLayer,
            self._raw.addSlice(input._raw, extents(start), extents(shape), extents(stride)),
            self,
        )

    def add_padding_nd(
        self, input: ITensor, pre_padding: Shape, post_padding: Shape
    ) -> kinds.IPaddingLayer:
        return _made(
            kinds.IPaddingLayer,
            self._raw.addPaddingNd(input._raw, extents(pre_padding), extents(post_padding)),
            self,
        )

    def add_resize(self, input: ITensor) -> kinds.IResizeLayer:
        return _made(kinds.IResizeLayer, self._raw.addResize(input._raw), self)

    def add_grid_sample(self, input: ITensor, grid: ITensor) -> kinds.IGridSampleLayer:
        return _made(kinds.IGridSampleLayer, self._raw.addGridSample(input._raw, grid._raw), self)

    def add_gather(self, input: ITensor, indices: ITensor, axis: int) -> kinds.IGatherLayer:
        return _made(kinds.IGatherLayer, self._raw.addGather(input._raw, indices._raw, axis), self)

    def add_gather_v2(
        self, input: ITensor, indices: ITensor, mode: e.GatherMode
    ) -> kinds.IGatherLayer:
        return _made(
            kinds.IGatherLayer, self._raw.addGatherV2(input._raw, indices._raw, mode), self
        )

    def add_scatter(
        self, data: ITensor, indices: ITensor, updates: ITensor, mode: e.ScatterMode
    ) -> kinds.IScatterLayer:
        return _made(
            kinds.IScatterLayer,
            self._raw.addScatter(data._raw, indices._raw, updates._raw, mode),
            self,
        )

    def add_one_hot(
        self, indices: ITensor, values: ITensor, depth: ITensor, axis: int
    ) -> kinds.IOneHotLayer:
        return _made(
            kinds.IOneHotLayer,
            self._raw.addOneHot(indices._raw, values._raw, depth._raw, axis),
            self,
        )

    def add_reverse_sequence(
        self, input: ITensor, sequence_lens: ITensor
    ) -> kinds.IReverseSequenceLayer:
        return _made(
            kinds.IReverseSequenceLayer,
            self._raw.addReverseSequence(input._raw, sequence_lens._raw),
            self,
        )

    def add_non_zero(self, input: ITensor) -> kinds.INonZeroLayer:
        return _made(kinds.INonZeroLayer, self._raw.addNonZero(input._raw), self)

    def add_nms(
        self, boxes: ITensor, scores: ITensor, max_output_boxes_per_class: ITensor
    ) -> kinds.INMSLayer:
        return _made(
            kinds.INMSLayer,
            self._raw.addNMS(boxes._raw, scores._raw, max_output_boxes_per_class._raw),
            self,
        )

    def add_plugin_v2(self, inputs: Iterable[ITensor], plugin: IPluginV2) -> kinds.IPluginV2Layer:
        return _made(
            kinds.IPluginV2Layer, self._raw.addPluginV2([x._raw for x in inputs], plugin._raw), self
        )

    add_convolution = add_convolution_nd
    add_deconvolution = add_deconvolution_nd
    add_pooling = add_pooling_nd
    add_padding = add_padding_nd
    add_scale = add_scale_nd


class ParserError:
    def __init__(self, code: int, description: bytes, node: int) -> None:
        self._code, self._node = e.ErrorCode(code), node
        self._description = description.decode(errors="replace")

    def code(self) -> e.ErrorCode:
        return self._code

    def desc(self) -> str:
        return self._description

    def node(self) -> int:
        return self._node

    def __repr__(self) -> str:
        return f"{self._code.name}: {self._description}"


class OnnxParser(Handle):
    num_errors = Reading("getNbErrors", int)
    flags = Setting("Flags", int)

    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._logger = bridged(logger, ILogger)
        super().__init__(_native.createParser(network._raw, self._logger), network)

    def parse(self, model: Any, path: str | os.PathLike[str] | None = None) -> bool:
        """`path` is the model's own, and is needed if its weights are in other files."""
        return bool(self._raw.parse(*located(model), os.fspath(path or "")))

    def parse_from_file(self, model: str | os.PathLike[str]) -> bool:
        return bool(self._raw.parseFromFile(os.fspath(model), 0))

    def get_error(self, index: int) -> ParserError:
        return ParserError(*self._raw.getError(index))

    def clear_errors(self) -> None:
        self._raw.clearErrors()

    def set_flag(self, flag: e.OnnxParserFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: e.OnnxParserFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: e.OnnxParserFlag) -> bool:
        return bool(self.flags >> flag & 1)

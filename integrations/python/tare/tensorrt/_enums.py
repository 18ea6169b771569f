"""TensorRT's enumerations, numbered as in the version that is reported."""

import os
from enum import IntEnum, auto

_chosen = os.environ.get("TARE_TENSORRT_VERSION", "").strip() or "10"
_versions = {"8": 8, "8.6": 8, "8.6.1": 8, "10": 10, "10.0": 10, "10.0.1": 10}
if _chosen not in _versions:
    raise ImportError(f"TARE_TENSORRT_VERSION is {_chosen!r}, and must be 8 or 10")
_MAJOR = _versions[_chosen]


def _in_8_or_10(eight: int, ten: int) -> int:
    return eight if _MAJOR == 8 else ten


class _Enum(IntEnum):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return last_values[-1] + 1 if last_values else 0

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)

    def __bool__(self) -> bool:
        return True


class DataType(_Enum):
    FLOAT = auto()
    HALF = auto()
    INT8 = auto()
    INT32 = auto()
    BOOL = auto()
    UINT8 = auto()
    FP8 = auto()
    BF16 = auto()
    INT64 = auto()
    INT4 = auto()

    @property
    def itemsize(self) -> float:
        return (4, 2, 1, 4, 1, 1, 1, 2, 8, 0.5)[self]


class TensorIOMode(_Enum):
    NONE = auto()
    INPUT = auto()
    OUTPUT = auto()


class TensorLocation(_Enum):
    DEVICE = auto()
    HOST = auto()


class TensorFormat(_Enum):
    LINEAR = auto()
    CHW2 = auto()
    HWC8 = auto()
    CHW4 = auto()
    CHW16 = auto()
    CHW32 = auto()
    DHWC8 = auto()
    CDHW32 = auto()
    HWC = auto()
    DLA_LINEAR = auto()
    DLA_HWC4 = auto()
    HWC16 = auto()
    DHWC = auto()


class LayerType(_Enum):
    CONVOLUTION = auto()
    FULLY_CONNECTED = _in_8_or_10(1, 100)
    CAST = _in_8_or_10(47, 1)
    ACTIVATION = 2
    POOLING = auto()
    LRN = auto()
    SCALE = auto()
    SOFTMAX = auto()
    DECONVOLUTION = auto()
    CONCATENATION = auto()
    ELEMENTWISE = auto()
    PLUGIN = auto()
    UNARY = auto()
    PADDING = auto()
    SHUFFLE = auto()
    REDUCE = auto()
    TOPK = auto()
    GATHER = auto()
    MATRIX_MULTIPLY = auto()
    RAGGED_SOFTMAX = auto()
    CONSTANT = auto()
    RNN_V2 = _in_8_or_10(20, 101)
    IDENTITY = _in_8_or_10(21, 20)
    PLUGIN_V2 = auto()
    SLICE = auto()
    SHAPE = auto()
    PARAMETRIC_RELU = auto()
    RESIZE = auto()
    TRIP_LIMIT = auto()
    RECURRENCE = auto()
    ITERATOR = auto()
    LOOP_OUTPUT = auto()
    SELECT = auto()
    FILL = auto()
    QUANTIZE = auto()
    DEQUANTIZE = auto()
    CONDITION = auto()
    CONDITIONAL_INPUT = auto()
    CONDITIONAL_OUTPUT = auto()
    SCATTER = auto()
    EINSUM = auto()
    ASSERTION = auto()
    ONE_HOT = auto()
    NON_ZERO = auto()
    GRID_SAMPLE = auto()
    NMS = auto()
    REVERSE_SEQUENCE = auto()
    NORMALIZATION = auto()


class ActivationType(_Enum):
    RELU = auto()
    SIGMOID = auto()
    TANH = auto()
    LEAKY_RELU = auto()
    ELU = auto()
    SELU = auto()
    SOFTSIGN = auto()
    SOFTPLUS = auto()
    CLIP = auto()
    HARD_SIGMOID = auto()
    SCALED_TANH = auto()
    THRESHOLDED_RELU = auto()
    GELU_ERF = auto()
    GELU_TANH = auto()


class ElementWiseOperation(_Enum):
    SUM = auto()
    PROD = auto()
    MAX = auto()
    MIN = auto()
    SUB = auto()
    DIV = auto()
    POW = auto()
    FLOOR_DIV = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    EQUAL = auto()
    GREATER = auto()
    LESS = auto()


class UnaryOperation(_Enum):
    EXP = auto()
    LOG = auto()
    SQRT = auto()
    RECIP = auto()
    ABS = auto()
    NEG = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    SINH = auto()
    COSH = auto()
    ASIN = auto()
    ACOS = auto()
    ATAN = auto()
    ASINH = auto()
    ACOSH = auto()
    ATANH = auto()
    CEIL = auto()
    FLOOR = auto()
    ERF = auto()
    NOT = auto()
    SIGN = auto()
    ROUND = auto()
    ISINF = auto()
    ISNAN = auto()


class PoolingType(_Enum):
    MAX = auto()
    AVERAGE = auto()
    MAX_AVERAGE_BLEND = auto()


class ScaleMode(_Enum):
    UNIFORM = auto()
    CHANNEL = auto()
    ELEMENTWISE = auto()


class ReduceOperation(_Enum):
    SUM = auto()
    PROD = auto()
    MAX = auto()
    MIN = auto()
    AVG = auto()


class TopKOperation(_Enum):
    MAX = auto()
    MIN = auto()


class MatrixOperation(_Enum):
    NONE = auto()
    TRANSPOSE = auto()
    VECTOR = auto()


class PaddingMode(_Enum):
    EXPLICIT_ROUND_DOWN = auto()
    EXPLICIT_ROUND_UP = auto()
    SAME_UPPER = auto()
    SAME_LOWER = auto()
    CAFFE_ROUND_DOWN = auto()
    CAFFE_ROUND_UP = auto()


class InterpolationMode(_Enum):
    NEAREST = auto()
    LINEAR = auto()
    CUBIC = auto()


class ResizeCoordinateTransformation(_Enum):
    ALIGN_CORNERS = auto()
    ASYMMETRIC = auto()
    HALF_PIXEL = auto()


class ResizeRoundMode(_Enum):
    HALF_UP = auto()
    HALF_DOWN = auto()
    FLOOR = auto()
    CEIL = auto()


class ResizeSelector(_Enum):
    FORMULA = auto()
    UPPER = auto()


class SampleMode(_Enum):
    STRICT_BOUNDS = auto()
    WRAP = auto()
    CLAMP = auto()
    FILL = auto()
    REFLECT = auto()
    DEFAULT = 0


class GatherMode(_Enum):
    DEFAULT = auto()
    ELEMENT = auto()
    ND = auto()


class ScatterMode(_Enum):
    ELEMENT = auto()
    ND = auto()


class FillOperation(_Enum):
    LINSPACE = auto()
    RANDOM_UNIFORM = auto()
    RANDOM_NORMAL = auto()


class BoundingBoxFormat(_Enum):
    CORNER_PAIRS = auto()
    CENTER_SIZES = auto()


class LoopOutput(_Enum):
    LAST_VALUE = auto()
    CONCATENATE = auto()
    REVERSE = auto()


class TripLimit(_Enum):
    COUNT = auto()
    WHILE = auto()


class NetworkDefinitionCreationFlag(_Enum):
    EXPLICIT_BATCH = auto()
    EXPLICIT_PRECISION = _in_8_or_10(1, 30)
    STRONGLY_TYPED = _in_8_or_10(2, 1)


class BuilderFlag(_Enum):
    FP16 = auto()
    INT8 = auto()
    DEBUG = auto()
    GPU_FALLBACK = auto()
    STRICT_TYPES = _in_8_or_10(4, 30)
    REFIT = _in_8_or_10(5, 4)
    DISABLE_TIMING_CACHE = auto()
    TF32 = auto()
    SPARSE_WEIGHTS = auto()
    SAFETY_SCOPE = auto()
    OBEY_PRECISION_CONSTRAINTS = auto()
    PREFER_PRECISION_CONSTRAINTS = auto()
    DIRECT_IO = auto()
    REJECT_EMPTY_ALGORITHMS = auto()
    ENABLE_TACTIC_HEURISTIC = _in_8_or_10(14, 31)
    VERSION_COMPATIBLE = _in_8_or_10(15, 13)
    EXCLUDE_LEAN_RUNTIME = auto()
    FP8 = auto()
    ERROR_ON_TIMING_CACHE_MISS = auto()
    BF16 = auto()
    DISABLE_COMPILATION_CACHE = auto()
    STRIP_PLAN = auto()
    REFIT_IDENTICAL = auto()
    WEIGHT_STREAMING = auto()


class PreviewFeature(_Enum):
    FASTER_DYNAMIC_SHAPES_0805 = _in_8_or_10(0, 30)
    DISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805 = auto()
    PROFILE_SHARING_0806 = _in_8_or_10(2, 0)


class MemoryPoolType(_Enum):
    WORKSPACE = auto()
    DLA_MANAGED_SRAM = auto()
    DLA_LOCAL_DRAM = auto()
    DLA_GLOBAL_DRAM = auto()
    TACTIC_DRAM = auto()
    TACTIC_SHARED_MEMORY = auto()


class DeviceType(_Enum):
    GPU = auto()
    DLA = auto()


class TacticSource(_Enum):
    CUBLAS = auto()
    CUBLAS_LT = auto()
    CUDNN = auto()
    EDGE_MASK_CONVOLUTIONS = auto()
    JIT_CONVOLUTIONS = auto()


class EngineCapability(_Enum):
    STANDARD = auto()
    SAFETY = auto()
    DLA_STANDALONE = auto()
    DEFAULT = 0


class HardwareCompatibilityLevel(_Enum):
    NONE = auto()
    AMPERE_PLUS = auto()


class ProfilingVerbosity(_Enum):
    LAYER_NAMES_ONLY = auto()
    NONE = auto()
    DETAILED = auto()
    DEFAULT = 0
    VERBOSE = 2


class CalibrationAlgoType(_Enum):
    LEGACY_CALIBRATION = auto()
    ENTROPY_CALIBRATION = auto()
    ENTROPY_CALIBRATION_2 = auto()
    MINMAX_CALIBRATION = auto()


class LayerInformationFormat(_Enum):
    ONELINE = auto()
    JSON = auto()


class ExecutionContextAllocationStrategy(_Enum):
    STATIC = auto()
    ON_PROFILE_CHANGE = auto()
    USER_MANAGED = auto()


class PluginFieldType(_Enum):
    FLOAT16 = auto()
    FLOAT32 = auto()
    FLOAT64 = auto()
    INT8 = auto()
    INT16 = auto()
    INT32 = auto()
    CHAR = auto()
    DIMS = auto()
    UNKNOWN = auto()
    BF16 = auto()
    INT64 = auto()
    FP8 = auto()


class OnnxParserFlag(_Enum):
    NATIVE_INSTANCENORM = auto()


class ErrorCode(_Enum):
    SUCCESS = auto()
    INTERNAL_ERROR = auto()
    MEM_ALLOC_FAILED = auto()
    MODEL_DESERIALIZE_FAILED = auto()
    INVALID_VALUE = auto()
    INVALID_GRAPH = auto()
    INVALID_NODE = auto()
    UNSUPPORTED_GRAPH = auto()
    UNSUPPORTED_NODE = auto()


ResizeMode = InterpolationMode
SliceMode = SampleMode

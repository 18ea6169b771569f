"""An inference engine that states its memory and keeps to a budget.

>>> engine = tare.build("unet.onnx", budget="96MiB")
>>> mask = engine.run({"image": pixels})["mask"]
"""

from tare import _core, vision
from tare._building import BuildOptions, build, plan
from tare._engine import Context, Engine, load
from tare._errors import ArgumentError, BuildWarning, DoesNotFitError, Error
from tare._generation import Generator, generate
from tare._ledger import Ledger, Line
from tare._plans import Plan, Plans
from tare._ports import Port

__version__: str = _core.version()
__all__ = [
    "ArgumentError",
    "BuildOptions",
    "BuildWarning",
    "Context",
    "DoesNotFitError",
    "Engine",
    "Error",
    "Generator",
    "Ledger",
    "Line",
    "Plan",
    "Plans",
    "Port",
    "build",
    "generate",
    "load",
    "plan",
    "vision",
]

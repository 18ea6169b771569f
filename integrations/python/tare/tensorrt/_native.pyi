# NvInfer.h under its C++ names. The modules beside this one give it types.
from typing import Any

def __getattr__(name: str) -> Any: ...

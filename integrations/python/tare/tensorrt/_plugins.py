"""The registry, which this module shares with libraries that a program loads."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from . import _native
from ._enums import PluginFieldType
from ._values import Handle, located

__all__ = [
    "IPluginCreator",
    "IPluginRegistry",
    "IPluginV2",
    "PluginField",
    "PluginFieldCollection",
    "get_plugin_registry",
    "init_libnvinfer_plugins",
]

_WIDTHS = (2, 4, 8, 1, 2, 4, 1, 1, 1, 2, 8, 1)  # by PluginFieldType


class PluginField:
    def __init__(
        self, name: str = "", data: Any = None, type: PluginFieldType = PluginFieldType.UNKNOWN
    ) -> None:
        self.name, self.data, self.type = name, data, type

    @property
    def size(self) -> int:
        return 0 if self.data is None else memoryview(self.data).nbytes // _WIDTHS[self.type]

    def _plain(self) -> tuple[str, int, int, int]:
        if (
            isinstance(self.data, np.ndarray)
            and self.type <= PluginFieldType.INT32
            and self.data.dtype.name != self.type.name.lower()
        ):
            raise TypeError(
                f"field {self.name!r} is {self.type}, but its data is {self.data.dtype}"
            )
        return self.name, 0 if self.data is None else located(self.data)[0], self.type, self.size


class PluginFieldCollection(list[PluginField]):
    pass


class IPluginV2(Handle):
    plugin_type = property(lambda self: self._raw.facts()[0])
    plugin_version = property(lambda self: self._raw.facts()[1])
    plugin_namespace = property(lambda self: self._raw.facts()[2])
    num_outputs = property(lambda self: self._raw.facts()[3])


class IPluginCreator(Handle):
    name = property(lambda self: self._raw.facts()[0])
    plugin_version = property(lambda self: self._raw.facts()[1])
    plugin_namespace = property(lambda self: self._raw.facts()[2])

    @property
    def field_names(self) -> PluginFieldCollection:
        listed = self._raw.getFieldNames()
        return PluginFieldCollection(
            PluginField(name, None, PluginFieldType(kind)) for name, kind in listed
        )

    def create_plugin(self, name: str, field_collection: Iterable[PluginField]) -> IPluginV2 | None:
        fields = list(field_collection)
        raw = self._raw.createPlugin(name, [field._plain() for field in fields])
        return None if raw is None else IPluginV2(raw, fields)

    def deserialize_plugin(self, name: str, serialized_plugin: Any) -> IPluginV2 | None:
        raw = self._raw.deserializePlugin(name, *located(serialized_plugin))
        return None if raw is None else IPluginV2(raw, None)


class IPluginRegistry:
    @property
    def plugin_creator_list(self) -> list[IPluginCreator]:
        return [IPluginCreator(raw, self) for raw in _native.creators()]

    def get_plugin_creator(
        self, type: str, version: str, plugin_namespace: str = ""
    ) -> IPluginCreator | None:
        wanted = (type, version, plugin_namespace)
        return next((c for c in self.plugin_creator_list if c._raw.facts() == wanted), None)

    all_creators = plugin_creator_list
    get_creator = get_plugin_creator


def get_plugin_registry() -> IPluginRegistry:
    return IPluginRegistry()


def init_libnvinfer_plugins(logger: object, namespace: str) -> bool:
    return bool(_native.initLibNvInferPlugins(namespace))

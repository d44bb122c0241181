import os
from collections.abc import Mapping
from typing import Protocol

from . import _native
from ._result import Result

Setting = str | int | bool
Parameter = str | bytes | int | float | bool | os.PathLike[str] | None


class ArrowStream(Protocol):
    """A pyarrow table or reader, a pandas or Polars data frame, or a `Result`."""

    def __arrow_c_stream__(self) -> object: ...


def as_text(settings: Mapping[str, Setting]) -> dict[str, str]:
    return {name: str(value) for name, value in settings.items()}


class Connection:
    """A SQL session with its own tables and settings. Threads may share it."""

    def __init__(self, **settings: Setting) -> None:
        self._native = _native.Connection(as_text(settings))

    def register(self, name: str, data: ArrowStream) -> None:
        """Make `data` the table `name`, in place of any other. Arrow's buffers are not copied."""
        if not hasattr(data, "__arrow_c_stream__"):
            raise TypeError(
                f"cannot register a {type(data).__name__}: it has no __arrow_c_stream__, as a "
                "pyarrow table and a pandas or Polars data frame have"
            )
        self._native.register(name, data.__arrow_c_stream__())

    def unregister(self, name: str) -> None:
        """Drop the table `name`, if there is one."""
        self._native.unregister(name)

    def sql(self, text: str, /, **parameters: Parameter) -> Result:
        """Run the statements in `text`, and return the last one's result.

        If that is a query, it runs each time the result is read. `$name` stands for the parameter
        of that name, also as a path.
        """
        values = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in parameters.items()
        }
        return Result(self._native.sql(text, values))


def connect(**settings: Setting) -> Connection:
    """Open a session. Settings such as `device="gpu"` override the `BYTEFUSION_` variables."""
    return Connection(**settings)

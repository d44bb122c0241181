"""SQL functions over binary columns, on a GPU if there is one.

>>> import bytefusion
>>> bytefusion.connect().sql("SELECT entropy('abcd') AS bits").to_arrow().to_pylist()
[{'bits': 2.0}]
"""

from ._connection import Connection, connect
from ._datafusion import register
from ._native import Error, __version__
from ._result import Result

__all__ = ["Connection", "Error", "Result", "__version__", "connect", "register"]

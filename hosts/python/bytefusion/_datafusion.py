from __future__ import annotations

from typing import TYPE_CHECKING

from . import _native
from ._connection import Setting, as_text

if TYPE_CHECKING:
    import datafusion


class _Exported:
    """A function as the `datafusion` package asks for it."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __datafusion_scalar_udf__(self) -> object:
        return self._capsule

    __datafusion_aggregate_udf__ = __datafusion_scalar_udf__


def register(ctx: datafusion.SessionContext, **settings: Setting) -> None:
    """Add the scalar and aggregate functions to a context of the `datafusion` package.

    They keep `settings`, such as `device="gpu"`. Only `connect()` also has the readers, fusion and
    similarity joins.
    """
    import datafusion

    if not isinstance(ctx, datafusion.SessionContext):
        raise TypeError(f"expected a datafusion.SessionContext, not a {type(ctx).__name__}")
    # The interface changes between major versions, and a mismatch would crash the process.
    needed = _native.DATAFUSION_VERSION.split(".")[0]
    if datafusion.__version__.split(".")[0] != needed:
        raise _native.Error(f"register needs datafusion {needed}, not {datafusion.__version__}")
    scalars, aggregates = _native.functions(as_text(settings))
    for capsule in scalars:
        ctx.register_udf(datafusion.ScalarUDF.from_pycapsule(_Exported(capsule)))
    for capsule in aggregates:
        ctx.register_udaf(datafusion.AggregateUDF.from_pycapsule(_Exported(capsule)))

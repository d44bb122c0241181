from __future__ import annotations

from html import escape
from itertools import zip_longest
from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

_ROWS = 20
_WIDTH = 60
_MORE = f"The first {_ROWS} rows."


class Result:
    """The rows of a statement. Whatever takes an Arrow stream can read them a batch at a time."""

    def __init__(self, query: _native.Query) -> None:
        self._query = query
        self._preview: tuple[list[tuple[str, str]], list[list[str | None]]] | None = None

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._query.stream()

    def collect(self) -> Result:
        """Run the query now, and return a result that holds its rows."""
        return Result(self._query.collected())

    def to_arrow(self) -> pyarrow.Table:
        """All rows, as a pyarrow table."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self.collect()).read_all()

    def to_pandas(self) -> pandas.DataFrame:
        """All rows, as a data frame whose columns stay in Arrow's memory."""
        import pandas
        import pyarrow

        # pandas can hold views, but cannot sort, filter or always print them.
        def plain(field: pyarrow.Field) -> pyarrow.Field:
            if pyarrow.types.is_string_view(field.type):
                return field.with_type(pyarrow.large_string())
            if pyarrow.types.is_binary_view(field.type):
                return field.with_type(pyarrow.large_binary())
            if pyarrow.types.is_list(field.type):
                return field.with_type(pyarrow.list_(plain(field.type.value_field)))
            if pyarrow.types.is_struct(field.type):
                return field.with_type(pyarrow.struct(map(plain, field.type)))
            return field

        table = self.to_arrow()
        table = table.cast(pyarrow.schema(map(plain, table.schema)))
        return table.to_pandas(types_mapper=pandas.ArrowDtype)

    def to_polars(self) -> polars.DataFrame:
        """All rows, as a Polars data frame."""
        import polars

        return polars.DataFrame(self.collect())

    def _shown(self) -> tuple[list[tuple[str, str]], list[list[str | None]], bool]:
        # A notebook asks for text and for HTML, and the query should run once.
        if self._preview is None:
            self._preview = self._query.preview(_ROWS + 1, _WIDTH)
        columns, rows = self._preview
        return columns, rows[:_ROWS], len(rows) > _ROWS

    def __repr__(self) -> str:
        columns, rows, has_more = self._shown()
        if not columns:
            return "No result."
        table = [[name for name, _ in columns]]
        for row in rows:
            cells = [("NULL" if cell is None else cell).splitlines() or [""] for cell in row]
            table += [list(line) for line in zip_longest(*cells, fillvalue="")]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        table.insert(1, ["-" * width for width in widths])
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in table]
        return "\n".join(lines + [_MORE] * has_more)

    def _repr_html_(self) -> str | None:
        columns, rows, has_more = self._shown()
        if not columns:
            return None

        def cell(text: str | None) -> str:
            if text is not None and "\n" in text:
                return f'<td style="text-align: left"><pre>{escape(text)}</pre></td>'
            return f"<td>{'<i>NULL</i>' if text is None else escape(text)}</td>"

        head = "".join(f'<th title="{escape(kind)}">{escape(name)}</th>' for name, kind in columns)
        body = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
        table = (
            f'<table class="dataframe"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
        )
        return table + f"<p>{_MORE}</p>" * has_more

from collections.abc import Callable, Iterator
from html import escape
from importlib.util import find_spec
from itertools import islice
from typing import Any, TypeVar

from duckdb import DuckDBPyRelation, Error, token_type, tokenize

from gputime.errors import GputimeError
from gputime.profile.profile import Profile, Result
from gputime.reports.rows_text import result_lines

_ROWS_SHOWN = 20
_T = TypeVar("_T")


class Table:
    """The result of a query. It is read when it is used, and each time."""

    def __init__(self, profile: Callable[[], Profile], sql: str) -> None:
        self._profile = profile
        self._sql = sql
        self.columns: list[str] = list(profile().query(sql).columns)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for row in self._profile().query(self._sql).rows:
            yield dict(zip(self.columns, row, strict=True))

    def __len__(self) -> int:
        return self._converted(len)

    def to_pandas(self) -> Any:
        return self._converted(DuckDBPyRelation.df, "pandas")

    def to_polars(self) -> Any:
        return self._converted(lambda rows: rows.pl(), "polars", "pyarrow")

    def to_arrow(self) -> Any:
        return self._converted(DuckDBPyRelation.to_arrow_table, "pyarrow")

    def __repr__(self) -> str:
        lines = result_lines(Result(self.columns, self._head()))
        return "\n".join([*map(str, lines), f"({len(self):,} rows)"])

    def _repr_html_(self) -> str:
        def line(cell: str, values: Any) -> str:
            return f"<tr>{''.join(f'<{cell}>{escape(str(each))}</{cell}>' for each in values)}</tr>"

        body = "".join(line("td", row) for row in self._head())
        return f"<table>{line('th', self.columns)}{body}</table><p>{len(self):,} rows</p>"

    def _head(self) -> list[Any]:
        return list(islice(self._profile().query(self._sql).rows, _ROWS_SHOWN))

    def _converted(self, convert: Callable[[DuckDBPyRelation], _T], *packages: str) -> _T:
        if missing := " ".join(each for each in packages if not find_spec(each)):
            raise GputimeError(f"This conversion needs {missing}.", f"Run `pip install {missing}`.")
        try:
            return convert(self._profile().relation(_without_terminator(self._sql)))
        except Error as error:
            raise GputimeError(f"{error}\n", "Correct the query.") from None


def _without_terminator(sql: str) -> str:
    """Returns the SQL without its trailing semicolons and comments.

    DuckDB counts a query's rows by putting its text in a subquery, where `; -- why` is an error.
    """
    text = sql.encode()  # tokens are placed by bytes
    end = len(text)
    for place, kind in reversed(tokenize(sql)):
        if kind != token_type.comment and not text.startswith(b";", place):
            break
        end = place
    return text[:end].decode()

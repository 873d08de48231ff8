"""filter.columns: conditions on a manifest's columns, judged as the rows are listed."""

from collections.abc import Iterator

from shardwright.progress import count
from shardwright.recipe.models import ColumnFilter, column_name
from shardwright.sources.row import Row, as_name, as_number


class Condition:
    def __init__(self, name: str, rule: ColumnFilter) -> None:
        self._name, self._column, self._rule = name, column_name(name), rule
        self._excluded, self._included = set(rule.exclude), set(rule.include or ())
        self._matched: set[str] = set()

    def apply(self, row: Row) -> None:
        name, rule, value = self._name, self._rule, row.value(self._column)
        word, number = as_name(value) or "", as_number(value)
        spellings = {word, word.lower()} if word.lower() in ("true", "false") else {word, str(value).strip()}
        problem = None
        if spellings & self._excluded:
            self._matched |= spellings
            problem = f"filter.columns.{name} excludes its value"
        elif rule.include is not None and not spellings & self._included:
            problem = f"filter.columns.{name} does not include its value"
        elif rule.min is not None or rule.max is not None:
            if number is None and word:
                row.reject("bad_row", f"its {name} is not a number such as 1.5, so it cannot be filtered")
            elif number is None:
                problem = f"it has no {name} to compare"
            elif (rule.min is not None and number < rule.min) or (rule.max is not None and number > rule.max):
                problem = f"its {name}, {number:g}, is outside filter.columns.{name}"
        if problem and row.reason != "excluded":  # whatever else is wrong with it, so that no more is recorded
            row.reason, row.detail = "excluded", problem

    def warnings(self) -> Iterator[str]:
        """A misspelt speaker would pass for erased. The value is not quoted, since warnings stand in the report."""
        if idle := self._excluded - self._matched:
            yield (
                f"filter.columns.{self._name} excludes {count(len(idle), 'value')} that no row has. Check the spelling "
                "and the letter case."
            )

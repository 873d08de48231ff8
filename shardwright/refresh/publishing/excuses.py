"""Which losses a change of the recipe explains. A setting excuses only what it can cause.

The excuses are SQL conditions on `old`, a sample of the last version, and `new`, its row now.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from shardwright.dataset.database import literal
from shardwright.recipe.changes import changed_settings
from shardwright.recipe.models import split_name
from shardwright.samples.thresholds import THRESHOLDS

# The sections whose settings show in a sample, and so in what a user's filter or an encoder makes of it.
_SHAPES_A_SAMPLE = ("audio", "image", "text", "length", "encoder")


class Excuses:
    def __init__(self, before: Mapping[str, Any], after: Mapping[str, Any], function_edited: bool) -> None:
        """Of two recorded recipes. `function_edited` says that the code of filter.function differs."""
        self._before, self._after, self._function_edited = before, after, function_edited
        self._changes = changed_settings(before, after)
        old, new = ({source["name"]: source["path"] for source in recipe["sources"]} for recipe in (before, after))
        arrivals = {path: name for name, path in new.items() if name not in old}
        self.renamed = {name: arrivals[path] for name, path in old.items() if name not in new and path in arrivals}
        """A source's new name, by its old one."""
        self._dropped = old.keys() - new.keys() - self.renamed.keys()
        self._in_both = old.keys() & new.keys()
        self._has_new_source = bool(arrivals)

    @property
    def shares_a_source(self) -> bool:
        return bool(self._in_both or self.renamed)

    def for_leaving(self) -> str:
        """Its source left the recipe, or a setting now rejects it."""
        excuses = [
            _among("old.source", self._dropped),
            *self._thresholds(),
            _among("new.rule", self._tightened_conditions()),
            f"new.reason = 'no_text' AND {self.for_lacking('text')}",
            f"new.reason = 'duplicate' AND {self._source_changed('columns.id')}",
        ]
        if self._changes.get("text.allow_missing") == (True, False):
            excuses.append("new.reason = 'no_text' AND NOT old.has_text")
        if self._function_edited or self._changed("filter.function", *_SHAPES_A_SAMPLE):
            excuses.append("new.rule = 'filter.function'")
        if self._changed("dedup", "splits", "audio", "image", "text") or self._has_new_source:
            excuses.append("new.rule = 'dedup'")
        if self._changed("encoder", "audio", "image"):
            excuses.append("new.reason = 'not_encodable'")
        limits = (f"limits.{key}" for key in ("file_size", "seconds", "pixels", "line", "expansion"))
        if any(map(self._lowered, limits)) or self._changed("image.size", "image.crop", "image.codec"):
            excuses.append("new.reason = 'too_large'")
        return _any(excuses)

    def for_moving(self) -> str:
        """It is in another split, by the source's settings or by a new draw."""
        excuses = [self._source_changed("split", "columns.split")]
        if self._changed("splits"):
            drawn = {"train", *map(split_name, self._before["splits"] | self._after["splits"])}
            excuses.append(f"{_among('old.split', drawn)} AND {_among('new.split', drawn)}")
        return _any(excuses)

    def for_a_new_key(self) -> str:
        return _any([_among("old.source", self.renamed), self._source_changed("columns.id", "cut_to_duration")])

    def for_lacking(self, role: str) -> str:
        """Its text, say, now comes from another column."""
        return self._source_changed(f"columns.{role}")

    def _thresholds(self) -> Iterable[str]:
        for threshold in THRESHOLDS:
            if (bound := self._after["filter"].get(threshold.key)) is None:
                continue
            by_it = f"new.rule = {literal(threshold.rule)}"
            if self._changed(*threshold.quantity.settings):
                yield by_it
            else:  # the sample as it was would have gone too
                yield f"{by_it} AND NOT {threshold.passes_in_sql(bound, self._before['audio']['sample_rate'], 'old.')}"

    def _tightened_conditions(self) -> Iterable[str]:
        for key, (old, new) in self._changes.items():
            if key.startswith("filter.columns.") and _is_tighter(key.rpartition(".")[2], old, new):
                yield key

    def _changed(self, *keys: str) -> bool:
        """Any of these keys, or any key in these sections."""
        return any(f"{changed}.".startswith(f"{key}.") for changed in self._changes for key in keys)

    def _lowered(self, key: str) -> bool:
        return key in self._changes and _is_tighter("max", *self._changes[key])

    def _source_changed(self, *keys: str) -> str:
        changed = (name for name in self._in_both if self._changed(*(f"sources.{name}.{key}" for key in keys)))
        return _among("old.source", changed)


def _is_tighter(kind: str, old: Any, new: Any) -> bool:
    if new is None:
        return False
    if kind == "exclude":
        return bool(set(new) - set(old or ()))
    if old is None:
        return True
    if kind == "include":
        return bool(set(old) - set(new))
    return bool(new > old if kind == "min" else new < old)


def _among(column: str, values: Iterable[str]) -> str:
    listed = ", ".join(map(literal, sorted(values)))
    return f"{column} IN ({listed})" if listed else "false"


def _any(conditions: Iterable[str]) -> str:
    return f"coalesce({' OR '.join(f'({condition})' for condition in conditions)}, false)"

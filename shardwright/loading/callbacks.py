"""Running a user's function on samples, so that its failure names them and never passes for the end of the data."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from shardwright.errors import UsageError

T = TypeVar("T")
_MOST_NAMED = 8


def call(role: str, function: Callable[[Any], T], argument: Any, names: Sequence[str]) -> T:
    """An error keeps its type and gains a note, except StopIteration, which any loop would take for its own end."""
    try:
        return function(argument)
    except StopIteration as error:
        raise UsageError(
            f"{role} raised StopIteration on {_listed(names)}. Look in it for a next() on an iterator that has run out."
        ) from error
    except Exception as error:
        error.add_note(f"{role} raised this on {_listed(names)}.")
        raise


def name_of(sample: dict[str, Any]) -> str:
    return f"{sample['key']} ({sample['id']})" if "id" in sample else str(sample.get("key"))


def _listed(names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"the sample {names[0]}"
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return f"the samples {', '.join(names[:_MOST_NAMED])}{more}"

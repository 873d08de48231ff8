"""Finding the tensors in whatever a collate returns, and putting others in their places."""

import copy
from collections import UserDict
from collections.abc import Callable
from enum import Enum
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any, TypeVar

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_flatten, tree_unflatten  # private, but libraries register their containers here

T = TypeVar("T")
_PLAIN = (str, bytes, int, float, type(None), np.ndarray, np.generic)
# A batch may refer to these, but they are shared with the rest of the program.
_SHARED = (type, ModuleType, FunctionType, Enum, torch.nn.Module)


def map_tensors(batch: T, change: Callable[[torch.Tensor], Any], move: Callable[[Any], Any] | None = None) -> T:
    """Whatever holds a changed tensor is copied. `move`, if given, takes each object that has a `to` of its own."""
    changed: T = _Walk(change, move).nest(batch)
    return changed


class _Walk:
    def __init__(self, change: Callable[[torch.Tensor], Any], move: Callable[[Any], Any] | None) -> None:
        self._change, self._move = change, move
        self._seen: dict[int, tuple[Any, Any]] = {}
        """Each object and its result, by id. Holding the object keeps its id from being used again."""

    def nest(self, value: Any) -> Any:
        """torch opens the usual containers, and those that a library has registered with it."""
        leaves, form = tree_flatten(value, is_leaf=_stays_whole)
        changed = [self._leaf(leaf) for leaf in leaves]
        if all(new is old for new, old in zip(changed, leaves, strict=True)):
            return value
        return tree_unflatten(changed, form)

    def _leaf(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return self._change(value)
        if type(value) is list or isinstance(value, _PLAIN + _SHARED):  # only a list of texts is a leaf
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, value  # for an object that refers to itself
            self._seen[id(value)] = value, self._object(value)
        return self._seen[id(value)][1]

    def _object(self, value: Any) -> Any:
        if isinstance(value, PackedSequence):  # its batch_sizes must stay on the CPU
            data, order, unsorted = self.nest([value.data, value.sorted_indices, value.unsorted_indices])
            return type(value)(data, value.batch_sizes, order, unsorted)
        if isinstance(value, dict | UserDict):  # such as a Hugging Face processor's result
            clone = copy.copy(value)
            clone.update(self.nest(dict(value)))
            return clone
        if self._move and callable(getattr(type(value), "to", None)):
            return self._move(value)
        if isinstance(value, list | tuple | set | frozenset | MappingProxyType):
            items = dict(value) if isinstance(value, MappingProxyType) else list(value)
            changed = self.nest(items)
            return value if changed is items else type(value)(changed)
        return self._attributes(value)

    def _attributes(self, value: Any) -> Any:
        state: Any = object.__getstate__(value)
        in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
        attributes = {**(in_dict or {}), **(in_slots or {})}
        changed = self.nest(attributes)
        if changed is attributes:
            return value
        clone = copy.copy(value)
        for name, attribute in changed.items():
            object.__setattr__(clone, name, attribute)  # which a frozen class allows too
        return clone


def _stays_whole(value: Any) -> bool:
    """Walking through a batch's keys and texts would cost more than moving its tensors."""
    if type(value) is list:
        return set(map(type, value)) == {str}
    return isinstance(value, PackedSequence)

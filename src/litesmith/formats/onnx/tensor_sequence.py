"""An immutable sequence of tensors that shares its memory with the sequence it was made from.

Every version of a sequence has a name in the model and stays alive, so a copy for each insertion
would take quadratic memory. The tensors are the leaves of an AVL tree, and an edit copies one path.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from litesmith.diagnostics.errors import require
from litesmith.ir import Value


class _Branch(NamedTuple):
    left: _Tree
    right: _Tree
    length: int
    height: int


_Tree: TypeAlias = _Branch | Value


class TensorSequence:
    """A negative position counts from the end."""

    __slots__ = ("_tree",)

    def __init__(self, tree: _Tree | None = None) -> None:
        self._tree = tree

    @classmethod
    def of(cls, tensors: Sequence[Value]) -> TensorSequence:
        require(all(isinstance(x, Value) for x in tensors), "a sequence can hold only tensors")
        return cls(_tree_of(tensors) if tensors else None)

    def __len__(self) -> int:
        return 0 if self._tree is None else _length(self._tree)

    def __iter__(self) -> Iterator[Value]:
        stack = [] if self._tree is None else [self._tree]
        while stack:
            tree = stack.pop()
            if isinstance(tree, _Branch):
                stack += [tree.right, tree.left]
            else:
                yield tree

    def __getitem__(self, position: int) -> Value:
        index = self._index(position, last=len(self) - 1)
        tree = self._tree
        while isinstance(tree, _Branch):
            if index < _length(tree.left):
                tree = tree.left
            else:
                index -= _length(tree.left)
                tree = tree.right
        assert tree is not None
        return tree

    def inserted(self, position: int, x: Value) -> TensorSequence:
        require(isinstance(x, Value), "a sequence can hold only tensors")
        index = self._index(position, last=len(self))
        return TensorSequence(x if self._tree is None else _inserted(self._tree, index, x))

    def erased(self, position: int) -> TensorSequence:
        index = self._index(position, last=len(self) - 1)
        assert self._tree is not None
        return TensorSequence(_erased(self._tree, index))

    def _index(self, position: int, last: int) -> int:
        index = position + len(self) if position < 0 else position
        require(0 <= index <= last, f"a sequence of {len(self)} tensors has no position {position}")
        return index


def _length(tree: _Tree) -> int:
    return tree.length if isinstance(tree, _Branch) else 1


def _height(tree: _Tree) -> int:
    return tree.height if isinstance(tree, _Branch) else 0


def _branch(left: _Tree, right: _Tree) -> _Branch:
    height = 1 + max(_height(left), _height(right))
    return _Branch(left, right, _length(left) + _length(right), height)


def _tree_of(tensors: Sequence[Value]) -> _Tree:
    half = len(tensors) // 2
    return _branch(_tree_of(tensors[:half]), _tree_of(tensors[half:])) if half else tensors[0]


def _balanced(left: _Tree, right: _Tree) -> _Branch:
    """Join two trees, with a rotation if their heights differ by two."""
    if isinstance(left, _Branch) and left.height > _height(right) + 1:
        inner = left.right
        if isinstance(inner, _Branch) and inner.height > _height(left.left):
            return _branch(_branch(left.left, inner.left), _branch(inner.right, right))
        return _branch(left.left, _branch(inner, right))
    if isinstance(right, _Branch) and right.height > _height(left) + 1:
        inner = right.left
        if isinstance(inner, _Branch) and inner.height > _height(right.right):
            return _branch(_branch(left, inner.left), _branch(inner.right, right.right))
        return _branch(_branch(left, inner), right.right)
    return _branch(left, right)


def _inserted(tree: _Tree, index: int, x: Value) -> _Tree:
    if not isinstance(tree, _Branch):
        return _branch(x, tree) if index == 0 else _branch(tree, x)
    middle = _length(tree.left)
    if index < middle:
        return _balanced(_inserted(tree.left, index, x), tree.right)
    return _balanced(tree.left, _inserted(tree.right, index - middle, x))


def _erased(tree: _Tree, index: int) -> _Tree | None:
    if not isinstance(tree, _Branch):
        return None
    middle = _length(tree.left)
    if index < middle:
        left = _erased(tree.left, index)
        return tree.right if left is None else _balanced(left, tree.right)
    right = _erased(tree.right, index - middle)
    return tree.left if right is None else _balanced(tree.left, right)

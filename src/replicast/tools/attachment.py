"""What the tools that attach to a node have in common."""

from __future__ import annotations

import importlib.util
from typing import Self

from replicast.nodes.shared.base import Node
from replicast.nodes.shared.observers import Observer


class Attachment(Observer):
    """It watches from `_attach` until it is closed, or its node is."""

    _node: Node

    def _attach(self, node: Node) -> None:
        self._node = node
        node._observers += (self,)

    def _detach(self) -> bool:
        """Returns whether it was still attached."""
        observers = self._node._observers
        self._node._observers = tuple(each for each in observers if each is not self)
        return self in observers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def require_node(node: object, tool: str) -> None:
    if not isinstance(node, Node):
        raise TypeError(f"{tool} takes a node, such as a Server or Client, not {node!r:.80}")
    node._require_open()


def require_extra(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        advice = f"install replicast with its extra, as in: pip install '.[{extra}]'"
        raise ModuleNotFoundError(f"the {extra} extra needs {module}; {advice}", name=module)

"""What the tools that attach to a node have in common."""

from __future__ import annotations

import importlib.util

from replicast.introspection import add_observer, has_observer, remove_observer, require_open
from replicast.nodes.shared.observers import Observer
from replicast.objects.node import Node
from replicast.system.closable import Closable


class Attachment(Observer, Closable):
    """The base class of a tool that observes a node until the tool or the node is closed."""

    _node: Node

    def _attach(self, node: Node) -> None:
        self._node = node
        add_observer(node, self)

    def _detach(self) -> bool:
        """Stop observing the node, and return whether the tool was still attached."""
        attached = has_observer(self._node, self)
        remove_observer(self._node, self)
        return attached


def require_node(node: object, tool: str) -> None:
    """Raise unless `node` is a node that is still open. `tool` names the caller in the error."""
    if not isinstance(node, Node):
        raise TypeError(f"{tool} takes a node, such as a Server or Client, not {node!r:.80}")
    require_open(node)


def require_extra(module: str, extra: str) -> None:
    """Raise an error that names the extra to install, if `module` is not installed."""
    if importlib.util.find_spec(module) is None:
        advice = f"install replicast with its extra, as in: pip install '.[{extra}]'"
        raise ModuleNotFoundError(f"the {extra} extra needs {module}; {advice}", name=module)

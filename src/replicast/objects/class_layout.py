"""How a replica class is stored and sent: its options, its groups of fields, and its calls."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.quantizer import Quantizer
from replicast.objects.input import predict_method_of
from replicast.schema.calls import Call, Signature
from replicast.schema.declarations import FieldCollector, ResolvedDeclaration
from replicast.schema.errors import SchemaError
from replicast.schema.options import Delivery, Options, Rule, require_among, require_positive
from replicast.schema.roles import (
    EVERYONE,
    HOST,
    HOST_RIGHT,
    INHERITED_RIGHT,
    OWNER,
    OWNER_RIGHT,
    Role,
)

MAX_VALUES = 1024  # the most values in one class; each number of a vector counts


@dataclass(frozen=True, kw_only=True)
class ClassOptions:
    """Holds the keyword options of a replica's class statement. `Replica` documents each one."""

    position: str | tuple[str, ...] | None = None
    authority: Role | None = HOST  # None for a component that follows its object
    visible: Role = EVERYONE
    delivery: Delivery = "latest"
    rate: float | None = None
    priority: float = 1.0
    always_visible: bool = False
    keep: bool = False
    orphans: Literal["despawn", "host", "stay", "store"] = "despawn"
    saved: bool = True
    owner_spawn: bool = False
    owner_despawn: bool = False
    claimable: bool = False

    def changed(self, label: str, changes: Mapping[str, Any]) -> ClassOptions:
        """Return a copy with `changes` applied. Raise SchemaError if an option is invalid."""
        known = [each.name for each in dataclasses.fields(self)]
        for name in changes.keys() - known:
            raise SchemaError(f"{label} has no option {name!r}; it has {', '.join(known)}")
        options = dataclasses.replace(self, **changes)
        require_among(label, "authority", options.authority, (self.authority, HOST, OWNER))
        require_among(label, "visible", options.visible, (EVERYONE, OWNER))
        require_among(label, "orphans", options.orphans, ("despawn", "host", "stay", "store"))
        require_among(label, "saved", options.saved, (True, False))
        if options.orphans == "store" and not options.saved:
            raise SchemaError(f'{label}: orphans="store" saves it, so it cannot have saved=False')
        require_among(label, "delivery", options.delivery, get_args(Delivery))
        require_positive(label, "rate", options.rate)
        require_positive(label, "priority", options.priority)
        return options

    def describe(self, is_component: bool) -> dict[str, Any]:
        """Return the options as they appear in the schema's description.

        Stored data holds this description, so its words must not change. Defaults are left out, so
        that a new option changes no existing description. `priority` and `saved` are left out
        as local to a node, and `delivery` because each field states its own.
        """
        authority = self.authority and self.authority.value
        with_defaults = {
            "position": (self.position, None),
            "authority": (authority, None if is_component else "host"),
            "visible": (self.visible.value, "everyone"),
            "rate": (self.rate and float(self.rate), None),
            "always_visible": (bool(self.always_visible), False),
            "keep": (bool(self.keep), False),
            "orphans": (self.orphans, "despawn"),
            "owner_spawn": (bool(self.owner_spawn), False),
            "owner_despawn": (bool(self.owner_despawn), False),
            "claimable": (bool(self.claimable), False),
        }
        return {name: value for name, (value, usual) in with_defaults.items() if value != usual}


class GroupOptions(NamedTuple):
    """Holds the options that all the fields of one group have in common."""

    right: int
    delivery: Delivery
    rate: float | None
    visible: Role | Rule
    computed: bool

    @property
    def personal(self) -> bool:
        """Whether the group's visibility or values must be worked out for each viewer."""
        return self.computed or callable(self.visible)

    @property
    def host_only(self) -> bool:
        """Whether the group is never sent to a player."""
        return self.visible is HOST

    def describe(self) -> str:
        """Return the options as text for the schema's description."""
        writer = {HOST_RIGHT: "host", OWNER_RIGHT: "owner", INHERITED_RIGHT: "object's"}[self.right]
        viewers = "by rule" if callable(self.visible) else f"to {self.visible.value}"
        rate = f" at {self.rate:g} Hz" if self.rate else ""
        computed = ", per viewer" if self.computed else ""
        return f"{writer} authority, {self.delivery}{rate}, visible {viewers}{computed}"


@dataclass
class FieldGroup:
    """Holds the fields of a class that have the same options, and so share one table."""

    group_options: GroupOptions
    columns: list[Column] = dataclasses.field(default_factory=list)
    quantizers: list[Quantizer | None] = dataclasses.field(default_factory=list)


class Local:
    """The descriptor for an attribute that was declared with `local()`."""

    def __init__(self, label: str, name: str) -> None:
        self._label = label
        self._name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self
        try:
            return instance.__entity__.locals[self._name]
        except KeyError:
            raise AttributeError(f"{self._label} has no default, and is not set here") from None

    def __set__(self, instance: Any, value: object) -> None:
        instance.__entity__.locals[self._name] = value


class ClassLayout:
    """Holds a replica class's fields, groups and calls, with their annotations resolved.

    Creating it checks the class, and installs the descriptors of its fields on it.
    """

    def __init__(
        self, cls: FieldCollector, options: ClassOptions, names: Mapping[str, Any]
    ) -> None:
        if dataclasses.is_dataclass(cls):
            raise SchemaError(f"{cls.__name__} already has a constructor; remove @dataclass")
        self.cls: FieldCollector = cls
        self.name: str = cls.__name__
        self.is_component: bool = getattr(cls, "__component__", False)
        self.former_names: tuple[str, ...] = vars(cls).get("__was__", ())
        self.options = options
        self.fields: dict[str, ResolvedDeclaration] = {}
        self.columns: dict[str, Column] = {}
        self.locals: dict[str, Options] = {}
        self.groups: list[FieldGroup] = []
        for name, declaration in cls.__declared__.items():
            if declaration.options.local:
                self.locals[name] = declaration.options
            else:
                self._add(name, declaration.kind(f"{self.name}.{name}", names, True, cls))
        if sum(len(group.quantizers) for group in self.groups) > MAX_VALUES:
            raise SchemaError(f"{self.name} has more than {MAX_VALUES} values; use a collection")
        self.rights = sum({group.group_options.right for group in self.groups})
        self.containing = [self.columns[n] for n, it in self.fields.items() if it.options.contains]
        self.axes = self._axes(options.position)
        attributes = {name: inspect.getattr_static(cls, name, None) for name in dir(cls)}
        self.calls = {
            n: Signature(cls, n, names) for n, a in attributes.items() if isinstance(a, Call)
        }
        self.defaults: dict[str, Callable[[], Any]] = {
            name: resolved.options.make_default
            for name, resolved in self.fields.items()
            if resolved.options.has_default
        }
        predicted = [
            self.columns[n] for n, resolved in self.fields.items() if resolved.options.predicted
        ]
        self.control = predict_method_of(cls, names, predicted)
        for name, column in self.columns.items():
            setattr(cls, name, column)
        for name in self.locals:
            setattr(cls, name, Local(f"{self.name}.{name}", name))

    def _add(self, name: str, resolved: ResolvedDeclaration) -> None:
        group_options = self._group_options(resolved)
        group = next((group for group in self.groups if group.group_options == group_options), None)
        if group is None:
            self.groups.append(group := FieldGroup(group_options))
        index = next(at for at, each in enumerate(self.groups) if each is group)
        column = Column(name, len(self.columns), index, len(group.quantizers), resolved.kind)
        column.smooth, column.snap = resolved.options.smooth, resolved.options.snap or math.inf
        if resolved.options.predicted:
            _check_predicted(resolved, group_options)
        group.columns.append(column)
        group.quantizers += resolved.kind.quantizers
        self.fields[name] = resolved
        self.columns[name] = column

    def _group_options(self, resolved: ResolvedDeclaration) -> GroupOptions:
        kind, options = resolved.kind, resolved.options
        delivery = options.delivery or self.options.delivery
        if kind.editable and delivery == "latest" and options.delivery is None:
            delivery = "reliable"
        if options.contains and not kind.has_references:
            raise SchemaError(f"{kind.label}: contains is for a reference, or a collection of them")
        if options.contains and kind.has_arrays:
            raise SchemaError(f"{kind.label}: a field with contains holds no array")
        if options.contains:
            delivery = "reliable"  # so that both ends of a move arrive in one frame
        authority = HOST if options.visible is HOST else options.authority or self.options.authority
        right = {HOST: HOST_RIGHT, OWNER: OWNER_RIGHT, None: INHERITED_RIGHT}[authority]
        if kind.editable and delivery == "latest":
            raise SchemaError(f"{kind.label}: a collection sends edits, which must be reliable")
        if options.rate is not None and delivery != "latest":
            raise SchemaError(f"{kind.label}: only latest values can be sent at a reduced rate")
        if options.smooth and kind.form not in ("real", "vector"):
            raise SchemaError(f"{kind.label}: only floats, vectors and rotations can be smooth")
        if options.smooth and delivery != "latest":
            raise SchemaError(f"{kind.label}: only latest values can be smooth")
        if options.snap is not None and not options.smooth:
            raise SchemaError(f"{kind.label}: snap is for a field with smooth=True")
        rate = (options.rate or self.options.rate) if delivery == "latest" else None
        return GroupOptions(right, delivery, rate, options.visible, options.per_viewer is not None)

    def _axes(self, position: str | tuple[str, ...] | None) -> list[tuple[int, int]]:
        """Return the group and column offset of each coordinate of the position."""
        if position is None:
            return []
        names = [position] if isinstance(position, str) else list(position)
        form = "vector" if isinstance(position, str) else "real"
        axes = []
        for name in names:
            column = self.columns.get(name)
            if column is None or column.kind.form != form:
                wanted = "a Vec2 or Vec3 field, or two or three float fields"
                raise SchemaError(f"{self.name}: position names {wanted}, and {name!r} is not one")
            axes += [(column.group, column.offset + part) for part in range(column.width)]
        if len(axes) not in (2, 3):
            raise SchemaError(f"{self.name}: position {position!r} must have 2 or 3 coordinates")
        return axes

    def make_locals(self) -> dict[str, Any]:
        """Return fresh default values for the `local()` attributes that have defaults."""
        return {name: o.make_default() for name, o in self.locals.items() if o.has_default}

    def declarations(self) -> list[ResolvedDeclaration]:
        """Return the class's fields, and the parameters and results of its calls."""
        resolved = list(self.fields.values())
        for signature in self.calls.values():
            resolved += [*signature.parameters.values(), *filter(None, [signature.result])]
        return resolved

    def targets(self) -> list[tuple[str, type]]:
        """Return each class that this one refers to, with the label of the place that does."""
        inputs = [(self.control.label, self.control.takes)] if self.control else []
        return [*inputs, *(target for each in self.declarations() for target in each.targets)]

    def describe(self) -> dict[str, Any]:
        """Return the class's entry in the schema's description, which two builds compare."""
        fields = {
            name: f"{column.kind.describe()}; {self.groups[column.group].group_options.describe()}"
            + "; smooth" * column.smooth
            + "; contains" * self.fields[name].options.contains
            + "; predicted" * self.fields[name].options.predicted
            for name, column in self.columns.items()
        }
        return {
            "options": self.options.describe(self.is_component),
            "fields": fields,
            "required": sorted(self.fields.keys() - self.defaults.keys()),
            "groups": sorted(sorted(c.name for c in group.columns) for group in self.groups),
            "calls": {name: signature.describe() for name, signature in self.calls.items()}
            | ({self.control.name: self.control.describe()} if self.control else {}),
        }


def layout_of(entity: Entity) -> ClassLayout:
    """Return `entity.class_layout` with its type, which the kernel cannot name."""
    class_layout: ClassLayout = entity.class_layout
    return class_layout


def _check_predicted(resolved: ResolvedDeclaration, group_options: GroupOptions) -> None:
    label = resolved.kind.label
    if resolved.kind.form == "blob":
        raise SchemaError(f"{label}: only numbers, bools, enums and vectors can be predicted")
    if (
        group_options.right == OWNER_RIGHT
        or group_options.delivery != "latest"
        or group_options.personal
    ):
        needs = "a latest value that the host writes, with no rule or value for each viewer"
        raise SchemaError(f"{label}: a predicted field is {needs}")

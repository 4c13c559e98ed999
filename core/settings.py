"""Settings: frozen dataclasses whose fields are also the command-line flags and the recipe keys."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from types import NoneType
from typing import Any, Self, get_args

from .errors import SettingsError


def setting(default: Any, about: str, *, choices: tuple[Any, ...] = (), low: float = 0, high: float = math.inf) -> Any:
    """Declare a field with its help text. Numbers must lie in `low..high`, both included."""
    return field(default=default, metadata={"about": about, "choices": choices, "low": low, "high": high})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def value_type(annotation: Any) -> type:
    """Return the type in an annotation, without None: `int` for both `int` and `int | None`."""
    return next((kind for kind in get_args(annotation) if kind is not NoneType), annotation)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A base class that checks each field against its declaration."""

    def __post_init__(self) -> None:
        for item in fields(self):
            value: Any = getattr(self, item.name)
            kind: Any = value_type(item.type)
            rules = item.metadata
            if value is None and item.default is None:
                continue
            if kind is float and type(value) is int:  # 600 and 600.0 must key the same stage folder
                value = float(value)
                object.__setattr__(self, item.name, value)
            if type(value) is not kind:
                wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}[kind]
            elif rules["choices"] and value not in rules["choices"]:
                wanted = "one of " + ", ".join(map(str, rules["choices"]))
            elif kind in (int, float) and not (rules["low"] <= value <= rules["high"] and value < math.inf):
                wanted = f"at least {rules['low']}"
                wanted += f" and at most {rules['high']}" if rules["high"] < math.inf else ""
            else:
                continue
            raise SettingsError(f"{flag(item.name)} must be {wanted}, not {value!r}")

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Build this class from the keys of `values` that are its fields, ignoring the other keys."""
        return cls(**{item.name: values[item.name] for item in fields(cls) if item.name in values})

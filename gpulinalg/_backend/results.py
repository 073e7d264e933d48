"""What all result classes share."""

from dataclasses import Field, fields
from typing import ClassVar, Self

from . import pytrees
from .array_types import Foreign
from .arrays import to_numpy
from .transforms import is_transformed


class Result:
    """Base of the frozen result dataclasses: a short repr, and pickles that hold only NumPy arrays.

    Field names are the stored format. A field added later needs a default, so that old pickles load whole.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Foreign]]]

    def __new__(cls, *_: Foreign, **__: Foreign) -> Self:
        pytrees.register(cls)
        return super().__new__(cls)

    def __repr__(self) -> str:
        shown = []
        for field in fields(self):
            if field.repr:
                value = getattr(self, field.name)
                text = f"<{' x '.join(map(str, value.shape))}>" if getattr(value, "ndim", 0) else _scalar(value)
                shown.append(f"{field.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def __getstate__(self) -> dict[str, Foreign]:
        return {field.name: _stored(getattr(self, field.name)) for field in fields(self)}


def _stored(value: Foreign) -> Foreign:
    return {key: to_numpy(each) for key, each in value.items()} if isinstance(value, dict) else to_numpy(value)


def _scalar(value: Foreign) -> str:
    return repr(value) if isinstance(value, str) or is_transformed(value) else f"{float(to_numpy(value)):.6g}"

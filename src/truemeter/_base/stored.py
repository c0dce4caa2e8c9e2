"""The base of the models that users store as JSON."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from truemeter.errors import UnsupportedVersion

_field_names: dict[type, set[str]] = {}


class Stored(BaseModel):
    """A frozen value that is written to JSON, and keeps the fields that a later release added."""

    # Schemas are built on first use, which keeps `import truemeter` quick.
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        _field_names[cls] = set(cls.model_fields)


_S = TypeVar("_S", bound=Stored)
_set_fields, _set_given, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
)
_new = object.__new__


def assemble(cls: type[_S], fields: dict[str, Any]) -> _S:
    """Build a model without validating it. This is the only place where validation is skipped.

    `fields` must hold every field of the model, in order, with values that were checked where they entered.
    Pydantic's `model_construct` does the same job, but takes longer than the rest of `normalize` together.
    """
    model = _new(cls)
    _set_fields(model, fields)
    _set_given(model, _field_names[cls])
    _set_extra(model, {})
    _set_private(model, None)
    return model


def refuse_newer(data: Any, what: str, newest: int) -> Any:
    """Return `data`, or raise `UnsupportedVersion` if a later release wrote it in a format that is new here."""
    version = data.get("schema_version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > newest:
        raise UnsupportedVersion(
            f"this {what} has schema_version {version}, and this release reads up to {newest}: upgrade truemeter"
        )
    return data

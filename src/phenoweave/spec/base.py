"""What all sections of a study share: strict keys, and the spellings of spans, lists and paths."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from phenoweave import clock
from phenoweave.errors import PhenoweaveError, suggest

FRAME = "(a data frame)"


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    raise ValueError(f"'{key}' is not a setting here. {suggest(key, known)}")
        return given

    def exactly_one(self, *names: str) -> Self:
        if sum(getattr(self, name) not in (None, []) for name in names) != 1:
            raise ValueError(f"give exactly one of {', '.join(name.rstrip('_') for name in names)}")
        return self


def explained(error: ValidationError, where: str) -> PhenoweaveError:
    lines = []
    for fault in error.errors()[:5]:
        parts = [part for part in fault["loc"] if part not in ("list", "word") and "[" not in str(part)]
        place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in parts)
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] == "missing":
            message = "this setting is required. Add it"
        elif fault["type"] in ("model_type", "dict_type"):
            message = "expected keys and values here, written like {key: value}"
        elif fault["type"] != "value_error":
            message += f", not {str(fault['input'])[:60]!r}"
        lines.append(f"{where}: {place.lstrip('.') or 'top level'}: {message}{'' if message[-1] == '?' else '.'}")
    return PhenoweaveError("\n".join(lines))


def as_list(given: Any) -> Any:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def span_or(*words: str) -> AfterValidator:
    def check(text: str) -> str:
        if text not in words:
            try:
                clock.span(text)
            except ValueError as error:
                raise ValueError(f"{error}{', or one of: ' * bool(words)}{', '.join(words)}") from None
        return text

    return AfterValidator(check)


def _not_negative(text: str) -> str:
    if text.startswith("-"):
        raise ValueError(f"'{text}' is negative. Write a span of zero or more")
    return text


def _located(given: Any, info: ValidationInfo) -> Any:
    if isinstance(given, str | Path):
        if "://" in str(given):
            raise ValueError("this must be a local path. Name a database with `url` and `table`")
        return Path((info.context or {}).get("folder", "."), Path(given).expanduser()).absolute()
    if hasattr(given, "__arrow_c_stream__"):
        return given
    raise ValueError("expected a path, or a pandas, Polars or Arrow table")


_SCALAR = {"type": ["string", "number", "boolean"]}
FORWARD = AfterValidator(_not_negative)
Span = Annotated[str, span_or(), FORWARD]
Offset = Annotated[str, span_or()]
Word = Annotated[str, WithJsonSchema(_SCALAR)]
Words = Annotated[
    list[str], BeforeValidator(as_list), WithJsonSchema({"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]})
]
File = Annotated[
    Any,
    BeforeValidator(_located),
    PlainSerializer(lambda given: str(given) if isinstance(given, Path) else FRAME, when_used="json-unless-none"),
    WithJsonSchema({"type": "string"}),
]

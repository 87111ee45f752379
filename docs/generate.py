"""Writes the study file's schema and reference, and the API reference, from the source."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import phenoweave as pw
from phenoweave.models.dcmf import DeepFactorization
from phenoweave.spec import Source
from phenoweave.spec.data import Spelling

SHARED = {"Source": Source, "Spelling": Spelling}
API: list[tuple[Any, str]] = [
    (pw.run, ""),
    (pw.load, ""),
    (pw.Result, "cohort embeddings predictions subtypes results report apply similar explain"),
    (pw.Study, "read settings"),
    (pw.Matrix, ""),
    (pw.Collection, "take only"),
    (DeepFactorization, "transform embeddings save load"),
    (pw.DCMF, ""),
    (pw.DCMFClassifier, "fit predict_proba"),
    (pw.DCMFRegressor, ""),
    (pw.DCAE, "pretrain clustered memberships score"),
    (pw.CMF, ""),
    (pw.SDAE, ""),
    (pw.gra_similarity, ""),
    (pw.find_mentions, ""),
    (pw.compare_groups, ""),
]


def kind(field: dict[str, Any]) -> str:
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if options := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(dict.fromkeys(kind(option) for option in options if option.get("type") != "null"))
    if "enum" in field or "const" in field:
        return ", ".join(f"`{value}`" for value in field.get("enum", [field.get("const")]))
    if field.get("type") == "array":
        return f"list of {kind(field['items'])}" if "items" in field else "pair"
    if field.get("type") == "object":
        return f"names to {kind(field['additionalProperties'])}"
    return {"integer": "whole number", "number": "number", "boolean": "true or false"}.get(
        str(field.get("type")), "text"
    )


def study_reference(schema: dict[str, Any]) -> Iterator[str]:
    yield "# The study file\n\nPaths are relative to the study file."
    yield "A span is a number and a unit: `min`, `h`, `d`, `w` or `y`."
    yield "A list of one may be written bare. For completion in an editor, use [study.schema.json](study.schema.json)."
    shared = {name: model.model_json_schema() for name, model in SHARED.items()}
    for name, section in ({"Study": schema} | schema["$defs"] | shared).items():
        yield f"\n## {name}\n\n{section['description']}"
        fields = section["properties"]
        if base := next(
            (key for key, own in shared.items() if key != name and set(own["properties"]) <= set(fields)), None
        ):
            yield f"It also takes the keys of [{base}](#{base.lower()})."
            fields = {key: field for key, field in fields.items() if key not in shared[base]["properties"]}
        yield "\n| Key | Value | Default | Meaning |\n|---|---|---|---|"
        for key, field in fields.items():
            default = (
                "" if field.get("default") in (None, [], {}) else f"`{json.dumps(field['default']).strip(chr(34))}`"
            )
            default = "required" if key in section.get("required", []) else default
            yield f"| `{key}` | {kind(field)} | {default} | {field['description']} |"


def described(name: str, thing: Any, level: str) -> Iterator[str]:
    yield f"\n{level} {name}\n"
    if (
        callable(thing)
        and thing not in (pw.Study, pw.Result)
        and not (isinstance(thing, type) and "__init__" not in vars(thing))
    ):
        parameters = [
            p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values() if p.name != "self"
        ]
        yield f"`{name}{inspect.Signature(parameters)}`\n"
    for line in (inspect.getdoc(thing) or "").splitlines():
        key, colon, rest = line.strip().partition(": ")
        listed = line.startswith("    ") and not line.startswith("     ") and colon and key.isidentifier()
        yield f"- `{key}`: {rest}" if listed else "  " * line.startswith("     ") + line.strip()


def api_reference() -> Iterator[str]:
    yield "# The Python API\n\nEverything is in `phenoweave`."
    yield "A mistake of the caller's raises `PhenoweaveError`, a `ValueError`."
    yield "The models are scikit-learn estimators. They take a `Collection`, or one array, sparse matrix or data frame,"
    yield "and all have `transform`, `save` and `load`. [Methods](methods.md) says how they work."
    for thing, members in API:
        yield from described(thing.__name__, thing, "##")
        for member in members.split():
            yield from described(member, getattr(thing, member), "###")


def pages() -> dict[str, str]:
    schema = pw.Study.model_json_schema()
    texts = {
        "study-file.md": study_reference(schema),
        "api.md": api_reference(),
        "study.schema.json": [json.dumps(schema, indent=1)],
    }
    return {name: "\n".join(lines) + "\n" for name, lines in texts.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, "utf-8")

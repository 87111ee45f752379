"""YAML as a study needs it: every scalar stays text, keys are unique, and size is bounded."""

import re
from pathlib import Path
from typing import Any

import yaml

from phenoweave.errors import PhenoweaveError

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_VALUES = 500_000


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Resolves only nulls and merges, so that 0389, 786.20 and NO reach the schema as they were typed."""

    yaml_implicit_resolvers: dict[str, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(?:~|null|)$"), ["~", "n", ""])
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), ["<"])


def _check_size(content: bytes, path: Path) -> None:
    """Count values as aliases would expand them, without building anything."""
    sizes: dict[str, int] = {}
    opened: list[tuple[str, int]] = []
    total = 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor or "", total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        total += sizes.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or total > MAX_VALUES:
            raise PhenoweaveError(
                f"{path.name} passes the limit of {MAX_DEPTH} levels of nesting or {MAX_VALUES:,} values. Simplify it."
            )


def read_yaml(path: Path) -> Any:
    if not path.is_file():
        raise PhenoweaveError(f"There is no study file {path}. `phenoweave init DATA` writes one.")
    if path.stat().st_size > MAX_BYTES:
        raise PhenoweaveError(f"{path.name} is over {MAX_BYTES // 10**6} MB, too large for a study file. Is it data?")
    content = path.read_bytes()
    try:
        _check_size(content, path)
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise PhenoweaveError(f"{path.name}{line}: {error.problem}. Check its indentation and brackets.") from None
    except yaml.YAMLError:
        raise PhenoweaveError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None

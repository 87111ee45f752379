"""Each graph format, as a query for its edges and a list of what is known about its nodes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from phenoweave import spec
from phenoweave.codes import umls
from phenoweave.codes.systems import ICD9, ICD9_PROCEDURES, node, reference, spelled, system_named
from phenoweave.engines import Engine
from phenoweave.engines.sql import NO_TEXT, among, select
from phenoweave.errors import PhenoweaveError, listed
from phenoweave.readers.layouts.omop import open_vocabulary
from phenoweave.readers.plan import whole
from phenoweave.tables import Table, formats
from phenoweave.tables.cells import fold
from phenoweave.tables.delimited import COMPRESSIONS

_PREDICATION = (
    "id sentence pmid predicate subject_cui subject_name subject_type subject_novelty "
    "object_cui object_name object_type object_novelty fact scale value"
)
_LINKED_VOCABULARIES = (
    "ICD9CM",
    "ICD10CM",
    "ICD10",
    "ICD10PCS",
    "SNOMEDCT_US",
    "RXNORM",
    "LNC",
    "MSH",
    "DRUGBANK",
    "CPT",
)
_HETIONET_SYSTEMS = {"Compound": "drugbank", "Symptom": "mesh", "Side Effect": "umls", "Gene": "ncbi"}
_NEGATIONS = ("disease_phenotype_negative", "anatomy_protein_absent")
_EDGE_COLUMNS = {
    "source": ("source", "subject", "from", "head"),
    "target": ("target", "object", "to", "tail"),
    "relation": ("relation", "predicate", "type"),
    "evidence": ("evidence", "count"),
    "source_name": ("source_name",),
    "target_name": ("target_name",),
}


class Node(NamedTuple):
    """A node as the edges write it, and the key under which graphs share it."""

    written: str
    key: str
    name: str | None = None
    type: str | None = None


@dataclass
class Reading:
    edges: str
    """A query for source, target, relation, and evidence: a number, or an article to count."""
    nodes: list[Node]
    references: list[tuple[str, str]] = field(default_factory=list)
    """Pairs of a node's key and another code for it."""
    articles: bool = False
    skipped: int = 0


def _edges(table: Table, source: str, target: str, relation: str, evidence: str = NO_TEXT, where: str = "TRUE") -> str:
    columns = {"source": source, "target": target, "relation": relation, "evidence": evidence}
    return (
        f"SELECT {select({name: table.sql(sql) for name, sql in columns.items()})} FROM {table.source} "
        f"WHERE {table.sql(where)}"
    )


def _key(written: str, system: str = "") -> str:
    """An id with a prefix is a code; any other is a name."""
    if re.fullmatch(r"C\d{7}", written):
        return node("umls", written)
    coded = system or re.fullmatch(r"[A-Za-z][\w.-]*:\S+", written)
    return reference(written, system) if coded else node("", fold(written))


def edge_list(graph: spec.Graph, engine: Engine) -> Reading:
    source = spec.Source(file=graph.file)
    header = formats.open_source(source, [*graph.columns.values(), "source", "target"]).header
    if odd := set(graph.columns) - set(_EDGE_COLUMNS):
        raise PhenoweaveError(f"graph.columns: {listed(sorted(odd))} is none of {listed(_EDGE_COLUMNS)}.")
    names = {role: next((c for c in header if fold(c) in usual), None) for role, usual in _EDGE_COLUMNS.items()}
    columns = {role: name for role, name in (names | graph.columns).items() if name}
    if not {"source", "target"} <= set(columns):
        raise PhenoweaveError(
            f"{source.title} has no columns called source and target. Name them, as in `columns: "
            f"{{source: A, target: B}}`."
        )
    table = Table(engine, source, list(columns.values()))
    ends = {end: f"'{end[0]}' || {table.text(columns[end])}" for end in ("source", "target")}
    nodes = [
        Node(
            end[0] + written,
            key := _key(written, graph.prefixes.get(end, "")),
            name or (written if key[0] == ":" else None),
        )
        for end in ends
        for written, name in table.values([columns[end], columns.get(f"{end}_name", "")])
        if written
    ]
    rest = {role: table.text(columns.get(role)) for role in ("relation", "evidence")}
    return Reading(f"SELECT {select(ends | rest)} FROM {table.source}", nodes)


def semmeddb(graph: spec.Graph, engine: Engine) -> Reading:
    wanted = [
        "pmid",
        "predicate",
        *(f"{end}_{part}" for end in ("subject", "object") for part in ("cui", "name", "type", "novelty")),
    ]
    source = spec.Source(file=graph.file, encoding="latin-1")
    table = Table(engine, source, wanted, header=_PREDICATION.split(), escape_char="\\", lenient=True)
    nodes = [
        Node(written, node("umls" if member.startswith("C") else "ncbi", member), name, kind)
        for end in ("subject", "object")
        for written, names, kind in table.values([f"{end}_cui", f"{end}_name", f"{end}_type"])
        for member, name in zip((written or "").split("|"), (names or "").split("|") + [None] * 50)
        if re.fullmatch(r"C?\d+", member)
    ]
    kept = "SUBSTR({predicate}, 1, 4) <> 'NEG_' AND {subject_novelty} <> '0' AND {object_novelty} <> '0'"
    edges = _edges(table, "{subject_cui}", "{object_cui}", "{predicate}", "{pmid}", kept)
    return Reading(edges, nodes, articles=True, skipped=table.skipped)


def hetionet(graph: spec.Graph, engine: Engine) -> Reading:
    table = Table(engine, spec.Source(file=graph.file), ["source", "metaedge", "target"])
    names: dict[str, str] = (
        dict(Table(engine, spec.Source(file=graph.nodes), ["id", "name"], tabs_unquoted=True).values(["id", "name"]))
        if graph.nodes
        else {}
    )
    nodes = []
    for (written,) in {*table.values(["source"]), *table.values(["target"])} - {(None,)}:
        kind, _, code = written.partition("::")
        nodes.append(Node(written, reference(code, _HETIONET_SYSTEMS.get(kind, kind)), names.get(written), kind))
    return Reading(_edges(table, "{source}", "{target}", "{metaedge}"), nodes)


def primekg(graph: spec.Graph, engine: Engine) -> Reading:
    parts = ("index", "id", "type", "name", "source")
    table = Table(
        engine, spec.Source(file=graph.file), ["relation", *(f"{end}_{part}" for end in "xy" for part in parts)]
    )
    nodes, references = [], []
    for index, ids, kind, name, origin in {row for end in "xy" for row in table.values([f"{end}_{p}" for p in parts])}:
        system = system_named(origin.removesuffix("_grouped"))
        padded = system in ("mondo", "hp", "go", "uberon")
        first, *others = (node(system, code.zfill(7) if padded else code) for code in ids.split("_"))
        nodes.append(Node(index, first, name, kind))
        references += [(first, other) for other in others]
    edges = _edges(table, "{x_index}", "{y_index}", "{relation}", where=f"NOT {among('{relation}', _NEGATIONS)}")
    return Reading(edges, nodes, references)


def _stanzas(graph: spec.Graph) -> Iterator[list[tuple[str, str]]]:
    file = formats.existing(graph.file)
    text = pa.input_stream(file, compression=COMPRESSIONS.get(file.suffix.lower())).read().decode("utf-8", "replace")
    for stanza in re.split(r"(?m)^\[", text):
        lines = re.findall(r"(?m)^(\w+): *([^\r\n]+)", stanza)
        if stanza.startswith("Term]") and ("is_obsolete", "true") not in lines:
            yield lines


def obo(graph: spec.Graph, engine: Engine) -> Reading:
    nodes, references, edges = [], [], []
    for lines in _stanzas(graph):
        fields = dict(reversed(lines))
        written = fields.get("id", "").strip()
        nodes.append(Node(written, key := _key(written), fields.get("name"), fields.get("namespace")))
        for tag, value in lines:
            words = value.split()
            if tag == "is_a" or (tag == "relationship" and len(words) > 1):
                edges.append((written, words[tag != "is_a"], tag if tag == "is_a" else words[0], None))
            elif tag in ("xref", "alt_id"):
                references.append((key, reference(words[0])))
            elif tag == "synonym" and (found := re.match(r'"(.+)" EXACT', value)):
                nodes.append(Node(written, key, found[1], fields.get("namespace")))
    name = engine.lookup(edges, source="STRING", target="STRING", relation="STRING", evidence="STRING")
    return Reading(f"SELECT * FROM {name}", nodes, references)


def omop(graph: spec.Graph, engine: Engine) -> Reading:
    source = spec.Source(file=graph.file)
    if "ancestor_concept_id" in map(fold, formats.open_source(source).header):
        table = open_vocabulary(
            engine, source, ["ancestor_concept_id", "descendant_concept_id", "min_levels_of_separation"]
        )
        direct = f"{whole('min_levels_of_separation')} = '1'"
        edges = _edges(table, whole("descendant_concept_id"), whole("ancestor_concept_id"), "'Is a'", where=direct)
    else:
        table = open_vocabulary(engine, source, ["concept_id_1", "concept_id_2", "relationship_id", "invalid_reason"])
        edges = _edges(
            table, whole("concept_id_1"), whole("concept_id_2"), "{relationship_id}", where="{invalid_reason} IS NULL"
        )
    ids = {row[0] for end in ("source", "target") for row in engine.rows(f"SELECT DISTINCT {end} FROM ({edges}) e")}
    nodes, references = {key: Node(key, node("omop", key)) for key in ids if key}, []
    if graph.nodes:
        columns = ["concept_id", "concept_name", "domain_id", "vocabulary_id", "concept_code"]
        for key, name, domain, system, code in open_vocabulary(engine, spec.Source(file=graph.nodes), columns).values(
            columns
        ):
            if found := nodes.get((key or "").removesuffix(".0")):
                nodes[found.written] = found._replace(name=name, type=domain)
                references.append((found.key, reference(f"{system}:{code}")))
    return Reading(edges, list(nodes.values()), references)


def cross_references(graph: spec.Graph, engine: Engine, reading: Reading) -> list[tuple[str, str]]:
    """From `map`: MRCONSO.RRF, Hetionet's file, or a table whose first column is a node and whose last is a code."""
    if umls.is_rrf(graph.map):
        table = umls.open_names(engine, graph.map)
        table.narrow(table.sql(f"{among('{sab}', _LINKED_VOCABULARIES)} AND {{code}} <> 'NOCODE'"))
        pairs = []
        for cui, vocabulary, code in table.values(["cui", "sab", "code"]):
            system = system_named(vocabulary)
            system = ICD9_PROCEDURES if system == ICD9 and re.match(r"\d\d(\.|$)", code) else system
            pairs.append((node("umls", cui), node(system, spelled(system, code))))
        return pairs
    source = spec.Source(file=graph.map)
    header = formats.open_source(source).header
    columns = [header[0], *(name for name in header if fold(name) in ("resource", "system")), header[-1]]
    keys = {found.written: found.key for found in reading.nodes}
    rows = Table(engine, source, columns).values(columns)
    return [(keys.get(row[0]) or _key(row[0]), reference(":".join(row[1:]))) for row in rows if all(row)]


READERS: dict[str, Callable[[spec.Graph, Engine], Reading]] = {
    "edges": edge_list,
    "semmeddb": semmeddb,
    "hetionet": hetionet,
    "primekg": primekg,
    "obo": obo,
    "omop": omop,
}

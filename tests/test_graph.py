import gzip

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import prepared, stay_study, stays, write
from hypothesis import given
from hypothesis import strategies as st

import phenoweave as pw
from phenoweave import engines, spec
from phenoweave.graph.knowledge import read_graphs


def walk_by_walk(adjacency, decay, longest):
    """Each walk adds decay^length over the product of the degrees of the nodes that it passes through."""
    total = np.zeros_like(adjacency)

    def extend(start, at, weight, length):
        for following in np.flatnonzero(adjacency[at]):
            total[start, following] += weight * decay
            if length < longest:
                extend(start, following, weight * decay / adjacency[following].sum(), length + 1)

    for start in range(len(adjacency)):
        extend(start, start, 1.0, 1)
    return total


def random_graph(seed, size, chance):
    upper = np.triu(np.random.default_rng(seed).random((size, size)) < chance, 1)
    return (upper | upper.T).astype(float)


@given(st.integers(0, 1000))
def test_gra_equals_its_series(seed):
    adjacency = sp.block_diag([random_graph(seed, 4, 0.6), [[0]], random_graph(seed + 1, 3, 0.7)]).toarray()
    np.testing.assert_allclose(pw.gra_similarity(adjacency, decay=0.05), walk_by_walk(adjacency, 0.05, 7), atol=1e-9)
    found = pw.gra_similarity(sp.csr_array(adjacency))
    series = sum(
        0.95**n * np.linalg.matrix_power(adjacency / np.maximum(adjacency.sum(0), 1), n - 1) @ adjacency
        for n in range(1, 500)
    )
    np.testing.assert_allclose(found, series, atol=1e-8)
    np.testing.assert_allclose(found.sum(1), adjacency.sum(1) * 19, atol=1e-7)


def test_some_nodes_within_the_stated_bound():
    adjacency, nodes = random_graph(0, 300, 0.01), np.arange(0, 300, 4)[::-1]
    degree = adjacency.sum(1)
    exact = (
        0.95 * np.linalg.solve(np.eye(300) - 0.95 * adjacency / np.maximum(degree, 1), adjacency)[np.ix_(nodes, nodes)]
    )
    error = np.abs(pw.gra_similarity(adjacency, nodes=nodes, tolerance=1e-3) - exact)
    assert (error <= 1e-3 * np.sqrt(np.outer(degree[nodes], degree[nodes])) + 1e-9).all()


@pytest.mark.parametrize("adjacency", [np.ones((2, 3)), -np.ones((2, 2)), np.full((2, 2), np.nan)])
def test_a_bad_adjacency_matrix(adjacency):
    with pytest.raises(pw.PhenoweaveError, match="adjacency"):
        pw.gra_similarity(adjacency)


def graph_of(*settings):
    with engines.opened() as engine:
        graph = read_graphs([spec.Graph(**one) for one in settings], engine)
    keys = list(graph.keys)
    edges = {" ".join(sorted((keys[a], keys[b]))) for a, b in zip(*graph.adjacency.nonzero())}
    return edges, lambda code, *names: (lambda way, nodes: (way, *(keys[n] for n in nodes)))(
        *graph.link(code, (), names)
    )


def test_semmeddb_with_mrconso(tmp_path):
    def row(pmid, predicate, subject, name, target, novelty=1):
        return f'1,1,"{pmid}","{predicate}","{subject}","{name}","phsu",1,"{target}","x","dsyn",{novelty},\\N,\\N,\\N\n'

    rows = [row(pmid, "TREATS", "C0000001|55|", 'caf\xe9 \\"a\\"|gene|', "C0000002") for pmid in (1, 2)]
    rows += [row(1, "TREATS", "C0000003", "once", "C0000002")] * 2 + ["broken,row\n"]
    rows += [
        row(pmid, *rest)
        for pmid in (1, 2)
        for rest in [("NEG_TREATS", "C0000004", "n", "C0000002"), ("TREATS", "C0000005", "n", "C0000002", 0)]
    ]
    (tmp_path / "p.csv.gz").write_bytes(gzip.compress("".join(rows).encode("latin-1")))
    (tmp_path / "MRCONSO.RRF").write_text("C0000002|ENG|P|L|PF|S|Y|A||||ICD10CM|PT|J45|Asthma|0|N||\n")
    edges, link = graph_of(
        {"format": "semmeddb", "file": tmp_path / "p.csv.gz", "map": tmp_path / "MRCONSO.RRF", "min_evidence": 2}
    )
    assert edges == {"umls:C0000001 umls:C0000002", "ncbi:55 umls:C0000002"}
    assert link("icd10cm:J45") == ("cross-reference", "umls:C0000002")
    assert link("icd10cm:J45909") == ("parent code", "umls:C0000002")
    assert link(":x", 'Café "a"') == ("name", "umls:C0000001")


def test_hetionet_obo_and_an_edge_list_merge(tmp_path):
    (tmp_path / "e.sif").write_text(
        "source\tmetaedge\ttarget\nCompound::DB1\tCtD\tDisease::DOID:1\nGene::7\tGaD\tDisease::DOID:1\n"
    )
    (tmp_path / "n.tsv").write_text("id\tname\tkind\nCompound::DB1\tLisinopril\tCompound\n")
    (tmp_path / "x.tsv").write_text("doid_code\tdoid_name\tresource\tresource_id\nDOID:1\th\tICD9\t401-405.99\n")
    (tmp_path / "d.obo").write_text(
        "[Term]\nid: DOID:1\nname: hypertension\nis_a: DOID:2 ! x\nxref: UMLS_CUI:C0020538\n\n[Term]\nid: DOID:2\n\n[Term]\nid: DOID:3\nis_a: DOID:2\nis_obsolete: true\n"
    )
    write(tmp_path, uses="drug,disease\n17767,C0020538")
    edges, link = graph_of(
        {
            "format": "hetionet",
            "file": tmp_path / "e.sif",
            "nodes": tmp_path / "n.tsv",
            "map": tmp_path / "x.tsv",
            "types": ["Compound", "Disease"],
        },
        {"format": "obo", "file": tmp_path / "d.obo"},
        {
            "file": tmp_path / "uses.csv",
            "columns": {"source": "drug", "target": "disease"},
            "prefixes": {"source": "rxnorm"},
        },
    )
    assert edges == {"doid:1 drugbank:DB1", "doid:1 doid:2", "doid:1 umls:C0020538", "rxnorm:17767 umls:C0020538"}
    assert link("icd9cm:40390") == ("parent code", "doid:1")
    assert link(":x", "lisinopril 10 mg tablet") == ("name", "drugbank:DB1")


def test_primekg_and_omop(tmp_path):
    write(
        tmp_path,
        kg="""
            relation,display_relation,x_index,x_id,x_type,x_name,x_source,y_index,y_id,y_type,y_name,y_source
            indication,i,0,DB1,drug,a,DrugBank,1,5_6,disease,b,MONDO_grouped
            contraindication,c,2,DB2,drug,c,DrugBank,1,5_6,disease,b,MONDO_grouped
            disease_phenotype_negative,n,1,5_6,disease,b,MONDO_grouped,3,5,effect/phenotype,d,HPO""",
        concept_ancestor="ancestor_concept_id,descendant_concept_id,min_levels_of_separation\n1.0,2.0,1.0\n1,3,2",
        concept_relationship="concept_id_1,concept_id_2,relationship_id,invalid_reason\n4,2,Maps to,\n5,2,Maps to,D",
        concept="concept_id,concept_name,domain_id,vocabulary_id,concept_code\n4,HF,Condition,ICD10CM,I50.9",
    )
    assert len(graph_of({"format": "primekg", "file": tmp_path / "kg.csv"})[0]) == 2
    assert graph_of({"format": "primekg", "file": tmp_path / "kg.csv", "relations": "indication"})[0] == {
        "drugbank:DB1 mondo:0000005"
    }
    edges, link = graph_of(
        *(
            {"format": "omop", "file": tmp_path / f"concept_{n}.csv", "nodes": tmp_path / "concept.csv"}
            for n in ("ancestor", "relationship")
        )
    )
    assert (edges, link("icd10cm:I509")) == ({"omop:1 omop:2", "omop:2 omop:4"}, ("cross-reference", "omop:4"))


def test_a_graph_that_links_to_nothing_is_an_error(tmp_path):
    write(tmp_path, edges="source,target\nfoo,bar")
    with pytest.raises(pw.PhenoweaveError, match="links to none"):
        prepared(stay_study(*stays(), graph=[{"file": tmp_path / "edges.csv"}]))


@pytest.mark.parametrize(
    ("method", "true"), [("gra", True), ("adjacency", True), ("transe", True), ("shuffled", False)]
)
def test_neighbours_share_a_subtype_except_in_the_shuffled_control(world, method, true):
    from phenoweave.simulate.world import SUBTYPES

    subtype = {f"icd10cm:{code.replace('.', '')}": s.name for s in SUBTYPES for code in s.conditions}
    study = pw.Study.read(world / "study.yaml").settings() | {
        "graph": [{"file": world / "graph.csv"}],
        "graph_as": method,
        "views": {"dx": {"kind": "diagnosis"}},
    }
    views = prepared(pw.Study(**study)).views
    similar, rows = views.matrices["dx.graph"], views.matrices["dx"].column_ids
    cells = similar.values.tocoo()
    same = [subtype.get(rows[i]) == subtype[similar.column_ids[j]] for i, j in zip(*cells.coords)]
    assert (np.average(same, weights=cells.data * np.isin(rows[cells.row], list(subtype))) > 0.7) == true
    assert 0.4 < views.coverage["dx"]["events"]["cross-reference"] / sum(views.coverage["dx"]["events"].values()) < 0.8

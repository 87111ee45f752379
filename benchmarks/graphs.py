"""What a knowledge graph adds, and GRA on a graph of SemMedDB's size. Usage: graphs.py [JOB...]"""

import json
import sys
import time
from functools import partial

import numpy as np
from harness import SHARED, WORK, chosen, exported, publish, run, timed, variant, yardstick

DATA = SHARED / "data"
ROWS, NODES, USED = 10_000_000, 300_000, 5_000


def real_graphs():
    """Hetionet, the Disease Ontology and LabeledIn. The ontology's table names parents by label, so it is given ids."""
    import pandas as pd

    tree = pd.read_csv(DATA / "disease_ontology/HumanDO.tsv.gz", sep="\t")
    parents = tree.assign(parent=tree.subClassOf.str.split("|")).explode("parent")
    edges = {
        "source": parents.id,
        "source_name": parents.label,
        "target": parents.parent.map(dict(zip(tree.label, tree.id))),
    }
    pd.DataFrame(edges).dropna().to_csv(WORK / "disease_ontology.csv", index=False)
    hetionet = {"file": "edges-5k.sif.gz", "nodes": "hetionet-v1.0-nodes.tsv.gz", "map": "xrefs-prop-slim.tsv.gz"}
    columns = {
        "source": "rxnorm_id",
        "source_name": "rxnorm_name",
        "target": "disease_cui",
        "target_name": "disease_mesh_name",
    }
    return [
        {"format": "hetionet"} | {key: DATA / "hetionet" / name for key, name in hetionet.items()},
        {"file": WORK / "disease_ontology.csv", "map": DATA / "disease_ontology/allXREFinDO.tsv.gz"},
        {"file": DATA / "labeledin/indications.tsv.gz", "columns": columns, "prefixes": {"source": "rxnorm"}},
    ]


def study_of(task):
    if task != "eicu_demo":
        return exported(task)
    (WORK / task).mkdir(parents=True, exist_ok=True)
    (study := WORK / task / "study.yaml").write_text(
        f"data: {{format: eicu, path: {DATA / task}}}\npredict: {{label: {{outcome: death}}, at: 24h}}\n"
    )
    return study


def gain(task):
    graphs, cells = real_graphs(), []
    settings = {
        "none": {"graph": "none"},
        "icd": {},
        "gra": {"graph": graphs},
        "shuffled": {"graph": graphs, "graph_as": "shuffled"},
    }
    for name, changes in settings.items():
        out, _ = run(variant(study_of(task), f"graph-{name}", **changes))
        results = json.loads((out / "results.json").read_text())
        score = (
            results["prediction"]["metrics"]["blend"]["auroc"]["value"]
            if task == "eicu_demo"
            else yardstick("score.py", task, out).result["accuracy"]
        )
        cells.append(f"{score:.3f}")
    linked = ", ".join(
        f"{view['view']} {1 - view['events']['none']:.0%}"
        for view in results["data"]["graph"]
        if view["events"]["none"] not in (None, 1)
    )
    header = ["Task", "No graph", "ICD hierarchies", "Plus the three graphs", "Those shuffled", "Events linked"]
    publish("graph-gain", header, [[f"`{task}`, {'AUROC' if task == 'eicu_demo' else 'accuracy'}", *cells, linked]])


def write_predications():
    """Made-up predications whose nodes' degrees have a heavy tail, as a literature graph's do."""
    import pyarrow as pa
    import pyarrow.csv

    rng, ids = np.random.default_rng(0), pa.array([f"C{i:07}" for i in range(NODES)])
    with (WORK / "predication.csv").open("wb") as file:
        for _ in range(ROWS // 10**6):
            article, ones = rng.integers(10**7, size=10**6), np.ones(10**6, int)
            words = pa.array(["TREATS", "CAUSES", "ISA", "NEG_TREATS"]).take(
                rng.choice(4, 10**6, p=[0.4, 0.3, 0.25, 0.05])
            )
            ends = [ids.take((rng.random(10**6) ** 3 * NODES).astype(int)) for _ in range(2)]
            columns = [
                ones,
                ones,
                article,
                words,
                *(c for end in ends for c in (end, end, pa.repeat("dsyn", 10**6), ones)),
                ones,
                ones,
                ones,
            ]
            pyarrow.csv.write_csv(
                pa.table(columns, list(map(str, range(15)))), file, pyarrow.csv.WriteOptions(include_header=False)
            )


def solve():
    import scipy.sparse as sp
    from scipy.sparse.linalg import cg

    from phenoweave import engines, spec
    from phenoweave.graph.gra import default_tolerance, gra_similarity
    from phenoweave.graph.knowledge import read_graphs

    began = time.perf_counter()
    with engines.opened() as engine:
        adjacency = read_graphs([spec.Graph(format="semmeddb", file=WORK / "predication.csv")], engine).adjacency
    read, nodes = time.perf_counter(), np.random.default_rng(0).choice(adjacency.shape[0], USED, replace=False)
    similarity = gra_similarity(adjacency, nodes=nodes)
    solved, root = time.perf_counter(), np.sqrt(adjacency.sum(1, dtype=float))
    system = sp.eye_array(len(root)) - 0.95 * sp.diags_array(1 / np.maximum(root, 1)) @ adjacency @ sp.diags_array(
        1 / np.maximum(root, 1)
    )
    bound, units, plain = (
        default_tolerance(adjacency, USED),
        [np.arange(len(root)) == node for node in nodes[:10]],
        time.perf_counter(),
    )
    for unit in units:
        cg(system, unit * 1.0, rtol=bound * 0.05)
    each, exact = (time.perf_counter() - plain) / len(units), cg(system, units[0] * 1.0, rtol=1e-12)[0] - units[0]
    error = np.abs(similarity[0] / root[nodes].clip(1) / root[nodes[0]] - exact[nodes]).max()
    print(
        json.dumps(
            {
                "read": read - began,
                "solve": solved - read,
                "scipy": each * USED,
                "bound": bound,
                "error": error,
                "edges": adjacency.nnz // 2,
            }
        )
    )


def scale():
    timed(sys.executable, __file__, "write_predications")
    took = timed(sys.executable, __file__, "solve")
    found = took.result
    rows = [
        ["Reading the file", f"{found['read']:.0f} s, to {found['edges']:,} distinct edges"],
        ["GRA for 5,000 nodes", f"{found['solve']:.0f} s"],
        ["SciPy's conjugate gradients to the same bound, from 10 nodes", f"{found['scipy']:.0f} s"],
        ["Error bound, and the largest error in one row", f"{found['bound']:g} and {found['error']:.0e}"],
        ["Peak memory of the process", f"{took.megabytes:,.0f} MB"],
    ]
    publish("graph-scale", ["Step", "Result"], rows)


if __name__ == "__main__":
    jobs = {task: partial(gain, task) for task in ("eicu_demo", "notes-specialty", "nhds-chapter-few")} | {
        "scale": scale
    }
    chosen(jobs | ({"write_predications": write_predications, "solve": solve} if sys.argv[1:] else {}))

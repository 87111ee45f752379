"""The second paper's comparison: its baselines over its values of k, and DCAE over alpha."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_mutual_info_score, silhouette_score

from phenoweave.collection import Collection
from phenoweave.models import partitions
from phenoweave.models.dcae import DCAE
from phenoweave.progress import task
from phenoweave.subtypes.features import as_published
from phenoweave.subtypes.maps import project

KS = (2, 5, 9, 13, 17, 21)
ALPHAS = tuple(step / 10 for step in range(11))
_TREE_ROWS = 5_000


def _components(data: Collection, seed: int) -> np.ndarray:
    values = sp.hstack([matrix.values for matrix in data.touching(data.entity).values()], format="csr")
    size = min(256, min(values.shape) - 1)
    if size < 1:
        return values.toarray()
    solver = "covariance_eigh" if values.shape[1] <= 4_000 else "arpack"
    return PCA(size, svd_solver=solver, random_state=seed).fit_transform(values).astype(np.float32)


def agglomerative(points: np.ndarray, ks: list[int], seed: int) -> list[np.ndarray]:
    """Ward's tree on a sample; every row then joins the cluster with the nearest mean."""
    some = points[partitions.sample(len(points), _TREE_ROWS, seed)]
    tree = linkage(some, "ward")
    cuts = [fcluster(tree, k, "maxclust") - 1 for k in ks]
    return (
        cuts
        if len(some) == len(points)
        else [partitions.nearest(points, partitions.means(some, cut, cut.max() + 1)) for cut in cuts]
    )


def _clusterings(
    data: Collection, ks: list[int], epochs: int | None, **shared: Any
) -> Iterator[tuple[str, int, float | None, np.ndarray, np.ndarray]]:
    """Each method, k and alpha, with its labels and the space in which it clustered."""
    published, seed = as_published(data), shared["random_state"]
    points = _components(published, seed)
    paper = DCAE(recipe="paper", epochs=epochs, pretrain_epochs=epochs, **shared).pretrain(published)
    untrained = DCAE(recipe="paper", alpha=1.0, epochs=epochs, **shared).pretrain(published)
    default, codes = DCAE(**shared).pretrain(data), paper.transform(published)
    for k, tree_labels in zip(ks, agglomerative(points, ks, seed)):
        yield "PCA + k-means", k, None, partitions.kmeans(points, k, seed, n_init=3).labels_, points
        yield "Agglomerative", k, None, tree_labels, points
        yield "Consensus", k, None, partitions.consensus(points, k, seed, runs=15), points
        yield "Autoencoder + k-means", k, None, partitions.kmeans(codes, k, seed, n_init=3).labels_, codes
        for name, start, source in (
            ("DC", untrained, published),
            ("DCAE", paper, published),
            ("DCAE, default recipe", default, data),
        ):
            model = start.clustered(source, n_clusters=k)
            yield name, k, None, model.labels_, model.transform(source)
    for alpha in ALPHAS:
        model = paper.clustered(published, n_clusters=ks[-1], alpha=alpha)
        yield "DCAE", ks[-1], alpha, model.labels_, model.transform(published)


def _against(reference: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """The reference's first class is the cases."""
    known = reference >= 0
    if not known.any():
        return {}
    table = np.zeros((labels.max() + 1, reference.max() + 1), int)
    np.add.at(table, (labels[known], reference[known]), 1)
    found = {
        "majority": int(table.max(1).sum()),
        "ami": float(adjusted_mutual_info_score(reference[known], labels[known])),
    }
    return found | {"case_dominated": int((2 * table[:, 0] > table.sum(1)).sum())}


def run_grid(data: Collection, reference: np.ndarray, epochs: int | None, seed: int, device: str) -> dict[str, Any]:
    ks = [k for k in KS if k <= max(2, len(data) // 10)]
    rows, maps, some = [], {}, partitions.sample(len(data), 3_000, seed)
    with task("The second paper's grid", 7 * len(ks) + len(ALPHAS)) as advance:
        for method, k, alpha, labels, space in _clusterings(data, ks, epochs, random_state=seed, device=device):
            separable = 1 < len(np.unique(labels[some])) < len(some)
            silhouette = float(silhouette_score(space[some], labels[some])) if separable else np.nan
            rows.append(
                {"method": method, "k": k, "alpha": alpha, "silhouette": silhouette} | _against(reference, labels)
            )
            if k == ks[-1] and alpha is None and method in ("PCA + k-means", "Autoencoder + k-means", "DC", "DCAE"):
                maps[method] = [*project(space, seed), labels.astype(np.int32)]
            advance()
    return {"rows": rows, "maps": maps}

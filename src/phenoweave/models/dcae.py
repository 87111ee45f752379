"""Deep clustering with an autoencoder embedding."""

import copy
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import ClusterMixin

from phenoweave.errors import PhenoweaveError
from phenoweave.models import partitions
from phenoweave.models.base import Estimator
from phenoweave.models.feeding import Feed
from phenoweave.models.inputs import Inputs, Rows
from phenoweave.models.neural import encoder_state
from phenoweave.models.nn import runtime
from phenoweave.models.nn.checkpoints import to_tensors
from phenoweave.models.nn.loop import Schedule, train
from phenoweave.models.nn.networks import Clustering
from phenoweave.models.recipes import DCAE_RECIPES, LARGE, SETTINGS, Recipe

_STEPS = 240
_JOINED = 32
_EPOCH_ROWS = 100_000


def _members(inputs: Inputs, rows: int) -> int:
    """With many features, most of them rare, autoencoders disagree more, and more of them are needed."""
    if inputs.frequency is None:
        return 1
    return 3 if rows < LARGE else int(np.clip(len(inputs.frequency) // 400, 3, 10))


class DCAE(ClusterMixin, Estimator):
    """Learns an embedding and clusters in it together. A setting that is left out comes from the recipe.

    Args:
        n_clusters: How many clusters. They are numbered from the largest.
        recipe: "default", or "paper" for the published network and optimiser.
        alpha: The weight of the clustering loss; reconstruction gets the rest. At 1 this is the paper's DC.
        entity: Whose rows are clustered; by default those of the first matrix.
        n_members: Autoencoders, each from its own seed, whose embeddings are joined: 3 to 10, or the paper's 1.
        n_components: The size of each one's embedding under the default recipe.
        widths: The encoder's layers under the paper's.
        noise: The share of inputs that are masked.
        holdout: The share of rows that training does not see: none, or the paper's half.
        pretrain_epochs: Passes with the reconstruction loss alone.
        epochs: Passes with both losses.
        batch_size: Rows in a step.
        learning_rate: Adam's highest step size.
        l1: The weight of the weights' absolute sum.
        device: "auto", "cpu" or "cuda".
        random_state: Seeds the weights, batches, masks and starting centres.

    Attributes:
        labels_: Each training row's cluster.
        cluster_centers_: The centres, in the embedding.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        recipe: str = "default",
        alpha: float = 0.3,
        entity: str | None = None,
        n_members: int | None = None,
        n_components: int | None = None,
        widths: Any = None,
        noise: float | None = None,
        holdout: float | None = None,
        pretrain_epochs: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        l1: float | None = None,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.recipe = recipe
        self.alpha = alpha
        self.entity = entity
        self.n_members = n_members
        self.n_components = n_components
        self.widths = widths
        self.noise = noise
        self.holdout = holdout
        self.pretrain_epochs = pretrain_epochs
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.l1 = l1
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        return self.pretrain(X)._cluster(X)

    def clustered(self, X: Any, **settings: Any) -> Self:
        """A copy of a pretrained model, finished on the same data with other settings, such as `n_clusters`."""
        return copy.deepcopy(self).set_params(**settings)._cluster(X)

    def _train(
        self, network: Clustering, feed: Feed, rows: np.ndarray, schedule: Schedule, seed: int, title: str
    ) -> list[float]:
        most = _EPOCH_ROWS if self.recipe_.pooled else None
        return train(
            network, lambda rng: ({0: b} for b in feed.epoch(rows, schedule.steps, rng, most)), schedule, seed, title
        )

    def _schedule(self, rows: int, steps: int, epochs: int | None) -> Schedule:
        recipe = self.recipe_
        if recipe.pooled:
            rows = min(rows, _EPOCH_ROWS)
            recipe = recipe.changed(batch_size=recipe.batch_size or int(np.clip(rows // 10, 16, 1024)))
        return recipe.schedule(rows, steps, 1, epochs)

    def _fitted_rows(self, size: int) -> np.ndarray:
        holdout = self.holdout if self.holdout is not None else 0.0 if self.recipe_.pooled else 0.5
        return partitions.sample(size, max(round(size * (1 - holdout)), self.n_clusters, 2), self.seed_)

    def pretrain(self, X: Any) -> Self:
        """The first half of `fit`: learn the embedding without clusters. `transform` works after it."""
        data, entity = self._training_data(X)
        recipe = DCAE_RECIPES[self.recipe].changed(**self._given(SETTINGS))
        inputs = recipe.inputs(data, entity)
        # Codes get no residual block: with one, the embedding also holds which codes were shown, and clusters blur.
        if recipe.pooled and inputs.numeric:
            recipe = recipe.changed(
                depth=1, n_components=self.n_components or 64, learning_rate=self.learning_rate or 5e-3
            )
        self.recipe_, self.inputs_, self.seed_ = recipe, inputs, runtime.agreed(self._seed())
        feed = recipe.feed(Rows(inputs, data), device := runtime.device_named(self.device))
        rows, members = self._fitted_rows(len(feed.rows)), []
        epochs = 0 if self.alpha == 1 and self.pretrain_epochs is None else recipe.pretrain_epochs
        for seed in range(self.seed_, self.seed_ + (self.n_members or _members(inputs, len(rows)))):
            with runtime.seeded(seed):
                members.append(recipe.autoencoder(inputs))
            alone = Clustering(members[-1:], None, torch.zeros(0, 0), 0.0, not recipe.pooled).to(device).eval()
            if epochs != 0:
                self._train(alone, feed, rows, self._schedule(len(rows), _STEPS, epochs), seed, "Pretraining")
        projection = None
        if recipe.pooled or len(members) > 1:
            some = rows[partitions.sample(len(rows), partitions.SAMPLE, self.seed_)]
            codes = feed.apply(
                lambda batch: torch.cat([member(batch) for member in members], 1), some, shared=True
            ).astype(float)
            leading = np.linalg.eigh(codes.T @ codes)[1][:, ::-1][:, :_JOINED]
            projection = torch.tensor(runtime.agreed(leading.copy()), dtype=torch.float32)
        self.network_ = Clustering(members, projection, torch.zeros(0, 0), 0.0, not recipe.pooled).to(device).eval()
        return self

    def _start(self, feed: Feed, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Starting centres from a sample of the rows, and every row's fixed cluster if those are not round."""
        k, some = self.n_clusters, rows[partitions.sample(len(rows), partitions.SAMPLE, self.seed_)]
        codes = feed.apply(self.network_.embed, some, shared=True)
        if not self.recipe_.pooled:
            return partitions.kmeans(codes, k, self.seed_, n_init=3).cluster_centers_, None
        labels, members = partitions.consensus(codes, k, self.seed_, max(30, 8 * len(self.network_.autoencoders))), None
        if (
            not self.inputs_.coded
            and (found := partitions.linked(np.nan_to_num(feed.rows.numbers(some)), labels, k, self.seed_)) is not None
        ):
            labels, members = found, np.full(len(feed.rows), -1)
            members[some] = labels
        return partitions.means(codes, labels, k), members

    def _cluster(self, X: Any) -> Self:
        self._check_settings()
        self.recipe_ = self.recipe_.changed(**self._given(("noise", "epochs", "batch_size", "learning_rate", "l1")))
        feed = self.recipe_.feed(self._rows(X), device := runtime.device_named(self.device))
        if self.n_clusters > len(feed.rows):
            raise PhenoweaveError(
                f"n_samples={len(feed.rows)} should be >= n_clusters={self.n_clusters}. Ask for fewer."
            )
        recipe, rows = self.recipe_, self._fitted_rows(len(feed.rows))
        centres, members = runtime.agreed(self._start(feed, rows))
        autoencoders: Any = list(self.network_.autoencoders)
        projection = self.network_.projection
        network = self.network_ = Clustering(
            autoencoders, projection, torch.tensor(centres), self.alpha, not recipe.pooled
        ).to(device)
        taught = rows
        if members is not None:
            network.members, taught = torch.from_numpy(members).to(device), np.flatnonzero(members >= 0)
        schedule = self._schedule(len(taught), _STEPS if members is not None else _STEPS // 10, recipe.epochs)
        if recipe.pooled and members is None:
            schedule = replace(schedule, rate=schedule.rate / 40)
        self.loss_curve_ = (
            self._train(network, feed, taught, schedule, self.seed_, "Clustering") if self.n_clusters > 1 else []
        )
        network.members = None

        codes = feed.apply(network.embed, shared=True)
        some = codes[rows[partitions.sample(len(rows), _EPOCH_ROWS, self.seed_)]]
        centres = partitions.kmeans(
            some, self.n_clusters, self.seed_, init=network.centres.cpu().numpy()
        ).cluster_centers_
        labels = partitions.nearest(some, centres)
        self.cluster_centers_ = centres[np.argsort(-np.bincount(labels, minlength=len(centres)), kind="stable")]
        self.variance_ = max(float(np.square(some - centres[labels]).mean()), 1e-9)
        self.labels_ = partitions.nearest(codes, self.cluster_centers_)
        return self

    @property
    def _n_features_out(self) -> int:
        projection = self.network_.projection
        return int(self.network_.autoencoders[0].size if projection is None else projection.shape[1])  # type: ignore[arg-type]

    def _embed(self, X: Any) -> np.ndarray:
        rows, device = self._rows(X), runtime.device_named(self.device)
        return Feed(rows, device).apply(self.network_.to(device).eval().embed)

    def transform(self, X: Any) -> np.ndarray:
        """Each row's embedding."""
        return self._embed(X)

    def predict(self, X: Any) -> np.ndarray:
        return partitions.nearest(self._embed(X), self.cluster_centers_)

    def memberships(self, embedding: np.ndarray) -> np.ndarray:
        """How surely each embedded row belongs to each cluster, were the clusters round Gaussians of one spread."""
        return softmax(-partitions.distances(embedding, self.cluster_centers_) / (2 * self.variance_), 1)

    def score(self, X: Any, y: Any = None) -> float:
        """The share of the embedding's variance that lies between clusters, which shrinking it does not raise."""
        codes = self._embed(X)
        return float(
            1 - partitions.distances(codes, self.cluster_centers_).min(1).mean() / max(codes.var(0).sum(), 1e-12)
        )

    def _learned(self) -> dict[str, Any]:
        projection = self.network_.projection
        return {
            "recipe": asdict(self.recipe_),
            "encoders": [encoder_state(member) for member in self.network_.autoencoders],
            "projection": None if projection is None else projection.cpu().numpy(),
            "centres": self.cluster_centers_,
            "variance": self.variance_,
        }

    def _restore(self, learned: dict[str, Any]) -> None:
        self.recipe_, self.cluster_centers_, self.variance_ = (
            Recipe(**learned["recipe"]),
            learned["centres"],
            learned["variance"],
        )
        with runtime.seeded(0):
            members = [self.recipe_.autoencoder(self.inputs_) for _ in learned["encoders"]]
        for member, weights in zip(members, learned["encoders"]):
            member.decoder.clear()
            member.load_state_dict(to_tensors(weights))
        projection = None if learned["projection"] is None else torch.tensor(learned["projection"])
        self.network_ = Clustering(members, projection, torch.tensor(self.cluster_centers_), self.alpha, False).eval()

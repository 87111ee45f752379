"""The sparse losses and their gradients, against plain dense statements of the papers' formulas."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.nn import functional as F

import phenoweave as pw
from phenoweave.models.inputs import Inputs, Rows
from phenoweave.models.neural import Trainer
from phenoweave.models.nn.cells import Cells
from phenoweave.models.nn.losses import squared_error, surprise
from phenoweave.models.nn.networks import Clustering, Head
from phenoweave.models.recipes import DCAE_RECIPES, DCMF_RECIPES

CPU = torch.device("cpu")


def sparse(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.random((rows, columns)) * (rng.random((rows, columns)) < 0.3)).astype(np.float32)


def agree(ours, dense, parameters):
    parameters = list(parameters)
    torch.testing.assert_close(ours, dense.to(ours.dtype), rtol=1e-4, atol=1e-6)
    for one, other in zip(*(torch.autograd.grad(loss, parameters, retain_graph=True) for loss in (ours, dense))):
        torch.testing.assert_close(one, other, rtol=1e-3, atol=2e-5 * max(1, ours.item()))


@pytest.mark.parametrize("rows", [3, 40])
def test_squared_error_with_missing_cells(rows):
    values, missing = sparse(rows, 11), sparse(rows, 11, 1) > 0.7
    values[missing] = 0
    u, v = (torch.randn(n, 5, generator=torch.Generator().manual_seed(n), requires_grad=True) for n in (rows, 11))
    ours = squared_error(Cells.of(sp.csr_array(values), CPU), u, v, Cells.of(sp.csr_array(missing.astype("f4")), CPU))
    agree(ours, ((torch.tensor(values) - u @ v.T)[~torch.tensor(missing)] ** 2).sum(), (u, v))


def test_the_softmax_likelihood():
    values = sparse(9, 14)
    u, v, b = (
        torch.randn(*shape, generator=torch.Generator().manual_seed(1), requires_grad=True)
        for shape in ((9, 4), (14, 4), (14,))
    )
    agree(
        surprise(Cells.of(sp.csr_array(values), CPU), u, v, b),
        -(torch.tensor(values) * (u @ v.T + b).log_softmax(1)).sum(),
        (u, v, b),
    )


def densely(autoencoder, inputs):
    """The codes and the reconstruction of a mirrored autoencoder."""
    codes = autoencoder.layers(inputs @ torch.cat(list(autoencoder.first)) + autoencoder.bias)
    last = torch.cat(list(autoencoder.decoder["last"]))
    return codes, autoencoder.decoder["layers"](codes) @ last[:, :-1].T + last[:, -1]


def whole(feed):
    return next(feed.epoch(np.arange(len(feed.rows)), 1, np.random.default_rng(0)))


def test_supervised_dcmf():
    x, y, s = sparse(30, 12), sparse(12, 7, 1), sparse(12, 12, 2)
    s = s + s.T
    data = pw.Collection(
        {"x": pw.Matrix(x, "patient", "code"), "y": pw.Matrix(y, "code", "drug"), "s": pw.Matrix(s, "code", "code")}
    )
    trainer = Trainer(DCMF_RECIPES["paper"].changed(n_components=3), data, Inputs.plain(data, "patient"), True, CPU, 0)
    network = trainer.network
    network.head, network.labels = Head(3, 2, "classes"), torch.tensor([0, 1, -1] * 10)
    x, y, s = map(torch.tensor, (x, y, s))
    inputs = [x, torch.cat([x.T, y, s], 1), y.T]
    (patients, codes, drugs), outputs = zip(*map(densely, network.entities, inputs))
    dense = sum(map(F.mse_loss, outputs, inputs)) + F.cross_entropy(
        network.head(patients), network.labels, ignore_index=-1
    )
    dense = dense + F.mse_loss(patients @ codes.T, x) + F.mse_loss(codes @ drugs.T, y) + F.mse_loss(codes @ codes.T, s)
    agree(network(dict(enumerate(map(whole, trainer.feeds)))), dense, network.parameters())


@pytest.mark.parametrize("alpha", [0.3, 1.0])
def test_dcae_and_dc(alpha):
    x, recipe = sparse(20, 9), DCAE_RECIPES["paper"].changed(widths=[8, 4])
    data = pw.Collection({"x": pw.Matrix(x, "patient", "code")})
    inputs = Inputs.plain(data, "patient")
    torch.manual_seed(0)
    autoencoder, centres = recipe.autoencoder(inputs), torch.cat([torch.rand(3, 4), torch.full((1, 4), 50.0)])
    network = Clustering([autoencoder], None, centres.clone(), alpha, summed=True)
    codes, output = densely(autoencoder, torch.tensor(x))
    distance, nearest = (torch.cdist(codes, centres) ** 2).min(1)
    dense = alpha * distance.sum() + (1 - alpha) * ((output - torch.tensor(x)) ** 2).sum()
    agree(
        network({0: whole(recipe.feed(Rows(inputs, data), CPU))}),
        dense,
        [p for n, p in network.named_parameters() if alpha < 1 or "decoder" not in n],
    )
    network.finish_epoch()
    for cluster in nearest.unique():
        torch.testing.assert_close(network.centres[cluster], codes[nearest == cluster].mean(0))
    assert torch.cdist(network.centres[3:], codes).min() < 1e-3, "an empty cluster is reseeded at a row"


def test_cmf_reaches_the_known_optimum_of_one_matrix():
    x, ridge = sparse(60, 25), 0.5
    sizes = np.linalg.svd(x, compute_uv=False)
    best = (sizes[4:] ** 2).sum() + (ridge * (2 * sizes[:4] - ridge)).sum()
    model = pw.CMF(4, regularization=ridge, tol=1e-7, max_iter=300, random_state=0).fit(x)
    assert model.objective_[-1] == pytest.approx(best, rel=1e-3)
    np.testing.assert_allclose(model.transform(x), model.embeddings_["row"], atol=0.01)


def test_cmf_fills_in_missing_cells():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(80, 3)) @ rng.normal(size=(3, 30))
    seen = np.where(rng.random(truth.shape) < 0.3, np.nan, truth)
    model = pw.CMF(3, regularization=0.01, tol=1e-6, random_state=0).fit(seen)
    np.testing.assert_allclose(model.transform(seen) @ model.embeddings_["column"].T, truth, atol=0.05)

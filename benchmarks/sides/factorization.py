"""DCMF beside the same network in dense PyTorch, and CMF beside cmfrec."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from shared import answer, clocked

RANK, RIDGE = 64, 1.0
WIDTHS, STEPS = [256, 128, 100], 25


def our_epoch():
    """A whole fit, which also builds the networks and embeds both entities."""
    import phenoweave as pw

    terms, model = sp.load_npz("terms.npz"), pw.DCMF(recipe="paper", epochs=1, random_state=0)
    return {"seconds": clocked(lambda: model.fit(terms))[1]}


def their_epoch():
    """The same widths, batches and losses. Only the steps are timed."""
    import torch
    from torch import nn
    from torch.nn import functional as F

    def stack(sizes):
        return nn.Sequential(*(part for a, b in pairwise(sizes) for part in (nn.Linear(a, b), nn.Tanh())))

    terms = torch.from_numpy(sp.load_npz("terms.npz").toarray())
    sides = [terms, terms.T.contiguous()]
    encoders = nn.ModuleList(stack([side.shape[1], *WIDTHS]) for side in sides)
    decoders = nn.ModuleList(stack([*WIDTHS[::-1], side.shape[1]])[:-1] for side in sides)
    optimiser = torch.optim.Adam([*encoders.parameters(), *decoders.parameters()], 3e-3)
    with torch.no_grad():
        latest = [encoder(side) for encoder, side in zip(encoders, sides)]

    def epoch():
        for batches in zip(*(torch.randperm(len(side)).tensor_split(STEPS) for side in sides)):
            loss = 0
            for i, rows in enumerate(batches):
                codes = encoders[i](cells := sides[i][rows])
                loss += F.mse_loss(decoders[i](codes), cells) + F.mse_loss(codes @ latest[1 - i].clone().T, cells)
                latest[i][rows] = codes.detach()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    return {"seconds": clocked(epoch)[1]}


def objective(codes, rows, columns):
    rows, columns = rows.astype(float), columns.astype(float)
    error = (
        codes.power(2).sum() - 2 * ((codes @ columns) * rows).sum() + ((rows.T @ rows) * (columns.T @ columns)).sum()
    )
    return error + RIDGE * ((rows**2).sum() + (columns**2).sum())


def best_of_three(fit, codes):
    factors, seconds = min((clocked(fit) for _ in range(3)), key=lambda trial: trial[1])
    return {"seconds": seconds, "objective": objective(codes, *factors)}


def our_fit(goal):
    """With the fewest sweeps that reach the peer's objective."""
    import phenoweave as pw

    codes, model = sp.load_npz("codes.npz"), pw.CMF(RANK, regularization=RIDGE, tol=0, random_state=0)
    model.set_params(max_iter=1 + int(np.flatnonzero(np.array(model.fit(codes).objective_) <= float(goal))[0]))
    return best_of_three(lambda: list(model.fit(codes).embeddings_.values()), codes)


def their_fit():
    import cmfrec

    codes = sp.load_npz("codes.npz")
    plain = {"user_bias": False, "item_bias": False, "center": False, "precompute_for_predictions": False}
    model, cells = cmfrec.CMF(RANK, RIDGE, NA_as_zero=True, verbose=False, **plain), codes.tocoo()
    return best_of_three(lambda: (model.fit(cells).A_, model.B_), codes)


answer(our_epoch, their_epoch, our_fit, their_fit)

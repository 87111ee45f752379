"""DCAE and ClustPy's DCN, on counts of three-character codes."""

import sys
import types

import numpy as np
import scipy.sparse as sp
from shared import answer, clocked
from sklearn.metrics import adjusted_mutual_info_score

COUNTS, K, WIDTHS = sp.load_npz("counts.npz"), 21, [1024, 512, 256]


def deep():
    # ClustPy imports torchvision for images alone.
    empty = types.ModuleType("torchvision")
    empty.Weights = empty.WeightsEnum = object
    sys.modules |= dict.fromkeys(["torchvision", "torchvision.models", "torchvision.models._api"], empty)
    import clustpy.deep

    return clustpy.deep


def an_epoch(fit):
    """What two more epochs with both losses add to a fit, halved."""
    short, long = (clocked(lambda n=n: fit(n))[1] for n in (1, 3))
    return {"seconds": (long - short) / 2}


def our_epoch():
    import phenoweave as pw

    start = pw.DCAE(K, recipe="paper", holdout=0, pretrain_epochs=1, random_state=0).pretrain(COUNTS)
    return an_epoch(lambda epochs: start.clustered(COUNTS, epochs=epochs))


def their_epoch():
    import torch

    clustpy, dense = deep(), COUNTS.toarray()
    layers = [dense.shape[1], *WIDTHS]
    network = clustpy.neural_networks.FeedforwardAutoencoder(layers, True, activation_fn=torch.nn.Sigmoid)
    network.fit(1, {"lr": 1e-4}, 100, dense)
    settings = {"neural_network": network, "embedding_size": WIDTHS[-1], "random_state": 0}
    return an_epoch(lambda epochs: clustpy.DCN(K, 100, clustering_epochs=epochs, **settings).fit(dense))


def a_fit(model, data):
    labels, seconds = clocked(lambda: model.fit(data).labels_)
    return {"seconds": seconds, "ami": adjusted_mutual_info_score(np.load("chapters.npy"), labels)}


def our_fit():
    import phenoweave as pw

    return a_fit(pw.DCAE(n_clusters=K, random_state=0), COUNTS)


def their_fit():
    return a_fit(deep().DCN(K, pretrain_epochs=20, clustering_epochs=20, random_state=0), COUNTS.toarray())


answer(our_epoch, their_epoch, our_fit, their_fit)

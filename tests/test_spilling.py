"""Work that is done a block at a time, on read-only files, gives what the same work gives in memory."""

import mmap

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import prepared, same_views

import phenoweave as pw
from phenoweave import spilling, storage
from phenoweave.study import outputs
from phenoweave.views import measurements, scene


def is_mapped(array):
    return isinstance(array, mmap.mmap) or (getattr(array, "base", None) is not None and is_mapped(array.base))


@pytest.fixture
def cramped(monkeypatch):
    monkeypatch.setattr(spilling, "BLOCK_CELLS", 1_000)
    monkeypatch.setattr(storage, "_MAPPED_BYTES", 100)
    monkeypatch.setattr(measurements, "_RESULTS_AT_ONCE", 500)
    monkeypatch.setattr(outputs, "_EMBEDDED_AT_ONCE", 100)


def test_blocks_go_to_disk_only_inside_a_chosen_folder(cramped, tmp_path):
    values = sp.random_array((500, 40), density=0.3, format="csr", dtype=np.float32, rng=0)
    rows = np.random.default_rng(0).permutation(500)[:400]
    assert not is_mapped(spilling.stacked(spilling.blocks(values)).data)
    with spilling.into(tmp_path):
        found = spilling.stacked(spilling.blocks(values, rows))
    spilling.release()
    assert is_mapped(found.data)
    assert is_mapped(found.indices)
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(found.toarray(), values.toarray()[rows])
    counts, sums = spilling.column_totals(values, rows)
    np.testing.assert_array_equal(counts, (values.toarray()[rows] != 0).sum(0))
    np.testing.assert_allclose(sums, values.toarray()[rows].sum(0), rtol=1e-5)


@pytest.mark.filterwarnings("error:.*not writable")
def test_a_run_on_disk_equals_one_in_memory(both, world, cramped, tmp_path):
    found = pw.run(world / "both.yaml", tmp_path / "run")
    pd.testing.assert_frame_equal(found.predictions, both.predictions, atol=1e-5)
    pd.testing.assert_frame_equal(found.subtypes, both.subtypes, atol=1e-5)
    np.testing.assert_allclose(np.stack(found.embeddings.embedding), np.stack(both.embeddings.embedding), atol=1e-4)
    last = both.cohort.episode_id.iloc[-1]
    pd.testing.assert_frame_equal(found.similar(last, 5), both.similar(last, 5), atol=1e-4)
    assert found.results["subtypes"]["cards"] == both.results["subtypes"]["cards"]


def test_views_learned_from_a_sample_do_not_depend_on_the_blocks(world, monkeypatch, request):
    study = pw.Study.read(world / "study.yaml")
    unsampled = prepared(study).views
    monkeypatch.setattr(scene, "_SAMPLE", 300)
    whole = prepared(study).views
    request.getfixturevalue("cramped")
    same_views(whole, prepared(study).views)
    with pytest.raises(AssertionError):
        same_views(whole, unsampled)

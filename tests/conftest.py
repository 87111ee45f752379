import os

import pytest
from hypothesis import HealthCheck, settings

import phenoweave as pw
from phenoweave.simulate import simulate

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("PHENOWEAVE_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """The folder of a small simulated health system."""
    return simulate(tmp_path_factory.mktemp("world") / "data", patients=1200, seed=1).parent


@pytest.fixture(scope="session")
def both(world, tmp_path_factory):
    """A finished run that predicts death and finds subtypes."""
    study = world / "both.yaml"
    study.write_text((world / "mortality.yaml").read_text() + "subtypes: {k: 4, views: [earlier_diagnoses]}\n")
    return pw.run(study, tmp_path_factory.mktemp("both") / "run")

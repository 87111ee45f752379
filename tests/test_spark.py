"""Spark against DuckDB, on a standalone master with two worker processes."""

import os
import shutil
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pyspark
import pytest
from helpers import cohort_of, prepared, same_views
from histories import as_set, by_hand, histories, rule_study
from pyspark.sql import SparkSession
from servers import HOST, free_port, running

import phenoweave as pw
from phenoweave.engines.spark import SparkEngine

pytestmark = pytest.mark.xdist_group("spark")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not shutil.which("java"):
        pytest.skip("Java is not installed")
    home, port = Path(pyspark.__file__).parent, free_port()
    master, launch = f"spark://{HOST}:{port}", home / "bin/spark-class"
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        settings = {
            "SPARK_LOCAL_IP": HOST,
            "SPARK_HOME": home,
            "PYSPARK_PYTHON": sys.executable,
            "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
        }
        for name, value in settings.items():
            patch.setenv(name, str(value))
        stack.enter_context(
            running([launch, "org.apache.spark.deploy.master.Master", "-h", HOST, "-p", port, "--webui-port", 0], port)
        )
        worker = [
            launch,
            "org.apache.spark.deploy.worker.Worker",
            master,
            "-h",
            HOST,
            "-c",
            1,
            "-m",
            "1g",
            "--webui-port",
            0,
            "-d",
        ]
        workers = [stack.enter_context(running([*worker, tmp_path_factory.mktemp("worker")])) for _ in range(2)]
        builder = SparkSession.builder.master(master).config(
            map={"spark.ui.enabled": "false", "spark.driver.host": HOST, "spark.sql.session.timeZone": "Asia/Tokyo"}
        )
        session = (
            builder.config("spark.ui.showConsoleProgress", "false")
            .config("spark.sql.shuffle.partitions", 2)
            .getOrCreate()
        )
        stack.callback(session.stop)
        for _ in range(600):
            if len(session.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) == 3:
                break
            time.sleep(0.2)
        yield session, workers


def test_views_from_records_and_notes_agree(cluster, world):
    study = pw.Study.read(world / "mortality.yaml")
    ours, theirs = prepared(study), prepared(study, cluster[0])
    assert ours.rows.equals(theirs.rows)
    assert ours.quality == theirs.quality
    same_views(ours.views, theirs.views)
    assert cluster[0].conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"


def test_a_generated_history_agrees_when_a_worker_is_killed_mid_run(cluster, monkeypatch):
    import psutil

    (session, workers), step = cluster, SparkEngine.step

    def killing(engine, name, query, **how):
        if name == "qualifying":
            for process in (*psutil.Process(workers[0].pid).children(recursive=True), workers[0]):
                os.kill(process.pid, 9)
        step(engine, name, query, **how)

    monkeypatch.setattr(SparkEngine, "step", killing)
    tables, rule = histories(3), (3, 20, 8, 10, 5, True)
    tables[1]["time"] = [f"{day:%d/%m/%Y} 02:30+09:00" for day in tables[1].day]
    study = rule_study(*tables, *rule)
    assert as_set(cohort_of(study, session)[0]) == as_set(cohort_of(study)[0]) == by_hand(*tables, *rule)
    assert workers[0].wait() == -9

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest
from helpers import read
from servers import HOST, free_port, running

import phenoweave as pw

pytestmark = pytest.mark.xdist_group("postgres")
PASSWORD = "only-in-the-environment"
SETUP = """
    CREATE SCHEMA cdm;
    CREATE TABLE cdm.person AS SELECT n::bigint AS person_id, 1950 + n AS year_of_birth FROM generate_series(1, 30) n;
    CREATE TABLE "Odd; Name" AS SELECT '007' AS "MRN", timestamp '2015-03-08 02:30' AS taken, 'k' AS test, 1.50 AS result;
    CREATE TABLE log (n int);
    CREATE FUNCTION writes() RETURNS int AS 'INSERT INTO log VALUES (1) RETURNING n' LANGUAGE sql;
    CREATE VIEW writing AS SELECT writes() AS id;
"""


@pytest.fixture(scope="module")
def url():
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        shutil.chown(folder, user or os.geteuid())
        setup = [
            initdb,
            "-D",
            f"{folder}/data",
            "-U",
            "owner",
            "-A",
            "scram-sha-256",
            f"--pwfile={folder}/password",
            "--no-sync",
        ]
        subprocess.run(setup, check=True, capture_output=True, user=user, cwd=folder)
        with running(
            [Path(initdb).with_name("postgres"), "-D", f"{folder}/data", "-h", HOST, "-p", port, "-k", folder],
            port,
            user=user,
            cwd=folder,
        ):
            address = f"postgresql://owner@{HOST}:{port}/postgres"
            while (
                subprocess.run(
                    [Path(initdb).with_name("pg_isready"), "-q", "-h", HOST, "-p", str(port)], check=False
                ).returncode
                == 1
            ):
                time.sleep(0.1)
            with psycopg.connect(address, password=PASSWORD) as connection:
                connection.execute(SETUP)
            yield address


@pytest.fixture
def password(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)


def test_a_table_by_url(url, password):
    columns = {"subject": "mrn", "time": "taken", "kind": "measurement", "code": "test", "value": "result"}
    (event,), _ = read({"events": [{"url": url, "table": "Odd; Name"} | columns]})
    assert (event.subject, event.happened, event.amount) == ("007", "2015-03-08 02:30:00", 1.5)


def test_a_layout_by_url_leaves_no_password_in_the_run(url, password, tmp_path):
    study = pw.Study(data={"format": "omop", "url": url, "schemas": "cdm"})
    assert read(study.data)[1].tallies[0].used == 30
    result = pw.run(
        pw.Study(
            data={"subjects": {"url": url, "table": "cdm.person", "id": "person_id", "attributes": "year_of_birth"}}
        ),
        tmp_path / "run",
    )
    assert len(result.embeddings) == 30
    assert not [file for file in result.path.rglob("*") if file.is_file() and PASSWORD.encode() in file.read_bytes()]


def test_reading_cannot_write(url, password):
    with pytest.raises(pw.PhenoweaveError, match="read-only"):
        read({"subjects": {"url": url, "table": "writing", "id": "id"}})


def test_a_missing_password_is_explained(url, monkeypatch):
    monkeypatch.delenv("PGPASSWORD", raising=False)
    with pytest.raises(pw.PhenoweaveError, match="PGPASSWORD"):
        read({"subjects": {"url": url, "table": "cdm.person", "id": "person_id"}})

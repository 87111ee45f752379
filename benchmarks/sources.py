"""`init` then `run`, unedited, on each public extract; and MIMIC-IV against its own MEDS export."""

import shutil

from harness import PHENOWEAVE, SHARED, WORK, publish, run, timed

EXTRACTS = dict.fromkeys(
    ["mimic_iv_demo", "mimic_iii_demo", "eicu_demo", "mimic_iv_demo_omop", "eunomia/gibleed", "synthea_fhir_bulk"]
)
LABELS = {
    "nhds2010": "{label: {column: dc_status}, positive: dead}",
    "uci_diabetes130": "{label: {column: readmitted}}",
}


def round_trip(study):
    import meds
    import pyarrow.parquet as pq

    import phenoweave as pw
    from phenoweave import engines
    from phenoweave.study.prepared import Prepared

    timed(*PHENOWEAVE, "export", study, "--out", export := study.with_name("meds"))
    meds.DataSchema.validate(pq.read_table(export / "data/0.parquet"))
    meds.CodeMetadataSchema.validate(pq.read_table(export / "metadata/codes.parquet"))
    settings, found = pw.Study.read(study).settings(), []
    for data in (settings["data"], {"format": "meds", "path": export}):
        with engines.opened() as engine:
            found.append(Prepared.build(pw.Study(**settings | {"data": data}), engine))
    assert found[0].rows.equals(found[1].rows)
    assert found[0].digest == found[1].digest
    print("MIMIC-IV and its MEDS export give the same cohort and views.")


if __name__ == "__main__":
    for name, predict in (EXTRACTS | LABELS).items():
        shutil.rmtree((study := WORK / "sources" / name / "study.yaml").parent, ignore_errors=True)
        started = timed(*PHENOWEAVE, "init", SHARED / "data" / name, "--out", study)
        study.write_text(study.read_text() + f"predict: {predict}\n" * bool(predict))
        took = [started, timed(*PHENOWEAVE, "check", study), run(study)[1]]
        publish(
            "sources",
            ["Extract", "`init`, s", "`check`, s", "`run`, s"],
            [[f"`{name}`", *(f"{one.seconds:.1f}" for one in took)]],
        )
    round_trip(WORK / "sources/mimic_iv_demo/study.yaml")

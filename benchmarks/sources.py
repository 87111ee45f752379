"""`init` then `run`, unedited, on public extracts; and MIMIC-IV against its MEDS export. Usage: sources.py [NAME...]"""

import shutil
from functools import partial

from harness import PHENOWEAVE, SHARED, WORK, chosen, publish, run, timed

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


def unedited(name, predict):
    shutil.rmtree((study := WORK / "sources" / name / "study.yaml").parent, ignore_errors=True)
    started = timed(*PHENOWEAVE, "init", SHARED / "data" / name, "--out", study)
    study.write_text(study.read_text() + f"predict: {predict}\n" * bool(predict))
    if name == "mimic_iv_demo":
        round_trip(study)
    cells = [f"{one.seconds:.1f}" for one in (started, run(study)[1])]
    publish("sources", ["Extract", "`init`, s", "`run`, s"], [[f"`{name}`", *cells]])


if __name__ == "__main__":
    chosen({name: partial(unedited, name, predict) for name, predict in (EXTRACTS | LABELS).items()})

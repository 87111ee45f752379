"""Files as people save them give the clean file's events, or a message that names the cause."""

import bz2
import gzip
import os
import time

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from helpers import left_out, read

import phenoweave as pw

CLEAN = 'mrn,taken,test,result\n007,2015-03-24 10:30:00,"Sodium, blood",1139.5\n7,2015-04-02 18:05:00,Base,-2.4\n'
COLUMNS = {"subject": "mrn", "time": "taken", "kind": "measurement", "code": "test", "value": "result"}
EXPECTED = [("007", "2015-03-24 10:30:00", "sodium, blood", 1139.5), ("7", "2015-04-02 18:05:00", "base", -2.4)]


def labs(file, **more):
    return read({"events": [{"file": file} | COLUMNS | more]})


def brief(file, **more):
    return [(e.subject, e.happened, e.code, e.amount) for e in labs(file, **more)[0]]


def saved(tmp_path, text, name="labs.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


def column(tmp_path, name, values, separator=",", **more):
    rows = [
        {"mrn": f"p{i}", "taken": "2015-01-01", "test": "x", "result": "1"} | {name: value}
        for i, value in enumerate(values)
    ]
    return labs(saved(tmp_path, pd.DataFrame(rows).to_csv(index=False, sep=separator)), **more)


def dated(first, second):
    return CLEAN.replace("2015-03-24 10:30:00", first).replace("2015-04-02 18:05:00", second)


VARIANTS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n7", "\n\n   \n,,,\n7") + "\n,,,\n",
    "title": "Lab export\nMade on 2020-01-01, by the ward\n\n" + CLEAN,
    "padded title": "Lab export,,,\n,,,\n" + CLEAN,
    "total": CLEAN + "Total,,,1137.1\n",
    "header case": CLEAN.replace("mrn,taken,test", "MRN ,Taken,TEST"),
    "tabs": CLEAN.replace(",", "\t").replace("\t blood", ", blood"),
    "spaces": CLEAN.replace(",", ", ").replace(",  blood", ", blood"),
    "semicolons": "sep=;\n"
    + CLEAN.replace(",", ";").replace("; blood", ", blood").replace("1139.5", "1.139,5").replace("2.4", "2,4"),
    "thousands": CLEAN.replace("1139.5", '"1,139.5"').replace("-2.4", "(2.4)"),
    "typographic": CLEAN.replace("1139.5", "1\u00a0139.5").replace("-2.4", "\u22122.4"),
    "value case": CLEAN.replace("Base", " BASE."),
    "day first": dated("24/03/2015 10:30", "02/04/2015 18:05"),
    "month first": dated("3/24/2015 10:30 AM", "4/2/2015 6:05 PM"),
    "month names": dated("24 Mar 2015 10:30", '"April 2, 2015 18:05:00"'),
    "sas": dated("24MAR2015:10:30:00", "02APR2015:18:05:00"),
    "compact": dated("20150324103000", "2015/04/02 18:05"),
    "offsets": dated("2015-03-24T10:30:00+00:00", "2015-04-02T18:05:00.000Z"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_the_clean_result(tmp_path, name):
    assert brief(saved(tmp_path, VARIANTS[name])) == EXPECTED


@pytest.mark.parametrize(("name", "pack"), [("a [1].CSV.GZ", gzip.compress), ("it's.csv.bz2", bz2.compress)])
def test_compressed_files_with_awkward_names(tmp_path, name, pack):
    assert brief(saved(tmp_path, pack(CLEAN.encode()), name)) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_then_read(tmp_path, encoding):
    file = saved(tmp_path, CLEAN.replace("Base", "Basé").encode(encoding))
    with pytest.raises(pw.PhenoweaveError, match="encoding"):
        labs(file)
    assert brief(file, encoding=encoding)[1][2] == "basé"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (dated("03/04/2015", "05/06/2015"), "row 1 .* day or the month first"),
        (dated("24/03/2015", "03/25/2015"), "one order"),
        (dated("24/03/15", "25/03/15"), "no century"),
        (dated("42087.4375", "42096"), "serial date"),
        (dated("2015-03-24", "2015-02-30"), "column 'taken', row 2 .* '2015-02-30' is not a date"),
        (CLEAN.replace("1139.5", '"1,139"').replace("-2.4", "3"), "decimal comma or a thousands comma"),
        (CLEAN.replace("result", "reslut"), "no column 'result'. Did you mean 'reslut'"),
        (
            CLEAN.replace("result", "result,RESULT ")
            .replace("result,", "Result,")
            .replace(".5", ".5,1")
            .replace(".4", ".4,1"),
            "2 columns called",
        ),
        (CLEAN + "8,2015-04-02,a,b,c\n", "does not fit its header"),
        (CLEAN.replace("1139.5", '"1139.5'), "never closed"),
        (CLEAN.replace("007", "1.23457E+18"), "rounded as a number"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "is empty"),
    ],
    ids=lambda value: value[-20:],
)
def test_ambiguous_or_broken_files_name_the_cause(tmp_path, text, message):
    with pytest.raises(pw.PhenoweaveError, match=message):
        labs(saved(tmp_path, text))


def test_a_setting_settles_the_dates(tmp_path):
    assert brief(saved(tmp_path, dated("03/04/2015", "05/06/2015")), dates="day-first")[0][1] == "2015-04-03 end"
    assert brief(saved(tmp_path, dated("42087.4375", "42096")), dates="spreadsheet")[0][1] == EXPECTED[0][1]


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_far_dates_and_clock_changes_are_kept_in_any_time_zone(tmp_path, zone):
    times = ["1600-01-01 08:00:00", "2300-12-31 23:00:00", "2015-03-08 02:30:00"]
    before, os.environ["TZ"] = os.environ.get("TZ", "UTC"), zone
    time.tzset()
    try:
        assert [event.happened for event in column(tmp_path, "taken", times)[0]] == times
    finally:
        os.environ["TZ"] = before
        time.tzset()


def test_a_date_is_known_at_the_end_of_its_period(tmp_path):
    events, _ = column(tmp_path, "taken", ["2015-03-04", "2016-02", "2017", "2015-03-04 09:00"])
    assert [event.known for event in events] == [
        "2015-03-04 end",
        "2016-02-29 end",
        "2017-12-31 end",
        "2015-03-04 09:00:00",
    ]
    assert column(tmp_path, "taken", ["2015-03-04 00:00:00"])[0][0].known == "2015-03-04 end"


def test_the_year_9999_is_no_date(tmp_path):
    assert column(tmp_path, "taken", ["9999-12-31", "2015-03-04"])[0][0].happened is None


def test_times_with_different_offsets_keep_their_order(tmp_path):
    events, _ = column(
        tmp_path, "taken", ["2015-03-04T10:00:00-05:00", "2015-03-04T11:00:00-05:00", "2015-03-04T15:30:00Z"]
    )
    assert events[2].happened == "2015-03-04 10:30:00"


def test_lab_values(tmp_path):
    events, records = column(tmp_path, "result", ["<0.1", "1,5", "-2.4", "POS", "", "inf", "LESS THAN 10", "#N/A"], ";")
    assert [(e.amount, e.level) for e in events] == [
        (0.1, ""),
        (1.5, ""),
        (-2.4, ""),
        (None, "pos"),
        (None, ""),
        (10, ""),
        (None, ""),
    ]
    assert left_out(records) == {"an infinite value": 1}


def test_ids_stay_as_they_were_written(tmp_path):
    ids = ["007", "7", "P1", "9223372036854775807", "9223372036854775806", "NA", "o'neil\\"]
    assert sorted(event.subject for event in column(tmp_path, "mrn", ids)[0]) == sorted(ids)


def test_copies_count_once_and_are_reported(tmp_path):
    events, records = labs(saved(tmp_path, CLEAN + CLEAN.splitlines(True)[1] * 9))
    assert (len(events), left_out(records)) == (2, {"a copy of another row": 9})


def test_one_person_twice(tmp_path):
    data = {"subjects": {"file": saved(tmp_path, "id,sex\n1,f\n1,f\n2,m\n"), "id": "id", "attributes": ["sex"]}}
    assert left_out(read(data)[1]) == {"a copy of another row": 1}
    saved(tmp_path, "id,sex\n1,f\n1,m\n")
    with pytest.raises(pw.PhenoweaveError, match="id '1', and they disagree"):
        read(data)


def test_every_row_is_used_or_counted(tmp_path):
    people = {"file": saved(tmp_path, "id\n7\n", "people.csv"), "id": "id"}
    file = saved(tmp_path, CLEAN + ",2015-01-01,a,1\n7,2015-01-01,,1\n7,2015-01-01,skip,1\n")
    events, records = read({"subjects": people, "events": [{"file": file, "drop": {"test": "SKIP"}} | COLUMNS]})
    assert len(events) == 1
    assert left_out(records) == {
        "no id": 1,
        "no code": 1,
        "its subject is not in the data": 1,
        "among the values of 'test' to drop": 1,
    }


def test_ids_that_match_nobody_are_an_error(tmp_path):
    people = {"file": saved(tmp_path, "id\nP7\n", "people.csv"), "id": "id"}
    with pytest.raises(pw.PhenoweaveError, match=r"'007'.*'P7'"):
        read({"subjects": people, "events": [{"file": saved(tmp_path, CLEAN)} | COLUMNS]})


def test_a_quoted_note_is_one_record_and_a_huge_one_is_refused(tmp_path):
    notes = {"subject": "id", "kind": "note", "text": "body"}
    file = saved(tmp_path, 'id,body\n1,"Said ""fine"", then\nleft, at 5."\n')
    assert read({"events": [{"file": file} | notes]})[1].notes == [(None, 'Said "fine", then\nleft, at 5.')]
    with pytest.raises(pw.PhenoweaveError, match="over 2,000,000 characters"):
        read({"events": [{"file": saved(tmp_path, "id,body\n1," + "a" * 2_000_001)} | notes]})


@pytest.fixture
def frame(tmp_path):
    return pd.read_csv(saved(tmp_path, CLEAN), dtype={"mrn": str}, parse_dates=["taken"])


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f,
        pl.from_pandas,
        pa.table,
        lambda f: f.astype({"test": "category"}).assign(taken=f.taken.dt.tz_localize("Asia/Tokyo")),
    ],
    ids=["pandas", "polars", "arrow", "zoned"],
)
def test_frames(frame, convert):
    assert brief(convert(frame)) == EXPECTED


WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False, convert_dates={"taken": "tc"}),
    "xpt": lambda frame, path: pyreadstat.write_xport(frame, str(path)),
    "parquet": lambda frame, path: pq.write_table(pa.table(frame), path),
    "pq": lambda frame, path: pq.write_table(pa.table(frame.astype({"taken": "datetime64[ns]"})), path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_file_types(frame, tmp_path, suffix):
    WRITERS[suffix](frame, tmp_path / f"labs.{suffix}")
    assert brief(tmp_path / f"labs.{suffix}") == EXPECTED
    with pytest.raises(pw.PhenoweaveError, match="cannot be read"):
        labs(saved(tmp_path, "not that kind of file", f"broken.{suffix}"))

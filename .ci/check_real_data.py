"""Checks Windrow against DuckDB, pyarrow and Polars on NYC flights, and on a file that has every
encoding that Windrow writes. Also checks loading, advice, and that a workbook reads back.

Usage: check_real_data.py WINDROW DATA_FOLDER
"""

import io
import random
import sys
import tempfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow
import pyarrow.parquet
from check_loading import check_loading
from checks import Checks, Windrow

BIN = "time_bucket(INTERVAL 30 DAYS, time_hour::TIMESTAMP, TIMESTAMP '0001-01-01')"
PLANE = "tailnum = 'N14228'"

# KQL after `flights |`, and the same question for DuckDB.
QUESTIONS = [
    (
        "where tailnum == 'N14228' | summarize count() by bin(time_hour, 30d)",
        f"SELECT {BIN}, count(*) FROM flights WHERE {PLANE} GROUP BY 1",
    ),
    ("where tailnum == 'N14228' | count", f"SELECT count(*) FROM flights WHERE {PLANE}"),
    ("where tailnum == '' | count", "SELECT count(*) FROM flights WHERE tailnum IS NULL"),
    (
        "where tailnum in ('N14228', 'N24211') or tailnum == 'N0' | top 5 by time_hour"
        " | project time_hour, dest",
        "SELECT time_hour, dest FROM flights WHERE tailnum IN ('N14228', 'N24211')"
        " ORDER BY time_hour DESC LIMIT 5",
    ),
    (
        "where time_hour between (datetime(2013-06-01) .. 7d) and dep_delay != 0"
        " | summarize count(), sum(distance), min(dep_delay), max(dest) by origin, carrier",
        "SELECT origin, carrier, count(*), sum(distance), min(dep_delay), max(dest) FROM flights"
        " WHERE time_hour BETWEEN '2013-06-01' AND '2013-06-08'"
        " AND dep_delay IS DISTINCT FROM 0 GROUP BY ALL",
    ),
    (
        "where air_time > 0 | summarize avg(air_time), arg_max(time_hour) by tailnum",
        "SELECT tailnum, avg(air_time), max(time_hour) FROM flights WHERE air_time > 0 GROUP BY 1",
    ),
]

# Options for `policy set`, and how many extents a plane's and a week's rows may be in.
LAYOUTS = {
    "hash": ("--key tailnum --partitions 128", 128, 1, 128),
    "range": ("--range-key time_hour --range-size 30d", 13, 13, 1),
    "combined": ("--key tailnum --partitions 8 --range-key time_hour --range-size 30d", 104, 13, 8),
}


def check_flights(checks: Checks, program: Path, flights: Path, scratch: Path) -> None:
    checks.duckdb.read_parquet(str(flights)).create_view("flights")
    for name, (options, extents, of_plane, of_week) in LAYOUTS.items():
        windrow = Windrow(program, scratch / name)
        windrow.run("ingest", "flights", flights)
        windrow.run("policy", "set", "flights", *options.split())
        for command in ["partition", "merge", "verify"]:
            windrow.run(command)
        for kql, sql in QUESTIONS:
            for pruning in [[], ["--no-prune"]]:
                checks.same_rows(f"{name}: {kql}", windrow.query(f"flights | {kql}", *pruning), sql)
        sql = f"SELECT dest, count(*), sum(distance) FROM flights WHERE {PLANE} GROUP BY dest"
        checks.same_rows(f"{name}: {sql}", windrow.query("--sql", sql), sql)

        week = "time_hour between (datetime(2013-06-01) .. 7d)"
        for condition, scanned in [("tailnum == 'N14228'", of_plane), (week, of_week)]:
            plan = windrow.json("explain", f"flights | where {condition} | count")
            found = plan["extents_scanned"], plan["extents_total"]
            checks.expect(f"{name}: extents for {condition}", found, (scanned, extents))
        checks.others_read_extents(windrow, "flights")


def check_advice(checks: Checks, program: Path, data: Path, scratch: Path) -> None:
    windrow = Windrow(program, scratch / "advice")
    good_keys = {
        "flights.parquet": {"tailnum", "dest"},
        "web-access.csv": {"client_ip", "path"},
        "zeek-dns.json.gz": {"uid", "trans_id"},
        "earthquakes.csv": set(),
    }
    for name, expected in good_keys.items():
        source = data / name
        rows = windrow.json("advise", str(source))
        good = {row["Column"] for row in rows if row["Verdict"] == "good"}
        checks.expect(f"good keys of {name}", good, expected)
        for row in rows:
            sql = f"""SELECT count(DISTINCT "{row["Column"]}") FROM '{source}'"""
            [(exact,)] = checks.duckdb.execute(sql).fetchall()
            checks.expect(f"{name}: {row}", abs(row["Distinct"] - exact) <= exact * 0.02, True)
        checks.expect(name, b"do not partition" in windrow.run("advise", source), True)


def check_workbook(checks: Checks, program: Path, scratch: Path) -> None:
    windrow = Windrow(program, scratch / "hash")
    values = (
        "'=1+1', '007', 1.5, 9007199254740993, true, datetime(2024-01-31 10:20:30.5), long(null)"
    )
    book = windrow.run("--output", "xlsx", "query", f"flights | take 1 | project {values}")
    cells = openpyxl.load_workbook(io.BytesIO(book))["Result"][2]
    when = datetime(2024, 1, 31, 10, 20, 30, 500_000)
    expected = ["=1+1", "007", 1.5, "9007199254740993", True, when, None]
    checks.expect("workbook values", [cell.value for cell in cells], expected)
    checks.expect("workbook types", "".join(cell.data_type for cell in cells), "ssnsbdn")


def check_encodings(checks: Checks, program: Path, scratch: Path) -> None:
    """Extremes, runs and nulls in each of the encoders that are ours and not the library's."""
    rng, rows = random.Random(1), 30_000

    def column(kind: Any, make: Callable[[int], object]) -> Any:
        def is_null(row: int) -> bool:
            return 9000 <= row < 18_000 or (row < 3000 and rng.random() < 0.3)

        return pyarrow.array([None if is_null(row) else make(row) for row in range(rows)], kind)

    columns = {
        "t": pyarrow.array(range(rows), pyarrow.timestamp("us", "UTC")),
        "int_deltas": column(pyarrow.int32(), lambda _: rng.randrange(-(2**31), 2**31)),
        "long_deltas": column(pyarrow.int64(), lambda _: rng.randrange(-(2**63), 2**63)),
        "plain_reals": column(pyarrow.float64(), lambda _: rng.random()),
        "odd_reals": column(pyarrow.float64(), lambda _: rng.choice([0.0, 3.0, float("nan")])),
        "plain_text": column(pyarrow.string(), lambda row: f"{'é' * (row % 400)}{row}"),
        "no_text": column(pyarrow.string(), lambda _: None),
        "runs": column(pyarrow.int64(), lambda row: row // 1000),
    }
    for entries in [1, 2, 3, 9, 100, 700, 5000]:

        def entry(_: int, entries: int = entries) -> str:
            return "x" * 70 + str(rng.randrange(entries))

        columns[f"codes_{entries}"] = column(pyarrow.string(), entry)
    source = scratch / "encodings.parquet"
    pyarrow.parquet.write_table(pyarrow.table(columns), source)
    checks.duckdb.register("encodings", pyarrow.table(columns))
    windrow = Windrow(program, scratch / "encodings")
    windrow.run("ingest", "encodings", source)
    checks.others_read_extents(windrow, "encodings")

    # A reader that skips by our statistics must lose nothing.
    extents = checks.duckdb.read_parquet(windrow.extents("encodings"))
    for condition in ["odd_reals > 3", f"codes_9 = '{'x' * 70}8'", "runs IS NULL", "runs = 29"]:
        expected = checks.duckdb.sql(f"SELECT count(*) FROM encodings WHERE {condition}").fetchall()
        checks.expect(condition, extents.filter(condition).count("*").fetchall(), expected)


def main(program: Path, data: Path) -> int:
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        check_encodings(checks, program, Path(scratch))
        check_flights(checks, program, data / "flights.parquet", Path(scratch))
        check_loading(checks, program, data, Path(scratch))
        check_workbook(checks, program, Path(scratch))
        check_advice(checks, program, data, Path(scratch))
    return checks.exit_status()


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))

"""Loads other people's files, and compares what comes back with what pyarrow and DuckDB read."""

import json
import math
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
from checks import Checks, Windrow

# The rows, the key and its distinct values, the time column, and options.
EVENT_FILES = {
    "flights-sample.csv": (300, "tailnum", 274, "time_hour", ["--null", "NA"]),
    "zeek-dns.json.gz": (53_615, "uid", 19_183, "ts", []),
    "web-access.csv": (10_000, "client_ip", 1753, "timestamp", []),
    "earthquakes.csv": (38_094, "EventID", 35_820, "DateTime", []),
    "kusto-wire/dataset.csv": (10, "Column2", 10, "Column13", ["--no-header"]),
    "kusto-wire/dataset.csv.gz": (10, "Column2", 10, "Column13", ["--no-header"]),
    "kusto-wire/dataset.json": (2, "rowguid", 2, "xdate", []),
}
# pyarrow wraps some of these. They are the values that the `parquet` crate's tests give.
SPARK_TIMES = [1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000, None]
SPARK_TIMES += [9089380393200000000]
NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def plain(scalar: Any) -> Any:
    """A value in a form that does not depend on its Arrow type. Times are nanoseconds."""
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if isinstance(kind, pyarrow.BaseExtensionType) or pyarrow.types.is_dictionary(kind):
        value = plain(scalar.value)
        return str(uuid.UUID(bytes=value)) if str(kind) == "extension<arrow.uuid>" else value
    if pyarrow.types.is_timestamp(kind):
        return scalar.value * NANOS[kind.unit]
    if pyarrow.types.is_struct(kind):
        return {name: plain(value) for name, value in scalar.items()}
    if pyarrow.types.is_nested(kind):
        items = [plain(item) for item in scalar.values]
        return [list(item.values()) for item in items] if pyarrow.types.is_map(kind) else items
    value = scalar.as_py()
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else value.hex()
    return int(value) if pyarrow.types.is_decimal(kind) and kind.scale == 0 else value


def rows_of(table: Any, names: list[str]) -> list[str]:
    columns = [[plain(scalar) for scalar in table[name]] for name in names]
    return sorted(repr(row) for row in zip(*columns, strict=True))


def check_parquet_testing(checks: Checks, program: Path, folder: Path, scratch: Path) -> None:
    windrow = Windrow(program, scratch / "parquet-testing")
    expected = json.loads((folder / "expected.json").read_text())
    checks.expect("Parquet files", len(expected), 46)
    tables = {}
    for number, (name, facts) in enumerate(expected.items()):
        rows = pyarrow.parquet.read_table(folder / name)
        if name == "int96_from_spark.parquet":
            rows = pyarrow.table({"a": pyarrow.array(SPARK_TIMES, pyarrow.timestamp("us"))})
        checks.expect(f"rows of {name}", rows.num_rows, facts["rows"])
        tables[f"t{number}"] = name, facts["columns"], sorted(2 * rows_of(rows, facts["columns"]))
        # The folder gives a key. Two loads leave something to merge.
        link = scratch / "keyed" / "windrow_key=k" / f"{number}.parquet"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to((folder / name).resolve())
        windrow.run("ingest", f"t{number}", link, "--key", "windrow_key", "--partition")
        windrow.run("ingest", f"t{number}", link, "--again")
    for step in ["verify", "maintain"]:
        windrow.run(step)
        for table, (name, columns, rows) in tables.items():
            found = windrow.query("--sql", f"SELECT * FROM {table}")
            checks.expect(f"columns of {name}", found.column_names, [*columns, "windrow_key"])
            pairs = zip(rows_of(found, columns), rows, strict=False)
            wrong = [(ours, theirs) for ours, theirs in pairs if ours != theirs]
            checks.expect(f"{name} after {step}", (found.num_rows, wrong[:1]), (len(rows), []))
    windrow.run("verify")


def check_event_files(checks: Checks, program: Path, data: Path, scratch: Path) -> None:
    for number, (name, (rows, key, distinct, time, options)) in enumerate(EVENT_FILES.items()):
        windrow = Windrow(program, scratch / f"events{number}")
        windrow.run("ingest", "t", data / name, *options, "--key", key, "--partitions", "8")
        windrow.run("maintain")
        found = windrow.query("--sql", "SELECT * FROM t")
        keys = len(set(found[key].to_pylist()) - {None})
        checks.expect(name, (found.num_rows, keys), (rows, distinct))
        checks.expect(f"{name}: {time}", pyarrow.types.is_timestamp(found[time].type), True)
        checks.expect(name, windrow.json("status")[0]["PartitionedRowCount"], rows)
        if name in ("web-access.csv", "earthquakes.csv"):
            checks.same_rows(f"values of {name}", found, f"FROM '{data / name}'")


def check_rare_types(checks: Checks, program: Path, scratch: Path) -> None:
    """Types that Windrow's own tests have no writer for."""
    windrow, source = Windrow(program, scratch / "rare"), scratch / "rare.parquet"
    times = [[datetime(1000, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, 0, 0, 0, 1, tzinfo=UTC)]]
    pyarrow.parquet.write_table(
        pyarrow.table({"times": times}),
        source,
        use_deprecated_int96_timestamps=True,
        store_schema=False,
        compression="brotli",
    )
    windrow.run("ingest", "nested", source)
    found = windrow.query("--sql", "SELECT * FROM nested")["times"].to_pylist()
    checks.expect("nested INT96", found, times)

    select = """SELECT INTERVAL '2 days 1.5 seconds' AS span, '{"a": 1}'::JSON AS bag"""
    checks.duckdb.execute(f"COPY ({select}) TO '{source}'")
    windrow.run("ingest", "spans", source)
    expected = [{"span": timedelta(days=2, seconds=1.5), "bag": '{"a":1}'}]
    checks.expect("interval and JSON", windrow.query("spans").to_pylist(), expected)


def check_loading(checks: Checks, program: Path, data: Path, scratch: Path) -> None:
    check_parquet_testing(checks, program, data / "parquet-testing", scratch)
    check_event_files(checks, program, data, scratch)
    check_rare_types(checks, program, scratch)

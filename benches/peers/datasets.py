"""The input files. Each is made once in the work folder and kept for later runs."""

import shutil
from collections.abc import Callable
from pathlib import Path

import duckdb
from harness import Bench, run


def cached(bench: Bench, name: str, make: Callable[[Path], object]) -> Path:
    folder = bench.work / "data" / name
    if not folder.exists():
        draft = folder.with_name(f"{name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        make(draft)
        draft.rename(folder)
    return folder


def generated(bench: Bench, rows: int, *options: str) -> Path:
    command = [bench.build / "windrow", "generate", "--rows", str(rows), *options]
    name = "_".join(["telemetry", str(rows), *options]).replace("--", "")
    return cached(bench, name, lambda folder: run([*map(str, command), folder]))


def derived(bench: Bench, name: str, rows: int, columns: str) -> Path:
    """DuckDB's Parquet file of `columns`, which are computed from generated telemetry."""

    def make(folder: Path) -> None:
        source = generated(bench, rows)
        select = f"SELECT Timestamp, TenantId, {columns} FROM '{source}/*.parquet'"
        duckdb.sql(f"COPY ({select}) TO '{folder}/all.parquet'")

    return cached(bench, f"{name}_{rows}", make)


def as_text(bench: Bench, source: Path, extension: str) -> Path:
    """The rows of `source` in one file, as DuckDB writes them, with ISO 8601 times."""
    time = "strftime(Timestamp AT TIME ZONE 'UTC', '%Y-%m-%dT%H:%M:%S.%gZ') AS Timestamp"
    select = f"SELECT * REPLACE ({time}) FROM '{source}/*.parquet'"

    def make(folder: Path) -> None:
        duckdb.sql(f"COPY ({select}) TO '{folder}/all.{extension}'")

    return cached(bench, f"{source.name}_{extension}", make)


def noise(seed: int) -> str:
    return f"hash(Timestamp, DeviceId, {seed})"


def unique_strings(bench: Bench, rows: int) -> Path:
    columns = f"md5({noise(1)}::TEXT) AS RequestId, sha256({noise(2)}::TEXT) AS Token, Bytes"
    return derived(bench, "unique", rows, columns)


def many_nulls(bench: Bench, rows: int) -> Path:
    names = ["DeviceId", "Severity", "Operation", "Status", "Bytes", "Temperature", "Message"]
    columns = (f"if({noise(n)} % 10 = 0, {name}, NULL) AS {name}" for n, name in enumerate(names))
    return derived(bench, "nulls", rows, ", ".join(columns))


def nested(bench: Bench, rows: int) -> Path:
    columns = (
        "{'id': DeviceId, 'climate': {'t': Temperature, 'h': RelativeHumidity}} AS Device, "
        "[Severity, Region, Operation][:1 + Bytes % 3] AS Tags, "
        "MAP {'status': Status, 'bytes': Bytes} AS Counters"
    )
    return derived(bench, "nested", rows, columns)


def wide(bench: Bench, rows: int) -> Path:
    """300 columns: integers, reals and short strings in turn."""
    kinds = ["({} % 100000)::BIGINT", "({} % 5000) / 10", "'v' || ({} % 300)"]
    columns = (f"{kinds[n % 3].format(noise(n))} AS c{n}" for n in range(298))
    return derived(bench, "wide", rows, ", ".join(columns))


def copy_of(bench: Bench, file: Path) -> Path:
    return cached(bench, file.stem, lambda folder: shutil.copy(file, folder))

"""Each peer's ways of laying data out. A load runs in a process of its own, which times the work
and the syncing, but not the start of Python or the import of the peer."""

import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from harness import TABLE, Shape, run


@dataclass(frozen=True)
class Job:
    files: str
    out: Path
    shape: Shape
    clickhouse_columns: str
    types: dict[str, str]
    """DuckDB's type for each column. Peers are given these for text, and Windrow is not."""

    def duckdb_source(self) -> str:
        if self.files.endswith(".parquet"):
            return f"'{self.files}'"
        reader = "read_csv" if self.files.endswith(".csv") else "read_ndjson"
        header = ", header = true" if reader == "read_csv" else ""
        return f"{reader}('{self.files}', columns = {self.types}, auto_detect = false{header})"

    def polars_source(self, polars: Any) -> Any:
        if self.files.endswith(".parquet"):
            return polars.scan_parquet(self.files)
        names = {"VARCHAR": "String", "INTEGER": "Int32", "BIGINT": "Int64", "DOUBLE": "Float64"}
        time = polars.Datetime("us", "UTC")
        schema = {n: getattr(polars, names.get(t, ""), time) for n, t in self.types.items()}
        scan = polars.scan_csv if self.files.endswith(".csv") else polars.scan_ndjson
        return scan(self.files, schema=schema)


def duckdb_connection(duckdb: Any, path: str = ":memory:") -> Any:
    connection = duckdb.connect(path)
    connection.sql("SET TimeZone = 'UTC'; SET preserve_insertion_order = false")
    return connection


def keyed_select(job: Job) -> tuple[str, str]:
    """A query that adds the partition columns, and their names."""
    source, shape = job.duckdb_source(), job.shape
    day = f", {shape.time}::DATE AS day" if shape.by_day else ""
    select = f"SELECT *, (hash({shape.key}) % {shape.partitions})::INT AS p{day} FROM {source}"
    return select, "p, day" if shape.by_day else "p"


def duckdb_copy(duckdb: Any, job: Job, *, sort: str | None, options: str) -> None:
    select, partitions = keyed_select(job)
    order = f"{job.shape.key}, {job.shape.time}"
    connection = duckdb_connection(duckdb)
    # Fewer would split a partition over several files.
    connection.sql("SET partitioned_write_max_open_files = 4096")
    if sort == "query":
        connection.sql("SET preserve_insertion_order = true")
        select += f" ORDER BY {partitions}, {order}"
    elif sort == "option":
        options += f", ORDER BY ({order})"
    connection.sql(f"COPY ({select}) TO '{job.out}' (PARTITION_BY ({partitions}), {options})")


def duckdb_native(duckdb: Any, job: Job) -> None:
    job.out.mkdir()
    with duckdb.connect(job.out / "db.duckdb") as connection:
        order = f"{job.shape.key}, {job.shape.time}"
        connection.sql(f"CREATE TABLE {TABLE} AS FROM {job.duckdb_source()} ORDER BY {order}")
        connection.sql("CHECKPOINT")


def polars_keyed(polars: Any, frame: Any, shape: Shape) -> tuple[Any, list[str]]:
    keys = {"p": polars.col(shape.key).hash() % shape.partitions}
    if shape.by_day:
        keys["day"] = polars.col(shape.time).dt.date()
    return frame.with_columns(**keys), list(keys)


def polars_sink(polars: Any, job: Job, *, sort: bool, codec: str) -> None:
    frame, out, shape = job.polars_source(polars), job.out, job.shape
    if shape.key is None:
        target = out / "all.parquet"
    else:
        frame, keys = polars_keyed(polars, frame, shape)
        frame = frame.sort(*keys, shape.key, shape.time) if sort else frame
        target = polars.PartitionBy(out, key=keys, include_key=False)
    level = 1 if codec == "zstd" else None
    in_order = sort or shape.key is None
    frame.sink_parquet(
        target, compression=codec, compression_level=level, maintain_order=in_order, mkdir=True
    )


def clickhouse_session(folder: Path) -> Any:
    return import_module("chdb.session").Session(str(folder))


@cache
def clickhouse_columns(files: str) -> str:
    """The types that an expert would declare, which halve ClickHouse's time: not nullable where no
    value is null, and LowCardinality for text with few values. Working them out is not timed."""
    duckdb = import_module("duckdb")
    names = {"VARCHAR": "String", "INTEGER": "Int32", "BIGINT": "Int64", "DOUBLE": "Float64"}
    columns = []
    for name, kind, *_ in duckdb.sql(f"DESCRIBE FROM '{files}'").fetchall():
        facts = f"SELECT count({name}) < count(*), approx_count_distinct({name}) FROM '{files}'"
        has_nulls, distinct = duckdb.sql(facts).fetchall()[0]
        declared = "DateTime64(6, 'UTC')" if kind.startswith("TIMESTAMP") else names[kind]
        declared = f"Nullable({declared})" if has_nulls else declared
        is_coded = kind == "VARCHAR" and distinct < 100_000
        columns.append(f"{name} LowCardinality({declared})" if is_coded else f"{name} {declared}")
    return ", ".join(columns)


def clickhouse(_: Any, job: Job, *, merged: bool) -> None:
    shape, columns = job.shape, job.clickhouse_columns
    with clickhouse_session(job.out) as database:
        database.query(f"SET max_insert_threads = {os.cpu_count()}")
        database.query(
            f"CREATE TABLE {TABLE} ({columns}) ENGINE = MergeTree "
            f"ORDER BY ({shape.key}, {shape.time}) SETTINGS old_parts_lifetime = 0"
        )
        if not merged:
            database.query(f"SYSTEM STOP MERGES {TABLE}")
        formats = {".parquet": "Parquet", ".csv": "CSVWithNames", ".jsonl": "JSONEachRow"}
        source = f"file('{job.files}', {formats[Path(job.files).suffix]}, $${columns}$$)"
        database.query("SET date_time_input_format = 'best_effort'")
        database.query(f"INSERT INTO {TABLE} SELECT * FROM {source}")
        if merged:
            database.query(
                f"OPTIMIZE TABLE {TABLE} FINAL SETTINGS optimize_skip_merged_partitions = 1"
            )


def delta(deltalake: Any, job: Job) -> None:
    select, partitions = keyed_select(job)
    rows = duckdb_connection(import_module("duckdb")).sql(select)
    deltalake.write_deltalake(job.out, rows.to_arrow_reader(), partition_by=partitions.split(", "))


@dataclass(frozen=True)
class Writer:
    module: str
    write: Callable[[Any, Job], None]
    sorts: bool
    partitions: bool = True


SNAPPY, ZSTD = "FORMAT parquet", "FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2"
DUCKDB_PARQUET = "DuckDB, sorted by the copy, Snappy"
DUCKDB_SMALL = "DuckDB, sorted by the copy, Zstandard, v2"
DUCKDB_NATIVE = "DuckDB native table, sorted"
CLICKHOUSE = "ClickHouse, one sorted part"
CLICKHOUSE_PARTS = "ClickHouse, unmerged sorted parts"

WRITERS = {
    "DuckDB, sorted by the query, Snappy": Writer(
        "duckdb", partial(duckdb_copy, sort="query", options=SNAPPY), sorts=True
    ),
    DUCKDB_PARQUET: Writer("duckdb", partial(duckdb_copy, sort="option", options=SNAPPY), True),
    DUCKDB_SMALL: Writer("duckdb", partial(duckdb_copy, sort="option", options=ZSTD), True),
    DUCKDB_NATIVE: Writer("duckdb", duckdb_native, sorts=True, partitions=False),
    CLICKHOUSE: Writer("chdb.session", partial(clickhouse, merged=True), True, partitions=False),
    CLICKHOUSE_PARTS: Writer("chdb.session", partial(clickhouse, merged=False), True, False),
    "Polars, sorted, Snappy": Writer(
        "polars", partial(polars_sink, sort=True, codec="snappy"), True
    ),
    "Polars, Snappy": Writer("polars", partial(polars_sink, sort=False, codec="snappy"), False),
    "Polars, Zstandard": Writer("polars", partial(polars_sink, sort=False, codec="zstd"), False),
    "DuckDB, Snappy": Writer("duckdb", partial(duckdb_copy, sort=None, options=SNAPPY), False),
    "delta-rs": Writer("deltalake", delta, sorts=False),
}


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def load(name: str, files: Path, original: Path, out: Path, shape: Shape) -> float:
    """Seconds for peer `name` to lay out the folder `files` at `out`, durably. `original` has
    the same rows as Parquet."""
    pattern = f"{original}/*.parquet"
    columns = clickhouse_columns(pattern) if name in (CLICKHOUSE, CLICKHOUSE_PARTS) else ""
    described = import_module("duckdb").sql(f"DESCRIBE FROM '{pattern}'").fetchall()
    types = {column: kind for column, kind, *_ in described}
    source = f"{files}/*{next(files.iterdir()).suffix}"
    request = json.dumps([name, source, str(out), asdict(shape), columns, types])
    return float(run([sys.executable, __file__, request]).output.split()[-1])


def main(name: str, files: str, out: str, shape: dict[str, Any], *columns: Any) -> None:
    writer = WRITERS[name]
    module = import_module(writer.module)
    started = time.perf_counter()
    writer.write(module, Job(files, Path(out), Shape(**shape), *columns))
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(sync, [path for path in Path(out).rglob("*") if not path.is_symlink()]))
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))

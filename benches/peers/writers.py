"""Each peer's ways of laying data out. A load runs in a process of its own, which times the work
and the syncing, but not the start of Python or the import of the peer."""

import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from harness import TABLE, Shape, run

Write = Callable[[Any, str, Path, Shape], None]


def duckdb_connection(duckdb: Any, path: str = ":memory:") -> Any:
    connection = duckdb.connect(path)
    connection.sql("SET TimeZone = 'UTC'; SET preserve_insertion_order = false")
    return connection


def keyed_select(files: str, shape: Shape) -> tuple[str, str]:
    """A query that adds the partition columns, and their names."""
    day = f", {shape.time}::DATE AS day" if shape.by_day else ""
    select = f"SELECT *, hash({shape.key}) % {shape.partitions} AS p{day} FROM '{files}'"
    return select, "p, day" if shape.by_day else "p"


def duckdb_copy(
    duckdb: Any, files: str, out: Path, shape: Shape, *, sort: str | None, options: str
) -> None:
    select, partitions = keyed_select(files, shape)
    order = f"{shape.key}, {shape.time}"
    connection = duckdb_connection(duckdb)
    # Fewer would split a partition over several files.
    connection.sql("SET partitioned_write_max_open_files = 4096")
    if sort == "query":
        connection.sql("SET preserve_insertion_order = true")
        select += f" ORDER BY {partitions}, {order}"
    elif sort == "option":
        options += f", ORDER BY ({order})"
    connection.sql(f"COPY ({select}) TO '{out}' (PARTITION_BY ({partitions}), {options})")


def duckdb_native(duckdb: Any, files: str, out: Path, shape: Shape) -> None:
    out.mkdir()
    with duckdb.connect(out / "db.duckdb") as connection:
        order = f"{shape.key}, {shape.time}"
        connection.sql(f"CREATE TABLE {TABLE} AS FROM '{files}' ORDER BY {order}; CHECKPOINT")


def polars_keyed(polars: Any, files: str, shape: Shape) -> tuple[Any, list[str]]:
    keys = {"p": polars.col(shape.key).hash() % shape.partitions}
    if shape.by_day:
        keys["day"] = polars.col(shape.time).dt.date()
    return polars.scan_parquet(files).with_columns(**keys), list(keys)


def polars_sink(polars: Any, files: str, out: Path, shape: Shape, *, sort: bool, codec: str) -> None:
    if shape.key is None:
        frame, target = polars.scan_parquet(files), out / "all.parquet"
    else:
        frame, keys = polars_keyed(polars, files, shape)
        frame = frame.sort(*keys, shape.key, shape.time) if sort else frame
        target = polars.PartitionBy(out, key=keys, include_key=False)
    level = 1 if codec == "zstd" else None
    in_order = sort or shape.key is None
    frame.sink_parquet(
        target, compression=codec, compression_level=level, maintain_order=in_order, mkdir=True
    )


def clickhouse(session: Any, files: str, out: Path, shape: Shape) -> None:
    with session.Session(str(out)) as database:
        database.query("SET schema_inference_make_columns_nullable = 'auto'")
        # The key and the time have no nulls, and ClickHouse is faster when it knows so.
        plain = ", ".join(f"assumeNotNull({name}) AS {name}" for name in (shape.key, shape.time))
        database.query(
            f"CREATE TABLE {TABLE} ENGINE = MergeTree ORDER BY ({shape.key}, {shape.time}) "
            f"AS SELECT * REPLACE ({plain}) FROM file('{files}') "
            f"SETTINGS max_insert_threads = {os.cpu_count()}"
        )


def delta(deltalake: Any, files: str, out: Path, shape: Shape) -> None:
    select, partitions = keyed_select(files, shape)
    select = select.replace(f"% {shape.partitions} AS p", f"% {shape.partitions} AS q")
    rows = duckdb_connection(import_module("duckdb")).sql(
        f"SELECT * EXCLUDE (q), q::INT AS p FROM ({select})"
    )
    deltalake.write_deltalake(out, rows.to_arrow_reader(), partition_by=partitions.split(", "))


@dataclass(frozen=True)
class Writer:
    module: str
    write: Write
    sorts: bool
    partitions: bool = True


SNAPPY, ZSTD = "FORMAT parquet", "FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2"
DUCKDB_PARQUET = "DuckDB, sorted by the copy, Snappy"
DUCKDB_SMALL = "DuckDB, sorted by the copy, Zstandard, v2"
DUCKDB_NATIVE = "DuckDB native table, sorted"
CLICKHOUSE = "ClickHouse MergeTree, sorted"

WRITERS = {
    "DuckDB, sorted by the query, Snappy": Writer(
        "duckdb", partial(duckdb_copy, sort="query", options=SNAPPY), sorts=True
    ),
    DUCKDB_PARQUET: Writer("duckdb", partial(duckdb_copy, sort="option", options=SNAPPY), True),
    DUCKDB_SMALL: Writer("duckdb", partial(duckdb_copy, sort="option", options=ZSTD), True),
    DUCKDB_NATIVE: Writer("duckdb", duckdb_native, sorts=True, partitions=False),
    CLICKHOUSE: Writer("chdb.session", clickhouse, sorts=True, partitions=False),
    "Polars, sorted, Snappy": Writer("polars", partial(polars_sink, sort=True, codec="snappy"), True),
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


def load(name: str, files: Path, out: Path, shape: Shape) -> float:
    """Seconds for peer `name` to lay out the folder `files` at `out`, durably."""
    request = json.dumps([name, f"{files}/*.parquet", str(out), asdict(shape)])
    return float(run([sys.executable, __file__, request]).output.split()[-1])


def main(name: str, files: str, out: str, shape: dict[str, Any]) -> None:
    writer = WRITERS[name]
    module = import_module(writer.module)
    started = time.perf_counter()
    writer.write(module, files, Path(out), Shape(**shape))
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(sync, [path for path in Path(out).rglob("*") if not path.is_symlink()]))
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))

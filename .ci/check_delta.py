"""Published tables, as the `deltalake` package reads them."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
from checks import Checks, Windrow
from deltalake import DeltaTable, QueryBuilder, write_deltalake

LOADS = 22
START = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp()) * 10**6


def rows(load: int) -> Any:
    numbers = range(load * 10, load * 10 + 10)
    columns = {
        "k": [f"t{n % 7}" if n % 11 else None for n in numbers],
        "n": list(numbers),
        "t": pyarrow.array(
            [START + n * 1_000_001 for n in numbers], pyarrow.timestamp("us", "UTC")
        ),
        "i": pyarrow.array([n % 3 or None for n in numbers], "int32"),
        "x": [n / 4 if n % 50 else float("inf") for n in numbers],
        "ok": [n % 2 == 0 for n in numbers],
        "m": pyarrow.array([Decimal(n) / 100 for n in numbers], pyarrow.decimal128(9, 2)),
        "b": [bytes([n % 256]) for n in numbers],
        "list": [[n, None] for n in numbers],
        "pair": [{"a": n, "s": "é"} for n in numbers],
    }
    return pyarrow.table(columns | ({"later": ["v"] * 10} if load > 3 else {}))


def check_published(checks: Checks, windrow: Windrow, folder: Path) -> None:
    def load(number: int) -> None:
        pyarrow.parquet.write_table(rows(number), folder / f"{number}.parquet")
        windrow.run("ingest", "P", folder / f"{number}.parquet")

    def compare(stage: str) -> None:
        table = DeltaTable(path, storage_options=windrow.variables)
        checks.duckdb.register("ours", windrow.query("--sql", "SELECT * FROM P"))
        checks.same_rows(f"Delta, {stage}", table.to_pyarrow_table(), "FROM ours")
        # Its other reader, which skips files by their bounds.
        engine = QueryBuilder().register("p", table)
        for condition in [
            "k = 't3'",
            "n > 205",
            "x > 50",
            "i IS NULL",
            "t >= '2024-01-01T00:00:09.000009Z'",
        ]:
            found = pyarrow.table(engine.execute(f"SELECT n FROM p WHERE {condition}").read_all())
            checks.same_rows(
                f"Delta, {stage}, {condition}", found, f"SELECT n FROM ours WHERE {condition}"
            )

    load(0)
    path = windrow.run("publish", "P").decode().strip()
    compare("as published")
    windrow.run("policy", "set", "P", "--key", "k", "--partitions", "4")
    for number in range(1, LOADS):
        load(number)
        if number % 10 == 1:
            windrow.run("partition", "P")
            compare("partitioned")
    windrow.run("merge", "P")
    compare("merged")
    windrow.run("query", ".delete table P records <| P | where k == 't2'")
    compare("after a delete")
    first = DeltaTable(path, version=0, storage_options=windrow.variables)
    checks.expect("The first version's rows", first.to_pyarrow_table().num_rows, 10)
    windrow.run("query", ".delete table P records with (purge=true) <| P | where k == 't1'")
    compare("from a checkpoint alone")


def check_local(checks: Checks, windrow: Windrow, folder: Path) -> None:
    check_published(checks, windrow, folder)
    windrow.run(
        "query",
        ".set D <| print d = dynamic({'a': [1]}), g = guid(74be27de-1e4e-49d9-b579-fe0b331d3642)",
    )
    path = windrow.run("publish", "D").decode().strip()
    (row,) = DeltaTable(path).to_pyarrow_table().to_pylist()
    checks.expect(
        "Dynamic and guid", (json.loads(row["d"]), row["g"][:8]), ({"a": [1]}, "74be27de")
    )
    try:
        write_deltalake(path, pyarrow.Table.from_pylist([row]), mode="append")
        refusal = ""
    except Exception as error:
        refusal = str(error)
    checks.contains("Another writer", refusal, "windrowOwned")

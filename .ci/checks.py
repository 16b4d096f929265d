"""Running Windrow, and counting what holds."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import polars
import pyarrow
import pyarrow.parquet


@dataclass
class Windrow:
    program: Path
    database: Path

    def run(self, *args: str | Path) -> bytes:
        command = [self.program, "--db", self.database, *args]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    def json(self, *args: str) -> Any:
        return json.loads(self.run("--output", "json", *args))

    def query(self, *args: str) -> Any:
        result = self.run("--output", "parquet", "query", *args)
        return pyarrow.parquet.read_table(pyarrow.BufferReader(result))

    def extents(self, table: str) -> list[str]:
        return [extent["Path"] for extent in self.json("extents", table)]


class Checks:
    def __init__(self) -> None:
        self.passed = self.failed = 0
        self.duckdb = duckdb.connect()
        self.duckdb.sql("SET TimeZone = 'UTC'")

    def expect(self, what: str, found: object, expected: object) -> None:
        if found == expected:
            self.passed += 1
        else:
            self.failed += 1
            print(f"FAILED {what}: found {found}, expected {expected}")

    def same_rows(self, what: str, found: Any, expected_sql: str) -> None:
        self.duckdb.register("found", found)
        ours, theirs = "(FROM found)", f"({expected_sql})"
        difference = f"({ours} EXCEPT ALL {theirs}) UNION ALL ({theirs} EXCEPT ALL {ours}) LIMIT 3"
        self.expect(what, self.duckdb.sql(difference).to_arrow_table().to_pylist(), [])

    def others_read_extents(self, windrow: Windrow, table: str) -> None:
        paths = windrow.extents(table)
        readers: dict[str, Callable[[], Any]] = {
            "DuckDB": lambda: self.duckdb.read_parquet(paths).to_arrow_table(),
            "pyarrow": lambda: pyarrow.parquet.read_table(paths),
            "Polars": lambda: polars.read_parquet(paths).to_arrow(),
        }
        for name, read in readers.items():
            rows = read().drop_columns("_windrow_origin")
            self.same_rows(f"{name} reads the extents of {table}", rows, f"FROM {table}")

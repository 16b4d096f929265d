"""Running Windrow, and counting what holds."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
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
    variables: dict[str, str] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        """None of the caller's own tokens or cloud settings, so that no check can reach them."""
        foreign = ("WINDROW_", "AWS_", "AZURE_", "GOOGLE_")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        return kept | self.variables

    def refusal(self, *args: str | Path) -> str:
        """The message of a command that fails, or nothing if it does not."""
        command = [self.program, "--db", self.database, *args]
        ran = subprocess.run(command, capture_output=True, text=True, env=self.environment())
        return ran.stderr if ran.returncode == 1 else ""

    @contextmanager
    def listening(
        self, log: Path, *args: str | Path
    ) -> Iterator[tuple[str, subprocess.Popen[str]]]:
        """Runs `serve` or `worker` on a free port, and gives its URL."""
        command = [self.program, "--db", self.database, *args, "--listen", "127.0.0.1:0"]
        with (
            log.open("a") as errors,
            subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, text=True, env=self.environment()
            ) as process,
        ):
            try:
                assert process.stdout
                url = re.search(r"https?://\S+", process.stdout.readline())
                assert url, log.read_text()
                yield url[0], process
            finally:
                process.terminate()

    def run(self, *args: str | Path) -> bytes:
        command = [self.program, "--db", self.database, *args]
        pipe, variables = subprocess.PIPE, self.environment()
        return subprocess.run(command, check=True, stdout=pipe, env=variables).stdout

    def json(self, *args: str) -> Any:
        return json.loads(self.run("--output", "json", *args))

    def query(self, *args: str) -> Any:
        result = self.run("--output", "parquet", "query", *args)
        return pyarrow.parquet.read_table(pyarrow.BufferReader(result))

    def extents(self, table: str) -> list[str]:
        return [extent["Path"] for extent in self.json("extents", table)]


def certificate(folder: Path) -> tuple[Path, Path]:
    """A self-signed one for 127.0.0.1, and its key."""
    made = folder / "cert.pem", folder / "key.pem"
    options = (
        "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    )
    command: list[str | Path] = ["openssl", *options.split(), "-out", made[0], "-keyout", made[1]]
    subprocess.run(command, check=True, capture_output=True)
    return made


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

    def contains(self, what: str, found: object, part: str) -> None:
        self.expect(what, part if part in str(found) else found, part)

    def exit_status(self) -> int:
        print(f"{self.passed} passed, {self.failed} failed")
        return 1 if self.failed else 0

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

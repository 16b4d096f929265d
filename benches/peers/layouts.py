"""Laying data out. Every setting of every peer runs once. The fastest of each class then takes
turns with Windrow, and their medians are compared."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import median

import datasets
import duckdb
from harness import TABLE, Bench, Shape, check, print_table, progress, run, size_of
from writers import (
    CLICKHOUSE,
    CLICKHOUSE_PARTS,
    DUCKDB_NATIVE,
    DUCKDB_PARQUET,
    WRITERS,
    clickhouse_session,
    load,
)

ONE_STEP, THREE_STEPS = "Windrow", "Windrow in three steps"
BY_TENANT, BY_DEVICE = Shape("TenantId"), Shape("DeviceId")
SORTERS = [name for name, writer in WRITERS.items() if writer.sorts]
WHOLE_SORTERS = [name for name in SORTERS if name != CLICKHOUSE_PARTS]
OTHERS = [name for name, writer in WRITERS.items() if not writer.sorts]
SAME_LAYOUT = [name for name in SORTERS if WRITERS[name].partitions]
# Each engine's fastest settings on Parquet. What follows the parsing is the same.
TEXT_PEERS = {"same layout": [DUCKDB_PARQUET, "Polars, sorted, Snappy"]}
TEXT_PEERS["any"] = [
    *TEXT_PEERS["same layout"],
    CLICKHOUSE_PARTS,
    "Polars, Snappy",
    "DuckDB, Snappy",
]


@cache
def summary_sql(files: Path) -> str:
    """A count and a checksum of all values, which depend on neither order nor layout."""
    names = ", ".join(f'"{name}"' for name in duckdb.read_parquet(f"{files}/*.parquet").columns)
    return f"SELECT count(*), sum(hash({names}))"


@cache
def expected_summary(files: Path) -> list[tuple[int, ...]]:
    return duckdb.execute(f"{summary_sql(files)} FROM '{files}/*.parquet'").fetchall()


def check_rows(name: str, files: Path, out: Path) -> None:
    expected = expected_summary(files)
    if name in (CLICKHOUSE, CLICKHOUSE_PARTS):
        with clickhouse_session(out) as session:
            count = int(str(session.query(f"SELECT count() FROM {TABLE}", "CSV")))
        check(name, count, expected[0][0])
    elif name == DUCKDB_NATIVE:
        with duckdb.connect(out / "db.duckdb", read_only=True) as native:
            check(name, native.execute(f"{summary_sql(files)} FROM {TABLE}").fetchall(), expected)
    else:
        written = f"read_parquet('{out}/**/*.parquet', hive_partitioning = false)"
        check(name, duckdb.execute(f"{summary_sql(files)} FROM {written}").fetchall(), expected)


def stored_bytes(name: str, out: Path) -> int:
    if name not in (CLICKHOUSE, CLICKHOUSE_PARTS):
        return size_of(out)
    # Its folder also has the parts that merging has replaced.
    sql = f"SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = '{TABLE}'"
    with clickhouse_session(out) as session:
        return int(str(session.query(sql, "CSV")))


@dataclass
class Race:
    """The loads of one input into one shape. What the last load left stays on disk."""

    bench: Bench
    files: Path
    shape: Shape
    original: Path | None = None
    """The same rows as Parquet, if `files` are text."""
    times: dict[str, list[float]] = field(default_factory=dict)

    def folder_name(self, name: str) -> str:
        words = [self.files.name, *self.shape.options(), name]
        return "".join(c if c.isalnum() else "_" for c in " ".join(words))

    def result(self, name: str) -> Path:
        if name not in self.times:
            self.run_once(name)
        return self.bench.work / "out" / self.folder_name(name)

    def run_once(self, name: str) -> None:
        out, options = self.bench.fresh(self.folder_name(name)), self.shape.options()
        ingest = ["ingest", TABLE, str(self.files), *options]
        steps = {
            ONE_STEP: [[*ingest, *(["--partition"] if options else [])]],
            THREE_STEPS: [ingest, ["partition"], ["merge"]],
        }
        if name in steps:
            seconds = sum(run(self.bench.windrow(out, *step)).seconds for step in steps[name])
        else:
            seconds = load(name, self.files, self.original or self.files, out, self.shape)
        if name not in self.times:
            check_rows(name, self.original or self.files, out)
        self.times.setdefault(name, []).append(seconds)
        progress(f"{self.files.name} {' '.join(options)}: {name}: {seconds:.3f} s")

    def fastest(self, names: Collection[str]) -> str:
        for name in names:
            self.result(name)
        return min(names, key=self.seconds)

    def seconds(self, name: str) -> float:
        return median(self.times[name])

    def take_turns(self, *names: str) -> None:
        for turn in range(self.bench.runs):
            for name in names:
                if len(self.times.get(name, [])) <= turn:
                    self.run_once(name)

    def row(self, work: str, ours: str, peer: str) -> list[str]:
        self.take_turns(ours, peer)
        mine, theirs = self.seconds(ours), self.seconds(peer)
        return [work, f"{mine:.3f}", peer, f"{theirs:.3f}", f"{theirs / mine:.2f}x"]


HEADER = ["Work", "Windrow, s", "Fastest peer", "Peer, s", "Ratio"]
Races = Callable[[Shape], Race]


def reference_races(bench: Bench) -> Races:
    return cache(lambda shape: Race(bench, datasets.generated(bench, bench.rows), shape))


def layout(races: Races) -> None:
    race = races(BY_TENANT)
    sorter, whole, other = (race.fastest(names) for names in (SORTERS, WHOLE_SORTERS, OTHERS))
    race.take_turns(ONE_STEP, sorter, other, THREE_STEPS)
    plain = races(Shape(None))
    rewriter = plain.fastest([name for name in OTHERS if name.startswith("Polars")])
    rows = [
        race.row("`ingest --partition`, against peers that sort", ONE_STEP, sorter),
        race.row("The same, against those that leave each key in one sorted run", ONE_STEP, whole),
        race.row("The same, against peers that do not sort", ONE_STEP, other),
        race.row("`ingest`, `partition` and `merge` in turn", THREE_STEPS, sorter),
        plain.row("`ingest` alone, against a plain rewrite", ONE_STEP, rewriter),
    ]
    print_table("Laying out 128 partitions by TenantId", HEADER, rows)

    sizes = {name: stored_bytes(name, race.result(name)) for name in [ONE_STEP, *WRITERS]}
    rows = [
        [name, f"{race.seconds(name):.2f}", f"{size / 1e6:.0f}", f"{sizes[ONE_STEP] / size:.2f}x"]
        for name, size in sizes.items()
    ]
    print_table("Every setting", ["Writer", "Seconds", "MB on disk", "Windrow's size"], rows)


def shapes(races: Races) -> None:
    def rows(work: str, shape: Shape) -> list[list[str]]:
        race = races(shape)
        # A sorted table has no partitions, so only its key matters.
        table = races(Shape(shape.key)).fastest(set(SORTERS) - set(SAME_LAYOUT))
        return [
            race.row(f"{work}, against the same layout", ONE_STEP, race.fastest(SAME_LAYOUT)),
            race.row("The same, against sorted tables without partitions", ONE_STEP, table),
        ]

    table = [
        *rows("By DeviceId", BY_DEVICE),
        *rows("Into 2,048 partitions", Shape("TenantId", 2048)),
        *rows("By TenantId and day", Shape("TenantId", by_day=True)),
    ]
    print_table("Other layouts", HEADER, table)


def text(bench: Bench) -> None:
    table = []
    for rows in (bench.rows, 10_000):
        original = datasets.generated(bench, rows)
        for extension, label in [("csv", "CSV"), ("jsonl", "JSON lines")]:
            race = Race(bench, datasets.as_text(bench, original, extension), BY_TENANT, original)
            work = f"{label}, {rows:,} rows, against the same layout"
            table += [
                race.row(work, ONE_STEP, race.fastest(TEXT_PEERS["same layout"])),
                race.row("The same, against any peer", ONE_STEP, race.fastest(TEXT_PEERS["any"])),
            ]
    print_table("Text to 128 partitions by TenantId", HEADER, table)


def other_data(bench: Bench, flights: Path | None) -> None:
    rows = bench.rows // 5
    inputs = {
        "1,000 rows": (datasets.generated(bench, 1000), BY_TENANT),
        "Rows in no order": (datasets.generated(bench, rows, "--out-of-order", "1"), BY_TENANT),
        "Unique random strings": (datasets.unique_strings(bench, rows), BY_TENANT),
        "90% nulls": (datasets.many_nulls(bench, rows), BY_TENANT),
        "Nested columns": (datasets.nested(bench, rows), BY_TENANT),
    }
    if flights:
        inputs["NYC flights"] = (
            datasets.copy_of(bench, flights),
            Shape("tailnum", time="time_hour"),
        )
    races = {work: Race(bench, files, shape) for work, (files, shape) in inputs.items()}
    table = [race.row(work, ONE_STEP, race.fastest(SAME_LAYOUT)) for work, race in races.items()]
    print_table("Other data, against peers that write the same layout", HEADER, table)

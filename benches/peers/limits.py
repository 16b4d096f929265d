"""Windrow alone: whether it keeps to its memory limit, and how its time grows."""

from pathlib import Path
from statistics import median

import datasets
from harness import TABLE, Bench, Finished, Shape, check, print_table, progress, run, size_of
from layouts import BY_TENANT

MIB = 1 << 20
OPEN_FILES = 256


def load(bench: Bench, files: Path, shape: Shape, *options: str, watch: bool = False) -> Finished:
    command = bench.windrow(
        bench.fresh("limits"), "ingest", TABLE, files, *shape.options(), *options
    )
    return run(command, watch_memory=watch, open_files=OPEN_FILES)


def memory_rows(bench: Bench, title: str, files: Path, shape: Shape, limit: int) -> list[str]:
    progress(f"{title}, {limit} MiB")
    database, memory = bench.work / "out" / "limits", ["--memory", f"{limit}MiB"]
    loaded = load(bench, files, shape, "--partition", *memory, watch=True)
    before = bench.rows_of(database, "tables")[0]
    written = size_of(database)
    merged = run(
        bench.windrow(database, "maintain", *memory), watch_memory=True, open_files=OPEN_FILES
    )
    after = bench.rows_of(database, "tables")[0]
    check(title, after["RowCount"], before["RowCount"])
    return [
        title,
        f"{limit}",
        f"{loaded.peak_bytes / MIB:.0f}",
        f"{loaded.seconds:.1f}",
        f"{written / 1e6:.0f}",
        f"{before['ExtentCount']:,}",
        f"{merged.peak_bytes / MIB:.0f}",
        f"{merged.seconds:.1f}",
        f"{after['ExtentCount']:,}",
    ]


def memory(bench: Bench) -> None:
    reference = datasets.generated(bench, bench.rows)
    cases = [
        ("Reference data", reference, BY_TENANT),
        ("Ten times the rows", datasets.generated(bench, 10 * bench.rows), BY_TENANT),
        ("2,048 partitions", reference, Shape("TenantId", 2048)),
        ("One tenant with 80%", datasets.generated(bench, bench.rows, "--skew", "2.9"), BY_TENANT),
        ("CSV", datasets.as_text(bench, reference, "csv"), BY_TENANT),
        ("JSON lines", datasets.as_text(bench, reference, "jsonl"), BY_TENANT),
        ("300 columns", datasets.wide(bench, bench.rows // 10), BY_TENANT),
    ]
    rows = [memory_rows(bench, *case, limit) for case in cases for limit in (1024, 256)]
    header = ["Data", "Limit, MiB", "Load peak, MiB", "Load, s", "Written, MB", "Extents"]
    header += ["`maintain` peak, MiB", "`maintain`, s", "Extents after"]
    print_table(f"Memory, with at most {OPEN_FILES} open files", header, rows)


def growth(bench: Bench) -> None:
    reference, large = (datasets.generated(bench, n * bench.rows) for n in (1, 10))
    cases = {
        "Reference data": (reference, []),
        "On one thread": (reference, ["--threads", "1"]),
        "Ten times the rows": (large, []),
    }
    times: dict[str, list[float]] = {title: [] for title in cases}
    for _ in range(bench.runs):
        for title, (files, options) in cases.items():
            times[title].append(load(bench, files, BY_TENANT, "--partition", *options).seconds)
    base = median(times["Reference data"])
    rows = [[title, f"{median(t):.2f}", f"{median(t) / base:.2f}x"] for title, t in times.items()]
    print_table("Growth of `ingest --partition`", ["Load", "Seconds", "Of the first row"], rows)

"""The assignment modes, on three worker processes of this machine."""

import json
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import datasets
from harness import TABLE, Bench, Shape, check, print_table, run
from queries import Windrow

WORKERS = 3
SHAPE = Shape("DeviceId", by_day=True)
LATEST = f"{TABLE} | summarize arg_max(Timestamp, Temperature) by DeviceId"
QUERY = f"{LATEST} | where Temperature > 30 | count"
REPEATS = 10


def cpu_seconds(processes: Sequence[int]) -> float:
    """Linux gives the clock of another process the id below."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in processes)


def timed(library: Windrow, workers: Sequence[int], runs: int) -> tuple[float, float]:
    """Milliseconds for one query: of all processes' processor time, and of the clock."""
    processes, turns = [library.process.pid, *workers], []
    for _ in range(runs + 1):
        before = cpu_seconds(processes)
        seconds = library.time([QUERY] * REPEATS, 1)[1]
        turns.append((cpu_seconds(processes) - before, seconds))
    cpu, wall = (median(figures) / REPEATS * 1e3 for figures in zip(*turns[1:], strict=True))
    return cpu, wall


def modelled(bench: Bench, database: Path) -> dict[str, int]:
    queries = bench.work / "out" / "queries.kql"
    queries.write_text(QUERY)
    options = f"--key DeviceId --counts 128 --nodes {WORKERS} --sample {bench.rows}".split()
    settings = bench.rows_of(database, "tune", TABLE, *options, "--queries", str(queries))
    return {setting["Mode"]: setting["ModelledShuffleBytes"] for setting in settings}


def cluster(bench: Bench) -> None:
    files, database = datasets.generated(bench, bench.rows), bench.fresh("cluster")
    run(bench.windrow(database, "ingest", TABLE, files, "--partition", *SHAPE.options()))
    run(bench.windrow(database, "maintain"))
    expected, model, rows = bench.rows_of(database, "query", QUERY), modelled(bench, database), []
    with ExitStack() as stack:
        started = [stack.enter_context(bench.listening(database, "worker")) for _ in range(WORKERS)]
        urls, pids = ",".join(url for url, _ in started), [worker.pid for _, worker in started]
        alone, library = Windrow(bench, database), Windrow(bench, database, workers=urls)
        for mode in model:
            run(bench.windrow(database, "policy", "set", TABLE, *SHAPE.options(), "--mode", mode))
            check(mode, bench.rows_of(database, "--workers", urls, "query", QUERY), expected)
            explain = ["--workers", urls, "--output=json", "explain", "--analyze", QUERY]
            analysis = json.loads(run(bench.windrow(database, *explain)).output)
            moved = [analysis["bytes_shuffled"], model[mode], analysis["bytes_gathered"]]
            times = timed(library, pids, bench.runs)
            rows.append([mode, *(f"{figure:,.0f}" for figure in [*moved, *times])])
        rows.append(
            ["No workers", "", "", "", *(f"{ms:.0f}" for ms in timed(alone, [], bench.runs))]
        )
        for process in (alone.process, library.process):
            process.communicate()
    header = ["Mode", "Bytes shuffled", "`tune`'s model", "Bytes gathered", "CPU, ms", "Time, ms"]
    print_table(f"`arg_max` by device on {WORKERS} workers", header, rows)

"""Windrow alone, in real processes: under kills, under a long stream of loads, and with a giant."""

import json
import random
import signal
import sqlite3
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path
from statistics import quantiles

import datasets
from harness import TABLE, Bench, anonymous_memory, check, print_table, run
from queries import Windrow

KILLS = 1000
TORTURE_ROWS = 20_000
SOAK_SECONDS, SOAK_WARM_SECONDS = 600, 120
SOAK_ROWS_A_SECOND, SOAK_LOAD_ROWS = 500_000, 100_000
HISTORY = "added, removed, hash_partition, first_commit, last_commit"
Command = Sequence[str | Path]


class Killer:
    """Runs commands, and kills most of them at a random moment."""

    def __init__(self) -> None:
        self.kills, self.lock, self.random = 0, threading.Lock(), random.Random(1)

    def run(self, command: Command, longest: float) -> str | None:
        """The output, or None if it was killed."""
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
            try:
                output, errors = process.communicate(timeout=self.random.uniform(0, longest))
            except subprocess.TimeoutExpired:
                process.kill()
                output, errors = process.communicate()
        check(f"Errors of {command}", [e for e in errors.splitlines() if "error" in e], [])
        with self.lock:
            self.kills += process.returncode == -signal.SIGKILL
        return output if process.returncode == 0 else None

    def turns(self) -> Iterator[int]:
        for turn in count():
            if self.kills >= KILLS:
                return
            yield turn


def torture(bench: Bench) -> None:
    files, database = datasets.generated(bench, TORTURE_ROWS), bench.fresh("torture")
    killer, started = Killer(), time.perf_counter()
    acknowledged: list[str] = []

    def ingest(load: str) -> Command:
        return bench.windrow(database, "ingest", TABLE, files, "--load-id", load)

    def loader(name: str) -> None:
        for turn in killer.turns():
            while killer.run(ingest(f"{name}{turn}"), 0.25) is None:
                pass
            acknowledged.append(name)

    def service() -> None:
        for turn in killer.turns():
            if turn % 50 == 49:
                key = ["--key", "TenantId", "--partitions", str(4 + turn // 50 % 2)]
                run(bench.windrow(database, "policy", "set", TABLE, *key))
            killer.run(bench.windrow(database, "maintain", *["--watch"][: turn % 2]), 2)

    def reader() -> None:
        query = f"{TABLE} | summarize count(), sum(Bytes)"
        for _ in killer.turns():
            least = len(acknowledged)
            if output := killer.run(bench.windrow(database, "--output=json", "query", query), 0.2):
                rows, total = json.loads(output)[0].values()
                loads = rows // TORTURE_ROWS
                check("A reader's rows", (rows, total), (loads * TORTURE_ROWS, loads * one_load))
                check("A reader saw all acknowledged loads", loads >= least, True)

    def guarded(work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            killer.kills = max(killer.kills, KILLS)

    run([*ingest("first"), "--key", "TenantId", "--partitions", "4"])
    acknowledged.append("first")
    one_load = bench.rows_of(database, "query", f"{TABLE} | summarize s = sum(Bytes)")[0]["s"]
    work = [lambda: loader("a"), lambda: loader("b"), service, reader, reader]
    with ThreadPoolExecutor(len(work)) as pool:
        list(pool.map(guarded, work))
    rewrites = len(bench.rows_of(database, "status", "--operations", "20000")) - len(acknowledged)
    run(bench.windrow(database, "maintain"))
    verified = bench.rows_of(database, "verify")[0]
    check("Rows", verified["RowCount"], len(acknowledged) * TORTURE_ROWS)
    check("Files", len(list(database.glob("*/*/*"))), verified["ExtentCount"])
    check("Staging markers", list((database / "staging").iterdir()), [])
    row = [killer.kills, len(acknowledged), rewrites, round(time.perf_counter() - started)]
    header = ["Kills", "Loads, each present once", "Rewrites", "Seconds"]
    print_table("Torture", header, [[f"{figure:,}" for figure in row]])


def p99(seconds: Sequence[float]) -> float:
    return quantiles(seconds, n=100)[98] * 1e3


def log_extents(database: Path) -> None:
    """Has the catalog remember the extents that cleanup removes."""
    with closing(sqlite3.connect(database / "catalog.sqlite")) as catalog:
        catalog.executescript(
            f"""CREATE TABLE gone AS SELECT {HISTORY} FROM extents WHERE 0;
            CREATE TRIGGER remember BEFORE DELETE ON extents BEGIN
                INSERT INTO gone SELECT {HISTORY} FROM extents WHERE id = old.id;
            END"""
        )


def most_rewrites(database: Path) -> int:
    """An extent counts as made of all that its commit took from its own partition and loads."""
    with closing(sqlite3.connect(database / "catalog.sqlite")) as catalog:
        sql = f"SELECT * FROM gone UNION ALL SELECT {HISTORY} FROM extents ORDER BY added"
        extents = catalog.execute(sql).fetchall()
    replaced: dict[int, list[tuple[int | None, int, int, int]]] = {}
    most = 0
    for added, removed, partition, first, last in extents:
        sources = (
            rewrites
            for own, own_first, own_last, rewrites in replaced.get(added, [])
            if own in (None, partition) and first <= own_first and own_last <= last
        )
        rewrites = max(sources, default=-1) + 1
        replaced.setdefault(removed, []).append((partition, first, last, rewrites))
        most = max(most, rewrites)
    return most


def soak(bench: Bench) -> None:
    files, database = datasets.generated(bench, SOAK_LOAD_ROWS), bench.fresh("soak")
    ingest = bench.windrow(database, "ingest", TABLE, files, "--again")
    run([*ingest, "--key", "TenantId"])
    log_extents(database)
    tenants = bench.rows_of(database, "query", f"{TABLE} | distinct TenantId | take 100")
    texts = [
        f"{TABLE} | where TenantId == '{t['TenantId']}' | top 100 by Timestamp" for t in tenants
    ]
    watch = bench.windrow(database, "maintain", "--watch")
    windrow, busy, samples = Windrow(bench, database), [], []
    loads = SOAK_SECONDS * SOAK_ROWS_A_SECOND // SOAK_LOAD_ROWS

    def load() -> None:
        for turn in range(loads):
            time.sleep(max(0, started + turn * SOAK_SECONDS / loads - time.perf_counter()))
            run(ingest)

    with (
        subprocess.Popen(watch, stderr=subprocess.DEVNULL) as service,
        ThreadPoolExecutor() as pool,
    ):
        started = time.perf_counter()
        loader = pool.submit(load)
        try:
            for turn in count():
                if loader.done():
                    break
                time.sleep(0.5)
                if (at := time.perf_counter() - started) > SOAK_WARM_SECONDS:
                    busy.append((at, windrow.time([texts[turn % len(texts)]], 1)[1]))
                    if turn % 10 == 0:
                        status = bench.rows_of(database, "status")[0]
                        samples.append((at, status, anonymous_memory(service.pid)))
            took = time.perf_counter() - started
        finally:
            service.terminate()
    loader.result()
    check("The service's exit status", service.returncode, 0)
    idle = windrow.time(texts * 3, 1)[0]
    windrow.process.communicate()
    rows = bench.rows_of(database, "tables")[0]["RowCount"]
    check("Rows", rows, (loads + 1) * SOAK_LOAD_ROWS)
    operations = bench.rows_of(database, "status", "--operations", "20000")
    loaded, written = (
        sum(
            done["RowCount"]
            for done in operations
            if (done["Operation"] == "DataIngestPull") == new
        )
        for new in (True, False)
    )
    halves = samples[: len(samples) // 2], samples[len(samples) // 2 :]
    figures = {
        "Rows a second": f"{rows / took:,.0f}",
        "Least share partitioned": f"{min(s['PartitionedRowPercentage'] for _, s, _ in samples)}%",
        "Most extents, earlier and later half": " and ".join(
            f"{max(s['ExtentCount'] for _, s, _ in half):,}" for half in halves
        ),
        "Most memory of the service, the same, MiB": " and ".join(
            f"{max(memory for _, _, memory in half) >> 20}" for half in halves
        ),
        "Rewrites of a row, mean and most": f"{written / loaded:.2f}, {most_rewrites(database)}",
        "A tenant's last 100 rows, p99 under load, ms": f"{p99([t for _, t in busy]):.1f}",
        "The same once idle": f"{p99(idle):.1f}",
    }
    print_table(f"Soak of {SOAK_SECONDS} s", ["Figure", "Value"], list(figures.items()))


def giant(bench: Bench) -> None:
    files, database = datasets.generated(bench, bench.rows, "--skew", "2.9"), bench.fresh("giant")
    run(bench.windrow(database, "ingest", TABLE, files, "--key=TenantId", "--subkey=DeviceId"))
    cap = f".alter table {TABLE} policy sharding '{{\"ShardEngineMaxRowCount\": 500000}}'"
    run(bench.windrow(database, "query", cap))
    seconds = run(bench.windrow(database, "maintain")).seconds
    check("A second maintain", bench.rows_of(database, "maintain")[0]["Operations"], 0)
    busiest = f"{TABLE} | summarize n = count() by TenantId, DeviceId | top 100 by n"
    read = []
    for key in bench.rows_of(database, "query", busiest):
        text = "{} | where TenantId == '{TenantId}' and DeviceId == '{DeviceId}'".format(
            TABLE, **key
        )
        explained = run(bench.windrow(database, "--output=json", "explain", text)).output
        read.append(json.loads(explained)["extents_scanned"])
    header = ["`maintain`, s", "Extents that one device's query reads: mean", "Most"]
    row = [f"{seconds:.1f}", f"{sum(read) / len(read):.2f}", str(max(read))]
    print_table("One tenant with 80% of the rows, under a hierarchical key", header, [row])

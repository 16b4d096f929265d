"""`advise` against DuckDB counting the same things, and what the query history costs a query."""

import json
import time
from statistics import median

import duckdb
from harness import check, print_table, run
from layouts import BY_TENANT, ONE_STEP, Races
from queries import CASES, Windrow, sample_tenants

Counts = dict[str, tuple[int, float]]


def count_exactly(files: str, columns: list[str]) -> Counts:
    """A grouping for each column. DuckDB's `approx_count_distinct` is off by far more than 2%."""
    connection, counts = duckdb.connect(), {}
    for name in columns:
        groups = f"SELECT {name}, count(*) AS n FROM '{files}' GROUP BY 1"
        sql = f"SELECT count({name}), max(n) / sum(n) FROM ({groups})"
        [counts[name]] = connection.execute(sql).fetchall()
    return counts


def advice(races: Races) -> None:
    race = races(BY_TENANT)
    command = race.bench.windrow(
        race.bench.fresh("advice"), "--output", "json", "advise", race.files
    )
    ours, theirs, worst = [], [], 0.0
    for _ in range(race.bench.runs):
        finished = run(command)
        rows = {row["Column"]: row for row in json.loads(finished.output)}
        started = time.perf_counter()
        exact = count_exactly(f"{race.files}/*.parquet", list(rows))
        theirs.append(time.perf_counter() - started)
        ours.append(finished.seconds)
        for name, (distinct, largest) in exact.items():
            worst = max(worst, abs(rows[name]["Distinct"] / distinct - 1))
            check(
                f"top share of {name}", abs(rows[name]["LargestKeyShare"] - largest) < 0.001, True
            )
    check("distinct counts within 2%", worst <= 0.02, True)
    mine, peer = median(ours), median(theirs)
    row = [f"{mine:.2f}", f"{peer:.2f}", f"{peer / mine:.2f}x", f"{worst:.2%}"]
    print_table("`advise`", ["Windrow, s", "DuckDB, s", "Ratio", "Worst distinct count"], [row])

    database, texts = (
        race.result(ONE_STEP),
        [Windrow.text(CASES[0], t) for t in sample_tenants(race)],
    )
    engines = [Windrow(race.bench, database), Windrow(race.bench, database, "--no-history")]
    times: list[list[float]] = [[], []]
    for _ in range(50):
        for engine, each in zip(engines, times, strict=True):
            each += engine.time(texts, 1)[0]
    for engine in engines:
        engine.process.communicate()
    recorded, not_recorded = map(median, times)
    row = [
        f"{recorded * 1e3:.3f}",
        f"{not_recorded * 1e3:.3f}",
        f"{recorded / not_recorded - 1:+.1%}",
    ]
    print_table(CASES[0].title, ["With history, ms", "Without, ms", "Cost"], [row])

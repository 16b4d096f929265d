"""KQL's operators against the same work in Windrow's SQL, and its text search against DuckDB."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from harness import TABLE, Bench, check, print_table, progress, run
from layouts import BY_TENANT, ONE_STEP, Races
from queries import Case, Peer, Windrow, comparable, differences, duckdb_on_parquet
from writers import DUCKDB_PARQUET, DUCKDB_SMALL

T = TABLE
SOME = "Status == 500"
FAMILIES = {
    "`where`, `extend`, `project`": (
        f"{T} | where Temperature > 20 | extend kb = Bytes * 2 + Status | project kb"
        " | summarize sum(kb)",
        f"SELECT sum(Bytes * 2 + Status) FROM {T} WHERE Temperature > 20",
    ),
    "`summarize`": (
        f"{T} | summarize count(), avg(Temperature), sumif(Bytes, {SOME}) by Operation",
        "SELECT Operation, count(*), avg(Temperature), sum(Bytes) FILTER (WHERE Status = 500)"
        f" FROM {T} GROUP BY 1",
    ),
    "`distinct`, `dcount`": (
        f"{T} | distinct TenantId, Operation | summarize dcount(TenantId) by Operation",
        "SELECT Operation, count(DISTINCT TenantId)"
        f" FROM (SELECT DISTINCT TenantId, Operation FROM {T}) GROUP BY 1",
    ),
    "`sort`, `top`": (
        f"{T} | project Bytes, Timestamp | sort by Bytes, Timestamp | take 100",
        f"SELECT Bytes, Timestamp FROM {T}"
        " ORDER BY Bytes DESC NULLS LAST, Timestamp DESC NULLS LAST LIMIT 100",
    ),
    "`join`": (
        f"Plans | join kind=inner {T} on TenantId | summarize sum(Bytes) by Plan",
        f"SELECT Plan, sum(Bytes) FROM Plans JOIN {T} USING (TenantId) GROUP BY 1",
    ),
    "`lookup`": (
        f"{T} | lookup Plans on TenantId | summarize sum(Bytes) by Plan",
        f"SELECT Plan, sum(Bytes) FROM {T} LEFT JOIN Plans USING (TenantId) GROUP BY 1",
    ),
    "`union`": (
        f"union ({T} | where {SOME}), ({T} | where Status == 404) | summarize max(Bytes) by Region",
        f"SELECT Region, max(Bytes) FROM (SELECT * FROM {T} WHERE Status = 500"
        f" UNION ALL SELECT * FROM {T} WHERE Status = 404) GROUP BY 1",
    ),
    "`make-series`, `mv-expand`": (
        f"{T} | make-series n = count() on Timestamp step 1h by Region"
        " | mv-expand n to typeof(long) | summarize max(n) by Region",
        "SELECT Region, max(n) FROM (SELECT Region, unnest(counts) AS n FROM"
        " (SELECT Region, array_agg(n ORDER BY t) AS counts FROM"
        " (SELECT Region, date_bin('1 hour', Timestamp) AS t, count(*) AS n"
        f" FROM {T} GROUP BY 1, 2) GROUP BY 1)) GROUP BY 1",
    ),
    "`parse`": (
        f"{T} | where {SOME} | parse Message with first ' ' * | summarize max(first)",
        f"SELECT max(regexp_match(Message, '^(.*?) ')[1]) FROM {T} WHERE Status = 500",
    ),
    "`serialize`, `prev`": (
        f"{T} | where {SOME} | sort by Timestamp asc | extend gap = Timestamp - prev(Timestamp)"
        " | summarize countif(gap > 1s)",
        "SELECT count(*) FILTER (WHERE gap > INTERVAL '1 second') FROM"
        " (SELECT Timestamp - lag(Timestamp) OVER (ORDER BY Timestamp) AS gap"
        f" FROM {T} WHERE Status = 500)",
    ),
    "String and time functions": (
        f"{T} | summarize sum(strlen(Message)), max(toupper(Region)), max(hourofday(Timestamp))",
        "SELECT sum(length(Message)), max(upper(Region)), max(date_part('hour', Timestamp))"
        f" FROM {T}",
    ),
    "`in` a subquery": (
        f"{T} | where TenantId in (Plans | where Plan == 1) | summarize sum(Bytes)",
        f"SELECT sum(Bytes) FROM {T} WHERE TenantId IN (SELECT TenantId FROM Plans WHERE Plan = 1)",
    ),
}
# Each with the ways that DuckDB has to say it, of which the fastest counts.
SEARCHES = {
    "has 'Gateway'": [r"regexp_matches(Message, '(?i)\bgateway\b')"],
    "contains 'Gatew'": ["Message ILIKE '%gatew%'", "contains(lower(Message), 'gatew')"],
    "contains_cs 'gatew'": ["contains(Message, 'gatew')"],
}
SETUP = f"""
.set Plans <| {T} | distinct TenantId | extend Plan = hash(TenantId, 10)
.create async materialized-view with (backfill=true) Owners on table {T} {{
    {T} | summarize take_any(TenantId) by DeviceId
}}
.alter materialized-view Owners policy partitioning ```
{{"PartitionKeys": [{{"ColumnName": "DeviceId", "Kind": "Hash"}}]}}```
.create function OwnerOf(d:string) {{ toscalar(Owners | where DeviceId == d | project TenantId) }}
"""


def medians(bench: Bench, ways: Mapping[str, tuple[Peer | Windrow, str]]) -> dict[str, float]:
    """The engines take turns, and the first turn only warms them."""
    turns = [
        {name: engine.time([text], 1)[1] for name, (engine, text) in ways.items()}
        for _ in range(1 + 3 * bench.runs)
    ]
    return {name: median(turn[name] for turn in turns[1:]) for name in ways}


def ratio_row(title: str, seconds: dict[str, float]) -> list[str]:
    ours = seconds.pop("KQL")
    theirs = min(seconds.values())
    return [title, f"{ours * 1e3:.1f}", f"{theirs * 1e3:.1f} ({theirs / ours:.2f}x)"]


def second_key(bench: Bench, database: Path, windrow: Windrow) -> None:
    device = bench.rows_of(database, "query", f"{T} | top 1 by Timestamp")[0]["DeviceId"]
    plain = f"{T} | where DeviceId == '{device}' | summarize sum(Bytes)"
    keyed = plain.replace("where", f"where TenantId == OwnerOf('{device}') and")
    check("Two keys", *(bench.rows_of(database, "query", text) for text in (keyed, plain)))
    explained = run(bench.windrow(database, "--output", "json", "explain", keyed)).output
    scans = json.loads(explained)["scans"]
    read = [
        f"{scan['table']}: {scan['stages'][1]['extents']} of {scan['stages'][0]['extents']}"
        for scan in scans
    ]
    seconds = medians(bench, {"KQL": (windrow, keyed), "plain": (windrow, plain)})
    header = ["Extents in the partitions read", "With the view", "Without it"]
    print_table(
        "A device by its tenant, milliseconds", header, [ratio_row(", ".join(read), seconds)]
    )


def operators(races: Races) -> None:
    race = races(BY_TENANT)
    bench, database = race.bench, race.bench.fresh("operators")
    shutil.copytree(race.result(ONE_STEP), database)
    (database / "setup.kql").write_text(SETUP)
    run(bench.windrow(database, "run", database / "setup.kql"))
    run(bench.windrow(database, "maintain"))
    windrow, rows = Windrow(bench, database), []
    for title, (kql, sql) in FAMILIES.items():
        progress(title)
        answers = (bench.rows_of(database, "query", *text) for text in ([kql], ["--sql", sql]))
        check(title, differences(*map(comparable, answers)), [])
        rows.append(ratio_row(title, medians(bench, {"KQL": (windrow, kql), "": (windrow, sql)})))
    print_table("KQL against SQL in Windrow, milliseconds", ["Operators", "KQL", "SQL"], rows)

    rows = []
    folders = [race.result(name) for name in (DUCKDB_PARQUET, DUCKDB_SMALL)]
    peers = [duckdb_on_parquet(folder, race.shape, [""]) for folder in folders]
    for test, filters in SEARCHES.items():
        kql = f"{T} | where Message {test} | count"
        count = bench.rows_of(database, "query", kql)[0]["Count"]
        ways: dict[str, tuple[Peer | Windrow, str]] = {"KQL": (windrow, kql)}
        for peer in peers:
            for condition in filters:
                sql = peer.text(Case("", "", f"SELECT count(*) FROM {T} WHERE {condition}", ""), "")
                check(test, peer.fetch(sql)[0][0].as_py(), count)
                ways[sql] = (peer, sql)
        rows.append(ratio_row(f"`{test}`", medians(bench, ways)))
    print_table("Text search, milliseconds", ["Filter", "Windrow", "DuckDB on Parquet"], rows)
    second_key(bench, database, windrow)
    windrow.process.communicate()

"""A real S3 server, published tables, and worker processes that get killed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import check_delta
import s3
from checks import Checks, Windrow, certificate

CASES = Path(__file__).parent.parent / "testdata/queries"
TOKEN = {"WINDROW_TOKEN": "for-the-checks"}
TOTALS = "t | summarize count(), sum(Bytes)"
ROWS = 600_000


def check_store(checks: Checks, windrow: Windrow, server: s3.S3, data: Path) -> None:
    url = f"s3://{s3.BUCKET}"
    for file in data.iterdir():
        server.put(f"in/day=1/{file.name}", file.read_bytes())
    server.put("in/_SUCCESS", b"x")
    server.is_flaky = True
    loaded = windrow.json(
        "--store", f"{url}/db", "ingest", "t", f"{url}/in", "--key=TenantId", "--partitions=8"
    )
    checks.expect("Rows from a URL", loaded[0]["RowCount"], ROWS)
    for source, files in [
        ("in/", 2),
        ("in/*/*1.parquet", 1),
        (f"in/day=1/{min(data.iterdir()).name}", 1),
    ]:
        checks.expect(
            source, windrow.json("ingest", "t", f"{url}/{source}")[0]["FilesSkipped"], files
        )
    windrow.run("maintain")
    checks.same_rows(
        "Rows in S3", windrow.query(TOTALS), f"SELECT count(*), sum(Bytes) FROM '{data}/*.parquet'"
    )
    checks.expect("Strays", windrow.json("verify")[0]["StrayFiles"], 0)
    server.is_flaky = False

    tenant = windrow.json("query", "t | summarize n = count() by TenantId | top 1 by n asc")[0][
        "TenantId"
    ]
    shutil.rmtree(windrow.database / "cache")
    for state, requests in [("cold", 1), ("warm", 0)]:
        before = server.requests
        windrow.run("query", f"t | where TenantId == '{tenant}' | top 100 by Timestamp")
        checks.expect(f"Requests of a {state} query", server.requests - before, requests)

    wrong = {"AWS_ACCESS_KEY_ID": "another-key-id"}
    refusal = replace(windrow, variables=windrow.variables | wrong).refusal("verify")
    checks.expect("A refused key", ("403" in refusal, "another-key-id" in refusal), (True, False))
    stored = b"".join(file.read_bytes() for file in windrow.database.glob("catalog*"))
    checks.expect(
        "Keys in the catalog", [key.encode() in stored for key in (s3.KEY, s3.SECRET)], [False] * 2
    )
    copy = replace(
        windrow, database=Path(shutil.copytree(windrow.database, data.with_name("copy")))
    )
    checks.contains("A copy", copy.refusal("query", ".drop table t"), "windrow adopt")
    copy.run("adopt")
    checks.contains("The earlier owner", windrow.refusal("query", ".drop table t"), "windrow adopt")
    windrow.run("adopt")


def start_workers(stack: ExitStack, windrow: Windrow, *options: str | Path) -> dict[str, Any]:
    log = windrow.database.with_name("workers.log")
    return dict(stack.enter_context(windrow.listening(log, "worker", *options)) for _ in range(3))


def answer(url: str, text: str, language: str) -> Any:
    body = json.dumps({"csl": text, "properties": {"Options": {"query_language": language}}})
    try:
        with urllib.request.urlopen(f"{url}/v2/rest/query", body.encode()) as response:
            result = json.load(response)[2]
        return result["Columns"], sorted(map(json.dumps, result["Rows"]))
    except urllib.error.HTTPError as refusal:
        return refusal.code


def check_cases(checks: Checks, windrow: Windrow, mode: str) -> None:
    """A third of the rows stay unpartitioned, as the policy is for loads before them alone."""
    header, *lines = (CASES / "table.csv").read_text().splitlines(keepends=True)
    file, log = windrow.database.with_suffix(".csv"), windrow.database.with_suffix(".log")
    key = {"ColumnName": "key", "Kind": "Hash", "Properties": {"PartitionAssignmentMode": mode}}
    policy = {"PartitionKeys": [key], "EffectiveDateTime": "2200-01-01"}
    file.with_suffix(".json").write_text(json.dumps(policy))
    for part, options in [(lines[:4], ["--partition"]), (lines[4:], [])]:
        file.write_text("".join([header, *part]))
        windrow.run(
            "ingest",
            "T",
            file,
            "--schema",
            "n:int",
            "--policy",
            file.with_suffix(".json"),
            *options,
        )
    with ExitStack() as stack:
        workers = ["--workers", ",".join(start_workers(stack, windrow))]
        urls = [
            stack.enter_context(windrow.listening(log, "serve", "--no-auth", *how))[0]
            for how in ([], workers)
        ]
        for name, language in [("kql", "kql"), ("operators", "kql"), ("sql", "sql")]:
            for case in (CASES / f"{name}.txt").read_text().split("\n\n"):
                text, *expected = [
                    line for line in case.splitlines() if not line.startswith("//")
                ] or [""]
                # A star stands for what differs from run to run.
                if text and not any("*" in line.split("|") for line in expected):
                    alone, spread = (answer(url, text.replace("¶", "\n"), language) for url in urls)
                    checks.expect(f"{mode}: {text}", spread, alone)


def losing_one(windrow: Windrow, workers: dict[str, Any], *args: str) -> tuple[int, str, str]:
    """Runs a command while a worker stands still, and kills that once the command waits for it."""
    command = [
        str(windrow.program),
        "--db",
        str(windrow.database),
        "--workers",
        ",".join(workers),
        *args,
    ]
    victim, pipe = workers.popitem()[1], subprocess.PIPE
    victim.send_signal(signal.SIGSTOP)
    with subprocess.Popen(
        command, stdout=pipe, stderr=pipe, text=True, env=windrow.environment()
    ) as process:
        time.sleep(3)
        victim.kill()
        output, errors = process.communicate()
    return process.returncode, output, errors


def check_kills(checks: Checks, windrow: Windrow, url: str) -> None:
    by_device = "t | summarize n = count() by DeviceId | summarize sum(n), dcount(DeviceId)"
    expected = windrow.json("query", by_device)
    elsewhere = replace(windrow, database=windrow.database.with_name("none"))
    with ExitStack() as stack:
        workers = start_workers(stack, elsewhere, "--store", url)
        nodes = {
            extent["Node"]
            for extent in windrow.json("--workers", ",".join(workers), "extents", "t")
        }
        checks.expect("Nodes of the extents", nodes, set(workers))
        _, output, errors = losing_one(windrow, workers, "--output=json", "query", by_device)
        checks.expect("A query that loses a worker", json.loads(output), expected)
        checks.contains("Its note", errors, "is left out")
        status, _, errors = losing_one(
            windrow, workers, "--output=csv", "query", "t | where Status == 500"
        )
        checks.expect("One that has begun to answer", (status, "is not whole" in errors), (1, True))
        workers |= start_workers(stack, elsewhere, "--store", url)
        windrow.run("policy", "set", "t", "--key", "DeviceId", "--partitions", "4")
        status, _, errors = losing_one(windrow, workers, "partition")
        checks.expect("Partitioning that loses one", (status, "is left out" in errors), (0, True))
        windrow.run("maintain")
        checks.expect("Rows after it", windrow.json("query", by_device), expected)
        checks.expect("Strays after it", windrow.json("verify")[0]["StrayFiles"], 0)


def check_tune_over_tls(checks: Checks, windrow: Windrow, data: Path) -> None:
    cert, key = certificate(data.parent)
    windrow = replace(windrow, variables={"SSL_CERT_FILE": str(cert)})
    windrow.run(
        "ingest", "t", data, "--key", "DeviceId", "--range-key", "Timestamp", "--range-size", "3d"
    )
    queries = data.with_name("queries.kql")
    queries.write_text("t | summarize sum(Bytes) by DeviceId | count")
    with ExitStack() as stack:
        workers = ",".join(start_workers(stack, windrow, "--tls-cert", cert, "--tls-key", key))
        tune = f"tune t --key DeviceId --counts 4 --sample 50000 --queries {queries}"
        moves = [
            (row["Mode"], row["MeasuredShuffleBytes"] > 0)
            for row in windrow.json("--workers", workers, *tune.split())
        ]
    checks.expect(
        "Shuffles that `tune` measures", moves, [("Uniform", True), ("ByPartition", False)]
    )
    checks.expect("What it leaves", list(windrow.database.glob("trials/*")), [])
    checks.contains(
        "An open address", windrow.refusal("worker", "--listen", "0.0.0.0:0"), "--tls-cert"
    )


def main(program: Path, weed: Path, folder: Path) -> int:
    checks, data = Checks(), folder / "data"
    # The Delta reader has a cloud's client of its own.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    Windrow(program, folder).run("generate", data, "--rows", str(ROWS))
    check_delta.check_local(checks, Windrow(program, folder / "published"), folder)
    with s3.running(weed, folder / "s3") as server:
        windrow = Windrow(program, folder / "db", server.variables() | TOKEN)
        check_store(checks, windrow, server, data)
        # Its reader would hold the lock that the proxy's threads need.
        direct = replace(windrow, variables=server.variables(direct=True))
        check_delta.check_published(checks, direct, folder)
        check_kills(checks, windrow, f"s3://{s3.BUCKET}/db")
    for mode in ["Uniform", "ByPartition"]:
        check_cases(checks, Windrow(program, folder / mode), mode)
    check_tune_over_tls(checks, Windrow(program, folder / "tuned"), data)
    return checks.exit_status()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), Path(scratch)))

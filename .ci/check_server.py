"""`windrow serve`, through Kusto's own clients for Python and Node, and through a browser."""

import io
import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
from azure.kusto.data import ClientRequestProperties, KustoClient, KustoConnectionStringBuilder
from azure.kusto.data.data_format import DataFormat
from azure.kusto.ingest import IngestionProperties, KustoStreamingIngestClient
from checks import Checks, Windrow, certificate
from playwright.sync_api import expect, sync_playwright

HERE = Path(__file__).parent
MARKUP = "<img src=x onerror=alert(1)></table><b>bold</b>"
GUID = "74be27de-1e4e-49d9-b579-fe0b331d3642"
COLUMNS = (
    "b:bool, i:int, l:long, r:real, m:decimal, s:string, g:guid, t:datetime, p:timespan, d:dynamic"
)
EVERY_TYPE = (
    f'true,-1,9007199254740993,0.1,1.25,"é, ""q""",{GUID},2024-05-01T12:00:00.1234567Z,'
    '-1.02:03:04.5,"{""a"":[1,null]}"\n'
)
ENDLESS = "range x from 1 to 1000000000000000 step 1 | summarize sum(x % 7)"


def failure(work: Callable[[], object]) -> Any:
    try:
        work()
    except Exception as error:
        return error
    return None


def asking(**options: object) -> Any:
    properties = ClientRequestProperties()  # type: ignore[no-untyped-call]
    for name, value in options.items():
        properties.set_option(name, value)
    return properties


class Kusto:
    def __init__(self, url: str, token: str):
        builder = KustoConnectionStringBuilder.with_aad_application_token_authentication(url, token)
        self.client, self.loader = KustoClient(builder), KustoStreamingIngestClient(builder)

    def rows(self, text: str, properties: Any = None) -> list[list[Any]]:
        result = self.client.execute("default", text, properties)
        return [row.to_list() for row in result.primary_results[0]]

    def load(self, table: str, data: bytes, kind: Any = DataFormat.CSV) -> None:
        properties = IngestionProperties("default", table, data_format=kind)
        self.loader.ingest_from_stream(io.BytesIO(data), properties)


def check_types(checks: Checks, kusto: Kusto) -> None:
    kusto.rows(f".create table Types ({COLUMNS})")
    kusto.load("Types", EVERY_TYPE.encode())
    kusto.load("Types", b'{"i": 2, "r": "NaN"}', DataFormat.JSON)
    parquet = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"i": pyarrow.array([3], "int32")}), parquet)
    kusto.load("Types", parquet.getvalue(), DataFormat.PARQUET)
    time, span = datetime(2024, 5, 1, 12, 0, 0, 123456, UTC), -timedelta(1, 7384.5)
    expected = [
        [True, -1, 2**53 + 1, 0.1, Decimal("1.25"), 'é, "q"', GUID, time, span, {"a": [1, None]}],
        [None, 2, None, "NaN", None, "", None, None, None, None],
        [None, 3, None, None, None, "", None, None, None, None],
    ]
    text = "Types | sort by i asc"
    checks.expect("Every type", kusto.rows(text), expected)
    streamed = next(kusto.client.execute_streaming_query("default", text).iter_primary_results())
    checks.expect("Every type, streamed", [row.to_list() for row in streamed], expected)

    properties = asking()
    properties.set_parameter("who", 'é, "q"')
    text = "declare query_parameters(who: string); Types | where s == who | project i"
    checks.expect("A parameter", kusto.rows(text, properties), [[-1]])


def check_policy(checks: Checks, kusto: Kusto, windrow: Windrow) -> None:
    kusto.rows(".create table T (Tenant: string, n: long)")
    kusto.load("T", "".join(f"t{n % 100},{n}\n" for n in range(10_000)).encode())
    key = {"ColumnName": "Tenant", "Kind": "Hash", "Properties": {"MaxPartitionCount": 8}}
    kusto.rows(f".alter table T policy partitioning ```{json.dumps({'PartitionKeys': [key]})}```")
    deadline = time.monotonic() + 120
    while len(kusto.rows(".show table T extents")) < 8 and time.monotonic() < deadline:
        time.sleep(0.2)
    result = kusto.client.execute("default", "T | where Tenant == 't7' | count")
    checks.expect("A tenant's rows", result.primary_results[0][0][0], 100)
    scanned = json.loads(result.tables[-1][-1]["Payload"])["input_dataset_statistics"]["extents"]
    checks.expect("Extents", (scanned, len(windrow.extents("T"))), ({"scanned": 1}, 8))

    windrow.run("query", ".ingest inline into table T <| t7,-1")
    checks.expect("A load by the command line", kusto.rows("T | count"), [[10_001]])


def check_errors(checks: Checks, kusto: Kusto, url: str, read_token: str) -> None:
    missing = failure(lambda: kusto.rows("Missing"))
    checks.expect("A missing table is a semantic error", missing.is_semantic_error(), True)
    many, reader = "range x from 1 to 9 step 1", Kusto(url, read_token)
    cases: list[tuple[Callable[[], object], str]] = [
        (lambda: kusto.rows("T | where"), "Syntax error"),
        (lambda: kusto.load("T", b"a,x"), "line 1, column `n`"),
        (lambda: kusto.load("T", os.urandom(5 << 20)), "a request may have"),
        (lambda: kusto.rows(many, asking(truncationmaxrecords=3)), "limit of 3 records"),
        (lambda: kusto.rows(ENDLESS, asking(servertimeout=timedelta(seconds=0.2))), "its limit"),
        (lambda: kusto.rows(".drop table T", asking(request_readonly=True)), "read-only"),
        (lambda: reader.rows(".drop table T"), "read-only"),
        (lambda: Kusto(url, "wrong").rows("T"), "401"),
    ]
    for work, part in cases:
        checks.contains("An error", failure(work), part)
    hot = [failure(lambda: kusto.rows("T | where Tenant == 't7' | count")) for _ in range(20)]
    checks.expect("A hot tenant", "KustoThrottlingError" in {type(e).__name__ for e in hot}, True)
    checks.expect("Another tenant", reader.rows("T | where Tenant == 't8' | count"), [[100]])


def check_page(checks: Checks, kusto: Kusto, url: str, token: str) -> None:
    kusto.rows(f".set ['{MARKUP}'] <| datatable(['{MARKUP}']: string, n: long) ['{MARKUP}', 3]")
    flags = "quic background-networking component-update sync gpu"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[f"--disable-{name}" for name in flags.split()],
        )
        page, seen = browser.new_page(), []
        page.on("request", lambda request: seen.append(request.url))
        page.on("dialog", lambda dialog: seen.append(dialog.message))
        page.goto(url)
        expect(page.locator("#error")).to_contain_text("Paste the server's token")
        page.fill("#token", token)
        result = page.frame_locator("#result")

        def run(text: str) -> None:
            page.fill("#query", text)
            page.click("#run")

        run(f"['{MARKUP}'] | render barchart with (title='{MARKUP}')")
        for part in ["td", "th", "h2"]:
            expect(result.locator(part).first).to_have_text(MARKUP)
        expect(result.locator("svg")).to_contain_text("<img")
        checks.expect("Markup in a result", result.locator("img, b").count(), 0)
        run(f"['{MARKUP}x']")
        expect(page.locator("#error")).to_contain_text(MARKUP)
        checks.expect("Markup in the page", page.locator("img, b").count(), 0)
        run("T | where Tenant == 't9' | count")
        expect(result.locator("p").first).to_contain_text("Scanned 1 of")
        expect(result.locator("td", has_text="hash partition")).to_be_visible()
        page.select_option("#table", "T")
        page.click("#report")
        expect(result.locator("h1")).to_have_text("Report on T")
        expect(result.locator("svg").first).to_be_visible()
        checks.expect("Outside assets or dialogs", [s for s in seen if not s.startswith(url)], [])
        browser.close()


def check_manual(checks: Checks, url: str, token: str) -> None:
    manual = (HERE.parent / "docs/server.md").read_text().replace("http://127.0.0.1:8080", url)
    for language, command in [("python", [sys.executable, "-c"]), ("js", ["node", "-e"])]:
        (example,) = re.findall(f"```{language}\n(.*?)```\n", manual, re.DOTALL)
        variables = os.environ | {"WINDROW_TOKEN": token}
        printed = subprocess.check_output([*command, example], env=variables, text=True)
        checks.expect(f"The manual's {language}", printed, "acme 300\n")


def check_tls(checks: Checks, windrow: Windrow, folder: Path) -> None:
    cert, key = certificate(folder)
    with windrow.listening(folder / "log", "serve", "--tls-cert", cert, "--tls-key", key) as (
        url,
        _,
    ):
        trusting = ssl.create_default_context(cafile=cert)
        checks.expect(
            "TLS", urllib.request.urlopen(f"{url}/healthz", context=trusting).read(), b"ok\n"
        )
    checks.contains(
        "A wrong key", windrow.refusal("serve", "--tls-cert", cert, "--tls-key", cert), "PEM"
    )


def main(program: Path, folder: Path) -> int:
    checks, windrow, log = Checks(), Windrow(program, folder / "db"), folder / "log"
    with windrow.listening(log, "serve", "--partition-budget", "2") as (url, server):
        tokens = [(folder / "db" / name).read_text().strip() for name in ["token", "read-token"]]
        kusto = Kusto(url, tokens[0])
        check_types(checks, kusto)
        check_policy(checks, kusto, windrow)
        check_page(checks, kusto, url, tokens[0])
        check_errors(checks, kusto, url, tokens[1])
        check_manual(checks, url, tokens[0])
        node = subprocess.run(["node", HERE / "check_server.js", url, tokens[0]])
        checks.expect("Node's checks", node.returncode, 0)
    checks.expect("The exit status after a signal", server.returncode, 0)
    events = [json.loads(line)["message"] for line in log.read_text().splitlines()]
    checks.expect("Events in the log", set(events), {"request", "maintenance", "stopping"})
    checks.expect("Tokens in the log", [token in log.read_text() for token in tokens], [False] * 2)
    check_tls(checks, windrow, folder)
    return checks.exit_status()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1]), Path(scratch)))

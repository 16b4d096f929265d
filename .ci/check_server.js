// Kusto's client for Node, against the server that check_server.py has started and filled.
"use strict";

const assert = require("node:assert/strict");
const { setTimeout: sleep } = require("node:timers/promises");
const { Client, ClientRequestProperties, KustoConnectionStringBuilder } = require("azure-kusto-data");

const [url, token] = process.argv.slice(2);
const client = new Client(KustoConnectionStringBuilder.withAccessToken(url, token));

async function rows(text, properties) {
  const [result] = (await client.execute("default", text, properties)).primaryResults;
  return [...result.rows()].map((row) => row.toJSON());
}

async function main() {
  assert.deepEqual(await rows("Types | where i == -1 | project-away l"), [
    {
      b: true,
      i: -1,
      r: 0.1,
      m: "1.250000000000000000",
      s: 'é, "q"',
      g: "74be27de-1e4e-49d9-b579-fe0b331d3642",
      t: new Date("2024-05-01T12:00:00.123Z"),
      p: -93784500,
      d: { a: [1, null] },
    },
  ]);

  await rows(".create table FromNode (k: string, n: long)");
  await client.executeStreamingIngest("default", "FromNode", Buffer.from("a,1\nb,2\nc,3\nd,4\n"), "csv", null);
  await rows(`.alter table FromNode policy partitioning '{"PartitionKeys": [{"ColumnName": "k", "Kind": "Hash"}]}'`);
  for (let tries = 0; (await rows(".show table FromNode extents")).length < 4; tries++) {
    assert.ok(tries < 600, "the policy takes effect");
    await sleep(200);
  }
  const properties = new ClientRequestProperties();
  properties.setParameter("least", 2);
  const text = "declare query_parameters(least: long); FromNode | where n >= least | summarize n = sum(n)";
  assert.deepEqual(await rows(text, properties), [{ n: 9 }]);

  await assert.rejects(rows("Missing"), (error) => error.response.data.error["@message"].includes("no table `Missing`"));
  await assert.rejects(rows("set truncationmaxrecords=1; FromNode"), /limit of 1 records/);
  const hot = await Promise.allSettled(Array.from({ length: 20 }, () => rows("FromNode | where k == 'a'")));
  assert.ok(hot.some(({ reason }) => reason?.name === "ThrottlingError"), "a hot tenant is throttled");
  assert.deepEqual(await rows("FromNode | where k == 'b'"), [{ k: "b", n: 2 }]);
}

main().finally(() => client.close());

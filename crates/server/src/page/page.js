"use strict";

const element = (id) => document.getElementById(id);
let running = new AbortController();

async function ask(path, csl, { options = {}, signal } = {}) {
  const token = element("token").value.trim();
  const response = await fetch(path, {
    method: "POST",
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: JSON.stringify({ csl, properties: { Options: options } }),
    signal,
  });
  if (response.status === 401) {
    throw new Error("Paste the server's token above. `windrow serve` says where it is when it starts.");
  } else if (!response.ok) {
    throw new Error((await response.json()).error["@message"]);
  }
  return response;
}

function complain(message) {
  element("error").textContent = message;
  element("error").hidden = !message;
}

// Asking again ends the earlier request, which cancels its query.
async function show(path, csl, options) {
  running.abort();
  const { signal } = (running = new AbortController());
  element("status").textContent = "Running…";
  try {
    element("result").srcdoc = await (await ask(path, csl, { options, signal })).text();
    await listTables();
  } catch (error) {
    if (signal.aborted) return;
    element("result").srcdoc = "";
    complain(error.message);
  }
  element("status").textContent = "";
}

async function listTables() {
  const { Tables } = await (await ask("v1/rest/mgmt", ".show tables")).json();
  const chosen = element("table").value;
  const options = Tables[0].Rows.map(([name]) => new Option(name, name, false, name === chosen));
  element("table").replaceChildren(...options);
  element("report").disabled = options.length === 0;
  complain("");
}

const connect = () => listTables().catch((error) => complain(error.message));

element("form").addEventListener("submit", (event) => {
  event.preventDefault();
  show("page/query", element("query").value, { query_language: element("language").value });
});
element("query").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    element("form").requestSubmit();
  }
});
element("report").addEventListener("click", () => show("page/report", element("table").value));
element("token").addEventListener("input", connect);
connect();

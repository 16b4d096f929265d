//! Who gets in, and what they may touch.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use serde_json::json;
use windrow::{Database, Options};
use windrow_server::{Server, Settings, Token};

use crate::support::{FULL, Running, settings};

const QUERY: &str = r#"{"csl": "print 1"}"#;

#[test]
fn only_what_tells_nothing_is_open_without_a_token() {
    let server = Running::new();
    let status = |path, headers: &[_], body| server.send(path, headers, body).status;
    assert_eq!(
        ["/", "/page.js", "/healthz", "/v1/rest/auth/metadata", "/metrics"].map(|path| status(
            path,
            &[],
            ""
        )),
        [200, 200, 200, 404, 401]
    );
    for path in [
        "/v2/rest/query",
        "/v1/rest/mgmt",
        "/v1/rest/ingest/default/T",
        "/page/query",
        "/page/report",
    ] {
        for token in ["", "full", "Bearer ful", "Bearer fullx", "Basic full"] {
            assert_eq!(status(path, &[("authorization", token)], QUERY), 401, "{path} {token}");
        }
    }
}

#[test]
fn a_read_only_request_changes_nothing() {
    let server = Running::new();
    server.command(".create table T (n: long)");
    let body = |text: &str| json!({"csl": text}).to_string();
    for headers in [&[("authorization", "Bearer read")][..], &[FULL, ("x-ms-readonly", "true")]] {
        assert_eq!(server.send("/v1/rest/mgmt", headers, body(".show tables")).status, 200);
        assert_eq!(server.send("/v1/rest/mgmt", headers, body(".drop table T")).status, 403);
        assert_eq!(server.send("/page/query", headers, body(".drop table T")).status, 403);
        assert_eq!(
            server.send("/v1/rest/ingest/default/T?streamFormat=csv", headers, "1").status,
            403
        );
    }
    assert_eq!(
        server
            .ask("/v1/rest/mgmt", ".drop table T", json!({"Options": {"request_readonly": true}}))
            .status,
        403
    );
    assert_eq!(server.query("T | count").rows(), json!([[0]]));
}

#[test]
fn other_hosts_and_origins_are_refused() {
    let server = Running::with(|settings| settings.tokens = None);
    let status = |headers: &[_]| server.send("/v2/rest/query", headers, QUERY).status;
    assert_eq!(
        [&[][..], &[("origin", &*server.url)], &[("host", "localhost:1")], &[("host", "[::1]")]]
            .map(status),
        [200; 4]
    );
    for header in [
        ("host", "example.test"),
        ("host", "localhost.example.test"),
        ("origin", "http://example.test"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
    ] {
        assert_eq!(status(&[header]), 403, "{header:?}");
    }
}

#[test]
fn no_file_is_read_or_written_unless_its_folder_is_allowed() {
    let (server, folder) = (Running::new(), tempfile::tempdir().unwrap());
    let (file, copy) = (folder.path().join("a.csv"), folder.path().join("b.csv"));
    std::fs::write(&file, "1").unwrap();
    let load = format!(".ingest into table T ('{}')", file.display());
    server.command(".create table T (n: long)");
    assert_eq!(server.command(&load).status, 403);
    assert_eq!(
        server.ingest("csv&sourceKind=uri", json!({"sourceUri": file}).to_string()).status,
        403
    );
    for sql in [
        format!("SELECT * FROM '{}'", file.display()),
        format!("CREATE EXTERNAL TABLE U STORED AS CSV LOCATION '{}'", file.display()),
        format!("COPY (SELECT 1) TO '{}'", copy.display()),
    ] {
        assert_eq!(
            server
                .ask("/v2/rest/query", &sql, json!({"Options": {"query_language": "sql"}}))
                .status,
            400,
            "{sql}"
        );
    }
    assert!(!copy.exists());

    let server = Running::with(|settings| settings.folders = vec![folder.path().to_owned()]);
    server.command(".create table T (n: long)");
    server.command(&load);
    assert_eq!(server.query("T").rows(), json!([[1]]));
}

#[test]
fn unsafe_settings_are_refused_before_anything_listens() {
    let folder = tempfile::tempdir().unwrap();
    let database = Arc::new(Database::create(folder.path(), Options::default()).unwrap());
    let refusal = |change: fn(&mut Settings)| {
        let mut settings = settings();
        change(&mut settings);
        Server::bind(database.clone(), settings).err().unwrap().to_string()
    };
    assert!(
        refusal(|settings| settings.listen.address.set_ip([0; 4].into())).contains("--tls-cert")
    );
    assert!(
        refusal(|settings| (settings.tokens, settings.listen.behind_proxy) = (None, true))
            .contains("--no-auth")
    );
    assert!(
        refusal(|settings| settings
            .tokens
            .iter_mut()
            .for_each(|both| both.read_only = both.full.clone()))
        .contains("the same")
    );
}

#[test]
fn a_token_is_made_once_and_for_its_owner_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (token, file) =
        (Token::read_only(folder.path()).unwrap(), folder.path().join("read-token"));
    assert!(Token::read_only(folder.path()).unwrap().is_in(token.header().as_bytes()));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!format!("{token:?}").contains(std::fs::read_to_string(&file).unwrap().trim()));
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    assert!(Token::read_only(folder.path()).unwrap_err().to_string().contains("others can read"));
}

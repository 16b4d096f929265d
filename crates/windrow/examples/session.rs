//! Loads files, and joins them to other data in the caller's own DataFusion session.
//!
//! `cargo run --example session`

use std::sync::Arc;

use windrow::datafusion::prelude::SessionContext;
use windrow::{Database, IngestOptions, Options, Sample, SourceFiles};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let sample = Sample { rows: 10_000, ..Sample::default() };
    let files = sample.write(&folder.path().join("in"), &Options::default())?;
    let database = Arc::new(Database::create(&folder.path().join("db"), Options::default())?);
    database.ingest("Events", &SourceFiles::find(&files)?, &IngestOptions::default())?;

    let session = SessionContext::new();
    database.register(&session, "windrow")?;
    session
        .sql("CREATE TABLE teams (region TEXT, team TEXT) AS VALUES ('westeurope', 'Dublin')")
        .await?;
    let sql = r#"SELECT team, count(*) FROM windrow."Events" JOIN teams ON "Region" = region GROUP BY team"#;
    Ok(session.sql(sql).await?.show().await?)
}

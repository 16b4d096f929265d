//! Running the `windrow` binary in a scratch folder.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value as Json;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_windrow");

pub struct Shell(TempDir);

pub struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

pub fn finish(mut command: Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran { status: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
}

impl Shell {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With `rows` rows of telemetry in the folder `data`.
    pub fn with_data(rows: u64) -> Self {
        let shell = Self::new();
        shell.ok(&format!("generate data --rows {rows} --tenants 50"));
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `line` is split at spaces, except that all after ` -- ` is one argument.
    pub fn command_of(&self, program: impl Into<PathBuf>, line: &str) -> Command {
        let (words, last) =
            line.split_once(" -- ").map_or((line, None), |(words, last)| (words, Some(last)));
        let mut command = Command::new(program.into());
        command
            .args(words.split(' '))
            .args(last)
            .current_dir(self.0.path())
            .env_remove("WINDROW_DB");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, line: &str) -> Command {
        self.command_of(PROGRAM, line)
    }

    pub fn run(&self, line: &str) -> Ran {
        finish(self.command(line))
    }

    pub fn ok(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, Some(0), "{line}: {}", ran.err);
        ran.out
    }

    pub fn json(&self, line: &str) -> Json {
        self.ok(&format!("--output json {line}")).parse().unwrap()
    }

    pub fn count(&self) -> u64 {
        self.json("query -- t | summarize count(), sum(Bytes)")[0]["count_"].as_u64().unwrap()
    }
}

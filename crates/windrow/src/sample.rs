//! Seeded sample telemetry. With the defaults it is the reference data of the benchmarks.

use std::fmt::Write;
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray, StringBuilder,
    TimestampMicrosecondArray,
};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};
use rand_distr::{StandardNormal, Zipf};
use rayon::prelude::*;
use windrow_extent::ExtentError;
use windrow_model::Timestamp;

use crate::{Error, Options, Result};

const FILE_ROWS: u64 = 500_000;
const BATCH_ROWS: u64 = 50_000;
const DEVICES_PER_TENANT: u32 = 100;
const OPERATIONS_PER_TENANT: usize = 12;

/// Each with its weight in hundredths.
const SEVERITIES: [(&str, u32); 5] =
    [("Info", 70), ("Verbose", 15), ("Warning", 10), ("Error", 4), ("Critical", 1)];
const STATUSES: [(i32, u32); 6] = [(200, 80), (201, 6), (400, 4), (404, 5), (429, 2), (500, 3)];

const REGIONS: [&str; 20] = [
    "westeurope",
    "northeurope",
    "eastus",
    "eastus2",
    "westus",
    "westus2",
    "centralus",
    "canadaeast",
    "brazilsouth",
    "uksouth",
    "francecentral",
    "germanynorth",
    "swedencentral",
    "uaenorth",
    "centralindia",
    "eastasia",
    "southeastasia",
    "japaneast",
    "koreacentral",
    "australiaeast",
];
const VERBS: [&str; 10] =
    ["Get", "List", "Create", "Update", "Delete", "Sync", "Upload", "Scan", "Renew", "Check"];
const NOUNS: [&str; 20] = [
    "reading",
    "firmware",
    "session",
    "token",
    "profile",
    "batch",
    "alert",
    "config",
    "snapshot",
    "channel",
    "schedule",
    "gateway",
    "sensor",
    "report",
    "policy",
    "route",
    "metric",
    "twin",
    "job",
    "certificate",
];
const STEPS: [&str; 12] = [
    "Processed",
    "Received",
    "Validated",
    "Published",
    "Queued",
    "Stored",
    "Forwarded",
    "Retried",
    "Decoded",
    "Refreshed",
    "Merged",
    "Dropped",
];
const SOURCES: [&str; 8] =
    ["edge", "hub", "cache", "broker", "relay", "agent", "portal", "backend"];

/// The shape of the telemetry to generate. The same shape always gives the same rows.
#[derive(Debug, Clone)]
pub struct Sample {
    /// Rows in all.
    pub rows: u64,
    /// Distinct tenants.
    pub tenants: u32,
    /// The tenant of rank `r` has weight `1 / r^skew`, so zero spreads rows evenly.
    pub skew: f64,
    /// Rows span this many days from [`Sample::START`].
    pub days: u32,
    /// The share of rows whose time is anywhere in those days, instead of following arrival order.
    pub out_of_order: f64,
    /// The same seed and settings give the same rows.
    pub seed: u64,
}

impl Default for Sample {
    fn default() -> Self {
        Self { rows: 10_000_000, tenants: 10_000, skew: 0.6, days: 30, out_of_order: 0.0, seed: 1 }
    }
}

struct Tenant {
    id: String,
    first_device: u32,
    region: &'static str,
    operations: [u8; OPERATIONS_PER_TENANT],
}

fn pick<T: Copy, const N: usize>(random: &mut Random, choices: &[T; N]) -> T {
    choices[random.random_range(0..N)]
}

fn weighted<T: Copy, const N: usize>(random: &mut Random, choices: &[(T, u32); N]) -> T {
    let mut left: u32 = random.random_range(0..100);
    let chosen = choices
        .iter()
        .find(|(_, weight)| left.checked_sub(*weight).map(|rest| left = rest).is_none());
    chosen.unwrap_or(&choices[0]).0
}

fn normal(random: &mut Random, mean: f64, deviation: f64) -> f64 {
    mean + deviation * random.sample::<f64, _>(StandardNormal)
}

impl Sample {
    /// 2026-01-01.
    pub const START: Timestamp = Timestamp::from_micros(1_767_225_600_000_000);

    /// The `TenantId` of the tenant with the `rank`-th most rows, counting from one.
    pub fn tenant_id(&self, rank: u32) -> String {
        self.tenant(rank).id
    }

    /// Writes Snappy Parquet files of up to 500,000 rows into `folder`, and returns their paths.
    pub fn write(&self, folder: &Path, options: &Options) -> Result<Vec<PathBuf>> {
        Error::unless(
            (1..=10_u64.pow(11)).contains(&self.rows),
            "--rows",
            "from 1 to 100 billion",
        )?;
        Error::unless(
            (1..=10_000_000).contains(&self.tenants),
            "--tenants",
            "from 1 to 10 million",
        )?;
        Error::unless((1..=36_500).contains(&self.days), "--days", "from 1 to 36500")?;
        Error::unless(
            (0.0..=1.0).contains(&self.out_of_order),
            "--out-of-order",
            "a share from 0 to 1",
        )?;
        let ranks = Zipf::new(self.tenants.into(), self.skew).ok().filter(|_| self.skew <= 10.0);
        let ranks = ranks.ok_or(Error::Setting { setting: "--skew", valid: "from 0 to 10" })?;
        let path = |file: u64| folder.join(format!("telemetry-{file:06}.parquet"));
        if path(0).exists() {
            return Err(Error::SampleExists(folder.to_owned()));
        }
        fs::create_dir_all(folder).map_err(ExtentError::io("create", folder))?;

        let (pool, progress) = (options.pool()?, &options.progress);
        progress.start("Generating", self.rows);
        let tenants: Vec<Tenant> = (1..=self.tenants).map(|rank| self.tenant(rank)).collect();
        let write_file = |file: u64| {
            let (path, end) = (path(file), self.rows.min((file + 1) * FILE_ROWS));
            let batches = (file * FILE_ROWS..end).step_by(BATCH_ROWS as usize).map(|start| {
                let batch = self.batch(start..end.min(start + BATCH_ROWS), &tenants, ranks);
                batch.inspect(|batch| progress.advance(batch.num_rows() as u64))
            });
            write_parquet(&path, batches)?;
            Ok(path)
        };
        pool.install(|| {
            (0..self.rows.div_ceil(FILE_ROWS)).into_par_iter().map(write_file).collect()
        })
    }

    /// Tenants and batches each have their own stream, so that they can be made in any order.
    fn random(&self, stream: u64) -> Random {
        Random::seed_from_u64(self.seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ stream)
    }

    fn tenant(&self, rank: u32) -> Tenant {
        let random = &mut self.random(1 << 63 | u64::from(rank));
        let id = uuid::Builder::from_random_bytes(random.random()).into_uuid().to_string();
        let operations =
            rand::seq::index::sample_array(random, VERBS.len() * NOUNS.len()).unwrap_or_default();
        Tenant {
            id,
            first_device: (rank - 1) * DEVICES_PER_TENANT,
            region: pick(random, &REGIONS),
            operations: operations.map(|operation| operation as u8),
        }
    }

    fn batch(&self, rows: Range<u64>, tenants: &[Tenant], ranks: Zipf<f64>) -> Result<RecordBatch> {
        let random = &mut self.random(rows.start);
        let owners: Vec<&Tenant> =
            rows.clone().map(|_| &tenants[random.sample(ranks) as usize - 1]).collect();
        let span = f64::from(self.days) * 86_400e3;
        let times = rows.map(|row| {
            let slot = if random.random_bool(self.out_of_order) {
                random.random_range(0..self.rows)
            } else {
                row
            };
            let millis = (slot as f64 + random.random::<f64>()) / self.rows as f64 * (span - 1.0);
            Self::START.micros() + 1_000 * millis as i64
        });
        let times = TimestampMicrosecondArray::from_iter_values(times).with_timezone("UTC");

        let mut text =
            |write: &dyn Fn(&mut StringBuilder, &Tenant, &mut Random) -> std::fmt::Result| {
                let mut column = StringBuilder::new();
                for tenant in &owners {
                    write(&mut column, tenant, random).expect("writing to memory cannot fail");
                    column.append_value("");
                }
                Arc::new(column.finish()) as ArrayRef
            };
        let devices = text(&|out, tenant, random| {
            write!(
                out,
                "dev-{:07}",
                tenant.first_device + random.random_range(0..DEVICES_PER_TENANT)
            )
        });
        let severities = text(&|out, _, random| out.write_str(weighted(random, &SEVERITIES)));
        let operations = text(&|out, tenant, random| {
            let operation = usize::from(pick(random, &tenant.operations));
            let (initial, rest) = NOUNS[operation / VERBS.len()].split_at(1);
            write!(out, "{}{}{rest}", VERBS[operation % VERBS.len()], initial.to_uppercase())
        });
        let messages = text(&|out, _, random| {
            let (step, noun, source) =
                (pick(random, &STEPS), pick(random, &NOUNS), pick(random, &SOURCES));
            write!(out, "{step} {noun} from {source} after {} ms", random.random_range(0..1000))
        });

        let each = || owners.iter();
        let statuses = Int32Array::from_iter_values(each().map(|_| weighted(random, &STATUSES)));
        let bytes =
            Int64Array::from_iter_values(each().map(|_| normal(random, 7.0, 1.2).exp() as i64));
        let temperatures = Float64Array::from_iter_values(
            each().map(|_| normal(random, 210.0, 60.0).round() / 10.0),
        );
        let humidities: Float64Array = each()
            .map(|_| {
                (!random.random_bool(0.02))
                    .then(|| normal(random, 550.0, 150.0).clamp(0.0, 1000.0).round() / 10.0)
            })
            .collect();
        Ok(RecordBatch::try_from_iter_with_nullable([
            ("Timestamp", Arc::new(times) as ArrayRef, true),
            (
                "TenantId",
                Arc::new(StringArray::from_iter_values(each().map(|tenant| &tenant.id))),
                true,
            ),
            ("DeviceId", devices, true),
            ("Severity", severities, true),
            (
                "Region",
                Arc::new(StringArray::from_iter_values(each().map(|tenant| tenant.region))),
                true,
            ),
            ("Operation", operations, true),
            ("Status", Arc::new(statuses), true),
            ("Bytes", Arc::new(bytes), true),
            ("Temperature", Arc::new(temperatures), true),
            ("RelativeHumidity", Arc::new(humidities), true),
            ("Message", messages, true),
        ])?)
    }
}

/// Writes `batches` as a new Snappy Parquet file, unless there are none.
pub fn write_parquet(
    path: &Path,
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<()> {
    let failed = |error: ParquetError| ExtentError::io("write", path)(error.into());
    let Some(first) = batches.next().transpose()? else { return Ok(()) };
    let file = File::create_new(path).map_err(ExtentError::io("create", path))?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer =
        ArrowWriter::try_new(file, first.schema(), Some(properties)).map_err(failed)?;
    for batch in std::iter::once(Ok(first)).chain(batches) {
        writer.write(&batch?).map_err(failed)?;
    }
    Ok(writer.close().map(drop).map_err(failed)?)
}

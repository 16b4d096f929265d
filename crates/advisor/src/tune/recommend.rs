//! Picking one setting, and saying why.

use windrow::Listing;
use windrow_model::text::{counted, percent, size, thousands};

use super::{Setting, TuneOptions};
use crate::findings::skew;
use crate::scratch::Export;
use crate::{Chart, Findings, Result, Section};

/// Timings closer than this are taken for a tie, which the setting with fewer extents wins.
const NOISE: f64 = 1.1;

/// `settings` has Uniform and then ByPartition for each count, in ascending order.
pub(super) fn findings(
    export: &Export,
    options: &TuneOptions,
    settings: &[Setting],
    baseline_ms: f64,
) -> Result<Findings> {
    let speedup = |setting: &Setting| baseline_ms / setting.measured.milliseconds;
    let fastest = settings.iter().map(speedup).fold(0.0, f64::max);
    let pairs = settings.as_chunks::<2>().0;
    let [uniform, by_partition] =
        pairs.iter().find(|[setting, _]| speedup(setting) * NOISE >= fastest).unwrap_or(&pairs[0]);
    let [spread, together] =
        [uniform, by_partition].map(|setting| setting.on_workers.unwrap_or(setting.modelled));
    let saves_shuffles = together.shuffled_bytes < spread.shuffled_bytes / 2;
    let stays_even = together.query_balance <= spread.query_balance * 1.5;
    let best = if saves_shuffles && stays_even { by_partition } else { uniform };

    let count = best.measured.count;
    let why_count = match speedup(best) {
        best if best >= fastest => "the most of those tried".to_owned(),
        _ => format!("within a tenth of the best ({fastest:.1}x) with fewer extents"),
    };
    let why_mode = match (options.nodes, saves_shuffles, stays_even) {
        (1, ..) => {
            "On one machine the mode changes nothing; --nodes N models a cluster.".to_owned()
        }
        (nodes, true, true) => format!(
            "On {nodes} nodes, ByPartition would shuffle {} instead of {}.",
            size(together.shuffled_bytes),
            size(spread.shuffled_bytes)
        ),
        (nodes, true, false) => format!(
            "On {nodes} nodes, ByPartition would shuffle less, but give the busiest node {:.1} times the mean load.",
            together.query_balance
        ),
        (nodes, false, _) => format!(
            "On {nodes} nodes, ByPartition would save little shuffling, and Uniform spreads a key's extents."
        ),
    };
    let mut notes = vec![format!(
        "Recommended: MaxPartitionCount {count}, {:?}. The queries run {:.1}x as fast as in arrival order, {why_count}. {why_mode}",
        best.mode,
        speedup(best)
    )];
    if fastest < NOISE {
        notes.push(format!("No setting is clearly faster than arrival order, so for these queries do not partition by {}.", options.key));
    }
    let rows = match export.share {
        1.0 => format!("all {}", counted(export.table_rows, "row")),
        share => format!(
            "a {} sample, {} of {} rows",
            percent(share),
            thousands(best.measured.totals.rows),
            thousands(export.table_rows)
        ),
    };
    notes.push(format!(
        "Columns that start with Modelled are computed for {}, from where extents would be placed. The rest are measured on this machine, on {rows}, \
         with as many extents in each partition as the whole table would have. A balance or skew is the largest over the mean.",
        counted(options.nodes as u64, "node")
    ));

    notes.extend(best.on_workers.map(|_| {
        "Columns that start with Measured are from the workers, and decide the mode.".to_owned()
    }));

    let listing = Listing::of(settings)
        .long("MaxPartitionCount", |setting| Some(setting.measured.count.into()))
        .text("Mode", |setting| Some(format!("{:?}", setting.mode)))
        .real("Speedup", 2, |setting| Some(speedup(setting)))
        .flag("Recommended", |setting| std::ptr::eq(setting, best))
        .real("ExtentsScanned", 1, |setting| Some(setting.measured.extents_scanned))
        .real("PartitionSeconds", 2, |setting| Some(setting.measured.build_time.as_secs_f64()))
        .long("Extents", |setting| Some(setting.measured.totals.extents))
        .long("MeanExtentSize", |setting| {
            Some(setting.measured.totals.bytes / setting.measured.totals.extents)
        })
        .real("Compression", 1, |setting| Some(setting.measured.compression))
        .real("Skew", 2, |setting| Some(skew(setting.measured.partition_rows.iter().copied())))
        .real("ModelledByteBalance", 2, |setting| Some(setting.byte_balance))
        .real("ModelledQueryBalance", 2, |setting| Some(setting.modelled.query_balance))
        .long("ModelledShuffleBytes", |setting| Some(setting.modelled.shuffled_bytes));
    let listing = match best.on_workers {
        Some(_) => listing
            .real("MeasuredQueryBalance", 2, |setting| Some(setting.on_workers?.query_balance))
            .long("MeasuredShuffleBytes", |setting| Some(setting.on_workers?.shuffled_bytes)),
        None => listing,
    };
    let points = pairs
        .iter()
        .map(|[setting, _]| (setting.measured.count.to_string(), speedup(setting)))
        .collect();
    let bars = best
        .measured
        .partition_rows
        .iter()
        .enumerate()
        .map(|(partition, rows)| (partition.to_string(), *rows as f64))
        .collect();
    let charts = vec![
        Chart::Line {
            title: "Measured speed-up over arrival order".to_owned(),
            x: "MaxPartitionCount",
            y: "Speed-up",
            points,
        },
        Chart::Bars {
            title: format!("Rows in each of {count} partitions"),
            x: "Partition",
            y: "Rows",
            bars,
        },
    ];
    let title = format!("Tuning {} by {}", export.table.name, options.key);
    Ok(Findings {
        title,
        sections: vec![Section { title: "Settings", rows: listing.finish()? }],
        notes,
        charts,
    })
}

//! Extents in an object store that counts its requests and fails some. `.ci/check_cluster.py` uses a real one.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use windrow::{Database, IngestOptions, Options, Query, SourceFiles, Store, Timespan};

use crate::storage::copy_folder;
use crate::support::{Scratch, batch, hash_key, keys, longs, rows_of, strings};

#[derive(Debug, Default)]
struct Flaky {
    objects: InMemory,
    requests: AtomicU64,
    /// The request of half this number fails: before it takes effect if this is even, or else after.
    failing: AtomicU64,
}

impl Flaky {
    async fn pass<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let (number, failing) =
            (self.requests.fetch_add(1, Relaxed) + 1, self.failing.load(Relaxed));
        if number != failing / 2 {
            return request.await;
        } else if failing % 2 == 1 {
            let _ = request.await;
        }
        Err(object_store::Error::Generic { store: "test", source: "injected".into() })
    }

    fn requests_of(&self, work: impl FnOnce()) -> u64 {
        let before = self.requests.load(Relaxed);
        work();
        self.requests.load(Relaxed) - before
    }
}

#[derive(Debug, Clone, Default)]
struct Bucket(Arc<Flaky>);

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("test")
    }
}

#[async_trait]
impl ObjectStore for Bucket {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.0.pass(self.0.objects.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.0.pass(self.0.objects.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.pass(self.0.objects.get_opts(path, options)).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let flaky = self.0.clone();
        let all = async move {
            flaky.pass(flaky.objects.delete_stream(paths).try_collect::<Vec<_>>()).await
        };
        futures::stream::once(all)
            .map_ok(|all| futures::stream::iter(all).map(Ok))
            .try_flatten()
            .boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (flaky, found) = (self.0.clone(), self.0.objects.list(prefix));
        futures::stream::once(async move { flaky.pass(async { Ok(found) }).await })
            .try_flatten()
            .boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.pass(self.0.objects.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.pass(self.0.objects.copy_opts(from, to, options)).await
    }
}

impl Bucket {
    fn store(&self) -> Store {
        Store::with_client("s3://bucket/db", Arc::new(self.clone())).unwrap()
    }

    fn scratch(&self) -> Scratch {
        Scratch::with(Options { store: Some(self.store()), ..Options::default() })
    }

    fn extents(&self) -> Vec<String> {
        let paths = self.store().list("extents").unwrap().into_iter().map(|entry| entry.path);
        paths.filter(|path| !path.contains("_delta_log")).collect()
    }
}

fn rows(numbers: std::ops::Range<i64>) -> arrow::array::RecordBatch {
    batch([("k", strings(numbers.clone().map(|n| format!("k{}", n % 3)))), ("n", longs(numbers))])
}

fn cached_bytes(scratch: &Scratch) -> u64 {
    let pieces = std::fs::read_dir(scratch.root().join("cache")).into_iter().flatten();
    pieces.map(|piece| piece.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn no_failed_request_loses_a_row_doubles_one_or_leaves_a_file() {
    for failing in 2.. {
        let bucket = Bucket::default();
        let scratch = bucket.scratch();
        scratch.load(&rows(0..6));
        scratch.set_policy(windrow::PolicyKind::Partitioning, &keys(&[hash_key("k", 2)]));
        let (database, file) = (&scratch.database, scratch.file(&rows(6..9)));
        bucket.0.requests.store(0, Relaxed);
        bucket.0.failing.store(failing, Relaxed);
        let steps: [&dyn Fn() -> windrow::Result<()>; 4] = [
            &|| database.publish("T", Timespan(0)).map(drop),
            &|| scratch.ingest(&file, &IngestOptions::default()).map(drop),
            &|| database.maintain(None).map(drop),
            &|| {
                database
                    .execute(Query::kql(".delete table T records <| T | where n == 8"))
                    .map(drop)
            },
        ];
        for step in steps {
            if let Err(error) = step() {
                assert!(error.to_string().contains("the store did not"), "{error}");
                step().unwrap();
            }
        }
        let was_reached = bucket.0.requests.load(Relaxed) >= failing / 2;
        bucket.0.failing.store(0, Relaxed);
        database.maintain(None).unwrap();
        assert_eq!(scratch.kql("T | summarize count(), sum(n)"), ["8|28"], "{failing}");
        scratch.verify();
        assert_eq!(
            (bucket.extents().len() as u64, scratch.extent_files()),
            (database.verify().unwrap().checked.extents, 0),
            "{failing}"
        );
        crate::publishing::check_log(database, |path| {
            bucket.store().read(path).unwrap().unwrap().into()
        });
        if !was_reached {
            return assert!(failing > 60);
        }
    }
}

#[test]
fn a_hot_extent_is_fetched_once_and_the_cache_keeps_to_its_size() {
    let bucket = Bucket::default();
    let mut scratch = bucket.scratch();
    scratch.load(&rows(0..3000));
    scratch.partition_by(&keys(&[hash_key("k", 128)]));
    let requests = |scratch: &Scratch, text| {
        let fresh = Database::open(&scratch.root(), scratch.options.clone()).unwrap();
        bucket.0.requests_of(|| assert_eq!(rows_of(&fresh, Query::kql(text)), ["1498500"]))
    };
    let tenant = "T | where k == 'k0' | summarize sum(n)";
    assert_eq!([requests(&scratch, tenant), requests(&scratch, tenant)], [1, 0]);

    let piece =
        std::fs::read_dir(scratch.root().join("cache")).unwrap().next().unwrap().unwrap().path();
    let size = piece.metadata().unwrap().len();
    std::fs::write(&piece, vec![0; size as usize]).unwrap();
    assert_eq!([requests(&scratch, tenant), requests(&scratch, tenant)], [1, 0]);

    scratch.options.cache = size * 3 / 2;
    assert!(requests(&scratch, "T | summarize s = sum(n) by k | summarize min(s)") >= 2);
    assert!((1..=size * 3 / 2).contains(&cached_bytes(&scratch)));
    scratch.run(".delete table T records with (purge=true) <| T | where n > 0");
    assert_eq!(cached_bytes(&scratch), 0);
    scratch.run(".alter table T policy caching hot = 1d");
    assert_eq!((scratch.kql("T | project n"), cached_bytes(&scratch)), (vec!["0".to_owned()], 0));
}

#[test]
fn an_extent_of_many_pieces_is_read_in_part_and_damage_is_named() {
    let bucket = Bucket::default();
    let scratch = bucket.scratch();
    let noise = |seed: u64| {
        longs((0..400_000_u64).map(|n| {
            (n * n * seed).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(n as u32) as i64
        }))
    };
    scratch.load(&batch([
        ("a", noise(1)),
        ("b", noise(3)),
        ("c", noise(5)),
        ("n", longs(0..400_000)),
    ]));
    assert_eq!(
        bucket.0.requests_of(|| assert_eq!(
            rows_of(&scratch.database, Query::kql("T | summarize max(n)")),
            ["399999"]
        )),
        1
    );
    assert_eq!(scratch.count("a == 0 and b == 0 and c == 0"), 1);
    let path = &bucket.extents()[0];
    let mut bytes = bucket.store().read(path).unwrap().unwrap().to_vec();
    bytes[5_000_000] ^= 1;
    bucket.store().write(path, bytes.into()).unwrap();
    let problems = scratch.database.verify().unwrap().problems;
    assert!(problems[0].contains(&format!("s3://bucket/db/{path} is damaged")), "{problems:?}");
}

#[test]
fn a_copied_or_restored_catalog_only_reads_until_it_adopts_the_store() {
    let bucket = Bucket::default();
    let scratch = bucket.scratch();
    (0..3).for_each(|load| scratch.load(&rows(load * 3..load * 3 + 3)));
    let [copied, backup] = ["copied", "backup"].map(|name| scratch.folder.path().join(name));
    [&copied, &backup].iter().for_each(|copy| copy_folder(&scratch.root(), copy));
    let (copy, before) =
        (Database::open(&copied, scratch.options.clone()).unwrap(), bucket.extents());
    let refusal = |database: &Database| database.maintain(None).unwrap_err().to_string();
    assert_eq!(rows_of(&copy, Query::kql("T | count")), ["9"]);
    assert!(refusal(&copy).contains("belongs to another copy"));
    assert!(copy.execute(Query::kql(".drop table T")).is_err() && bucket.extents() == before);
    let taken = Database::create(&scratch.folder.path().join("new"), scratch.options.clone());
    assert!(taken.unwrap_err().to_string().contains("belongs to another database"));

    assert_eq!(copy.adopt().unwrap(), []);
    assert!(refusal(&scratch.database).contains("windrow adopt"));
    copy.append("T", [rows(9..12)]).unwrap();
    drop(copy);
    // Written over the same file, as a restore in place is.
    copy_folder(&backup.join("."), &copied);
    let restored = Database::open(&copied, scratch.options.clone()).unwrap();
    assert!(refusal(&restored).contains("has seen later commits"));
    restored.adopt().unwrap();
    restored.maintain(None).unwrap();
    assert_eq!(
        (restored.verify().unwrap().stray_files.len(), rows_of(&restored, Query::kql("T | count"))),
        (1, vec!["9".to_owned()])
    );
    assert_eq!(scratch.database.adopt().unwrap().len(), 3);
}

#[test]
fn workers_partition_and_merge_in_a_store() {
    let bucket = Bucket::default();
    let mut scratch = bucket.scratch();
    let _workers = scratch.start_workers(2);
    for load in 0..2 {
        scratch.load(&rows(load * 30..load * 30 + 30));
        scratch.partition_by(&keys(&[hash_key("k", 128)]));
    }
    scratch.database.maintain(None).unwrap();
    assert_eq!(
        (scratch.kql("T | summarize sum(n)"), bucket.extents().len()),
        (vec!["1770".to_owned()], 3)
    );
    scratch.verify();
}

#[test]
fn a_url_that_could_hold_a_key_is_refused_and_not_repeated() {
    for url in [
        "s3://id:secret@bucket/db",
        "az://container/db?sig=secret",
        "az://container/db;secret",
        "https://secret.test/a",
        "s3://secret@bucket",
    ] {
        let refusals = [
            Store::new(url).unwrap_err().to_string(),
            SourceFiles::find(&[url]).unwrap_err().to_string(),
        ];
        assert!(
            refusals
                .iter()
                .all(|refusal| refusal.contains("s3://BUCKET/PATH") && !refusal.contains("secret")),
            "{url}"
        );
    }
    let scratch = Scratch::new();
    let other = Database::open(
        &scratch.root(),
        Options { store: Some(Bucket::default().store()), ..Options::default() },
    );
    assert!(other.unwrap_err().to_string().contains("keeps its extents in its folder"));
}

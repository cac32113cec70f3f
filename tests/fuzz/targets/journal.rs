//! A real segment, altered: nothing that reads it fails, and with a checkpoint no change to it passes.
#![no_main]

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use toolyard::Caller;
use toolyard::journal::{Filter, Journal};
use toolyard_fuzz::{Site, altered};

/// The site, a checkpoint, and its longest segment as it was written.
static WRITTEN: LazyLock<(Site, String, PathBuf, Vec<u8>)> = LazyLock::new(|| {
    let site = Site::start();
    site.runtime.block_on(async {
        for tool in ["app-echo", "app-guarded", "nothing"] {
            _ = site.host.call_tool(&Arc::new(Caller::local()), tool, "{}").await;
        }
        site.host.clone().shutdown().await;
    });
    let files = std::fs::read_dir(site.home.path().join("data/journal"))
        .unwrap()
        .map(|file| file.unwrap().path());
    let segment = files
        .filter(|file| !file.ends_with("index.jsonl"))
        .max_by_key(|file| file.metadata().unwrap().len())
        .unwrap();
    let checkpoint = site
        .runtime
        .block_on(Journal::in_home(site.home.path()).checkpoint())
        .unwrap();
    let bytes = std::fs::read(&segment).unwrap();
    (site, checkpoint, segment, bytes)
});

libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    let (site, checkpoint, segment, genuine) = &*WRITTEN;
    let journal = Journal::in_home(site.home.path());
    let bytes = altered(genuine, edits);
    std::fs::write(segment, &bytes).unwrap();
    let report = site.runtime.block_on(journal.verify(None, Some(checkpoint))).unwrap();
    // What follows the last seal may be the torn tail of a crash.
    assert!(
        if report.damage.is_empty() {
            bytes.starts_with(genuine)
        } else {
            bytes != *genuine
        },
        "{report:?}"
    );
    site.runtime.block_on(async {
        journal
            .entries(Filter::default())
            .await
            .unwrap()
            .collect()
            .await
            .unwrap();
        journal.newest(&Filter::default(), "", 10).await.unwrap();
    });
});

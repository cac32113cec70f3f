use std::path::Path;

use toolyard_store::Document;

use super::*;
use crate::Filter;

fn start(home: &Path) -> Writer {
    Writer::start(Journal::in_home(home)).unwrap()
}

/// The kinds of the entries, once the journal has been seen to verify.
async fn verified_kinds(home: &Path) -> Vec<String> {
    let journal = Journal::in_home(home);
    assert_eq!(journal.verify(None, None).await.unwrap().damage, [""; 0]);
    let entries = journal
        .entries(Filter::default())
        .await
        .unwrap()
        .collect()
        .await
        .unwrap();
    entries.into_iter().map(|entry| entry.kind).collect()
}

#[tokio::test]
async fn a_writer_with_no_entries_touches_no_file() {
    let home = tempfile::tempdir().unwrap();
    assert_eq!(start(home.path()).close().await, 0);
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn an_entry_is_sealed_on_disk_when_sync_returns() {
    let home = tempfile::tempdir().unwrap();
    let writer = start(home.path());
    writer.append("first", |_| {});
    writer.sync().await.unwrap();
    assert_eq!(verified_kinds(home.path()).await, ["first"]);
}

#[tokio::test]
async fn dropping_a_writer_stores_its_queue_and_its_counts() {
    let home = tempfile::tempdir().unwrap();
    let writer = start(home.path());
    for _ in 0..10_000 {
        writer.append("call", |_| {});
    }
    writer.count(Counted::RateLimited);
    drop(writer);
    let kinds = verified_kinds(home.path()).await;
    assert_eq!((kinds.len(), kinds.last().unwrap().as_str()), (10_001, "rate_limited"));
}

#[tokio::test]
async fn entries_wait_out_a_failure_and_are_then_written_once() {
    let home = tempfile::tempdir().unwrap();
    let key = Document::SigningKey.file_in(home.path());
    std::fs::create_dir_all(key.parent().unwrap()).unwrap();
    std::fs::write(&key, "not a key").unwrap();
    let writer = start(home.path());
    writer.append("early", |_| {});
    let error = writer.sync().await.unwrap_err();
    assert!(
        matches!(&error, Error::Unwritten(cause) if matches!(**cause, Error::DamagedSigningKey(_))),
        "{error}"
    );

    std::fs::remove_file(&key).unwrap();
    writer.append("late", |_| {});
    writer.sync().await.unwrap();
    assert_eq!(writer.close().await, 0);
    assert!(!writer.is_failing());
    assert_eq!(verified_kinds(home.path()).await, ["early", "late"]);
}

#[tokio::test]
async fn closing_counts_what_could_not_be_written_and_refuses_to_sync() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("data"), "a file in the folder's place").unwrap();
    let writer = start(home.path());
    writer.append("one", |_| {});
    writer.append("two", |_| {});
    assert_eq!(writer.close().await, 2);
    assert!(matches!(writer.sync().await, Err(Error::Closed)));
}

#[tokio::test]
async fn a_removed_segment_is_reported_and_a_new_stream_goes_on() {
    let home = tempfile::tempdir().unwrap();
    let journal = Journal::in_home(home.path());
    let writer = start(home.path());
    writer.append("lost", |_| {});
    writer.sync().await.unwrap();
    let stream = journal.segments().await.unwrap().into_keys().next().unwrap();
    journal
        .files()
        .remove(&crate::format::segment_name(&stream, 1))
        .await
        .unwrap();

    writer.append("kept", |_| {});
    writer.sync().await.unwrap();
    let report = journal.verify(None, None).await.unwrap();
    assert_eq!((report.entries, report.streams), (1, 2));
    assert!(report.damage[0].ends_with("this segment is missing"), "{report:?}");
}

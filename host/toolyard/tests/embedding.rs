//! The library, as an application uses it. `make guests` builds the components that these load.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolyard::{Caller, Failure, Grant, Home, Host, HostBuilder, NativeTool, Plugin, Scope, Storage};

fn guest(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("../wasm32-wasip2/release/{name}.wasm"))).unwrap()
}

fn with(name: &str) -> HostBuilder {
    Host::builder().plugin(Plugin::new(name, guest(name)).unwrap())
}

async fn call(host: &Host, caller: Caller, tool: &str, arguments: Value) -> Value {
    serde_json::from_str(
        &host
            .call_tool(&Arc::new(caller), tool, &arguments.to_string())
            .await
            .unwrap(),
    )
    .unwrap()
}

async fn outcomes(home: &Home) -> Vec<String> {
    let entries = Storage::open(home)
        .unwrap()
        .journal()
        .entries(Default::default())
        .await
        .unwrap();
    entries
        .collect()
        .await
        .unwrap()
        .into_iter()
        .filter_map(|entry| entry.outcome)
        .collect()
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

#[derive(Deserialize, JsonSchema)]
struct Divide {
    by: u32,
}

fn native() -> Plugin {
    let divide = |name| {
        NativeTool::new(name, "Divides 12.", |call, Divide { by }| async move {
            Ok::<_, Failure>(json!({ "quotient": 12 / by, "for": call.caller.id() }))
        })
    };
    Plugin::native("app", [divide("divide").read_only(), divide("gated").needs_approval()]).unwrap()
}

#[tokio::test]
async fn a_folder_is_served_with_no_home_and_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("echo.wasm"), guest("echo")).unwrap();
    let host = Host::builder().folder(folder.path()).build().unwrap();
    assert_eq!(
        host.list_tools(&Caller::admin())
            .await
            .iter()
            .map(|tool| &tool["name"])
            .collect::<Vec<_>>(),
        ["echo-echo"]
    );
    assert_eq!(
        text(&call(&host, Caller::local(), "echo-echo", json!({ "text": "hi" })).await),
        "hi"
    );
    host.shutdown().await;
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn two_hosts_keep_their_own_grants_and_outlive_each_other() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("note"), "granted").unwrap();
    let grant = Grant::Dir {
        host: folder.path().into(),
        guest: Some("/data".into()),
        write: false,
    };
    let (granted, bare) = (
        with("probe").grant("probe", grant).build().unwrap(),
        with("probe").build().unwrap(),
    );
    let read = |host| {
        call(
            host,
            Caller::local(),
            "probe-read_file",
            json!({ "path": "/data/note" }),
        )
    };
    assert!(text(&read(&bare).await).contains("PERMISSION_DENIED"));
    bare.clone().shutdown().await;
    assert_eq!(text(&read(&granted).await), "granted");
}

#[tokio::test]
async fn a_native_tool_has_the_callers_id_scope_and_receipts() {
    let (folder, heard) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (home, listener) = (Home::new(&folder).unwrap(), heard.clone());
    let builder = Host::builder().home(home.clone()).plugin(native());
    let host = builder
        .on_receipt(move |receipt| listener.lock().push((receipt.caller.clone().unwrap(), receipt.ok)))
        .build()
        .unwrap();

    let result = call(
        &host,
        Caller::user("u1", Scope::all()),
        "app-divide",
        json!({ "by": 4 }),
    )
    .await;
    assert_eq!(result["structuredContent"], json!({ "quotient": 3, "for": "u1" }));
    let outsider = Arc::new(Caller::user("u2", Scope::servers(["other"])));
    assert!(host.list_tools(&outsider).await.is_empty());
    assert!(
        host.call_tool(&outsider, "app-divide", r#"{"by":4}"#)
            .await
            .unwrap_err()
            .message
            .starts_with("Unknown tool")
    );
    host.shutdown().await;

    assert_eq!(
        *heard.lock(),
        [("u1".to_owned(), Some(true)), ("u2".to_owned(), Some(false))]
    );
    let journaled: Vec<_> = outcomes(&home).await;
    assert_eq!(journaled, ["ok", "refused"]);
    assert!(
        Storage::open(&home)
            .unwrap()
            .journal()
            .verify(None, None)
            .await
            .unwrap()
            .damage
            .is_empty()
    );
}

#[tokio::test]
async fn a_native_tool_is_validated_gated_and_contained() {
    let host = Host::builder().plugin(native()).build().unwrap();
    for (tool, arguments, code) in [
        ("app-divide", json!({ "by": "four" }), "INVALID_ARGUMENTS"),
        ("app-divide", json!({ "by": 0 }), "TRAP"),
        ("app-gated", json!({ "by": 4 }), "APPROVAL_REQUIRED"),
    ] {
        let result = call(&host, Caller::local(), tool, arguments).await;
        assert!(result["isError"] == true && text(&result).contains(code), "{result}");
    }
}

#[tokio::test]
async fn shutting_down_leaves_no_task_and_no_global_logger() {
    let folder = tempfile::tempdir().unwrap();
    let host = with("echo").home(Home::new(&folder).unwrap()).build().unwrap();
    call(&host, Caller::local(), "echo-echo", json!({ "text": "hi" })).await;
    host.shutdown().await;
    let is_idle = async {
        while tokio::runtime::Handle::current().metrics().num_alive_tasks() > 0 {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(30), is_idle)
        .await
        .unwrap();
    assert!(!tracing::dispatcher::has_been_set());
}

#[tokio::test]
async fn shutting_down_waits_for_a_direct_call_and_refuses_the_next() {
    let (folder, started) = (tempfile::tempdir().unwrap(), Arc::new(tokio::sync::Notify::new()));
    let (home, signal) = (Home::new(&folder).unwrap(), started.clone());
    let slow = NativeTool::new("slow", "Takes a while.", move |_, Divide { by }| {
        signal.notify_one();
        async move {
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            Ok::<_, Failure>(json!({ "quotient": 12 / by }))
        }
    });
    let host = Host::builder()
        .home(home.clone())
        .plugin(Plugin::native("app", [slow]).unwrap())
        .build()
        .unwrap();
    let caller = host.clone();
    let running = tokio::spawn(async move { call(&caller, Caller::local(), "app-slow", json!({ "by": 4 })).await });
    started.notified().await;
    host.clone().shutdown().await;

    let journaled: Vec<_> = outcomes(&home).await;
    assert_eq!(journaled, ["ok"]);
    assert_eq!(running.await.unwrap()["structuredContent"], json!({ "quotient": 3 }));
    assert!(text(&call(&host, Caller::local(), "app-slow", json!({ "by": 4 })).await).contains("STOPPED"));
}

/// Whether this process has a POSIX lock on a file. Each is listed with its process and `major:minor:inode`.
#[cfg(target_os = "linux")]
fn is_locked(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let (process, inode) = (
        format!(" {} ", std::process::id()),
        format!(":{} ", path.metadata().unwrap().ino()),
    );
    std::fs::read_to_string("/proc/locks")
        .unwrap()
        .lines()
        .any(|lock| lock.contains(&process) && lock.contains(&inode))
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_guest_cannot_open_the_applications_own_database() {
    let folder = tempfile::tempdir().unwrap();
    let database = rusqlite::Connection::open(folder.path().join("app.db")).unwrap();
    database
        .execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (a)")
        .unwrap();
    let grant = Grant::Dir {
        host: folder.path().into(),
        guest: Some("/data".into()),
        write: false,
    };
    let host = with("probe").grant("probe", grant).build().unwrap();
    for name in ["app.db", "app.db-shm"] {
        let result = call(
            &host,
            Caller::local(),
            "probe-read_file",
            json!({ "path": format!("/data/{name}") }),
        )
        .await;
        assert!(text(&result).contains("PERMISSION_DENIED"), "{result}");
    }
    host.shutdown().await;
    assert!(is_locked(&folder.path().join("app.db")) && is_locked(&folder.path().join("app.db-shm")));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_backup_in_the_serving_process_keeps_the_locks_on_its_databases() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::new(folder.path().join("home")).unwrap();
    let host = with("puppet")
        .home(home.clone())
        .grant("puppet", Grant::Sql(None))
        .build()
        .unwrap();
    let steps = json!({ "steps": [{ "sql": "CREATE TABLE t (a)" }, { "sql": "INSERT INTO t VALUES (7)" }] });
    assert_ne!(
        call(&host, Caller::local(), "puppet-write", steps).await["isError"],
        true
    );
    let served = home.path().join("data/puppet.db");
    assert!(is_locked(&served));

    toolyard::back_up(&home, &folder.path().join("copy")).await.unwrap();
    assert!(is_locked(&served) && is_locked(&served.with_extension("db-shm")));
    let copy = rusqlite::Connection::open(folder.path().join("copy/data/puppet.db")).unwrap();
    assert_eq!(
        copy.query_row("SELECT a FROM t", [], |row| row.get::<_, i64>(0))
            .unwrap(),
        7
    );
}

#[tokio::test]
async fn the_applications_own_sqlite_gets_no_heap_limit() {
    let folder = tempfile::tempdir().unwrap();
    let host = with("puppet")
        .home(Home::new(&folder).unwrap())
        .grant("puppet", Grant::Sql(None))
        .build()
        .unwrap();
    let steps = json!({ "steps": [{ "sql": "CREATE TABLE t (a)" }] });
    assert_ne!(
        call(&host, Caller::local(), "puppet-write", steps).await["isError"],
        true
    );
    let own = rusqlite::Connection::open_in_memory().unwrap();
    for limit in ["hard_heap_limit", "soft_heap_limit"] {
        assert_eq!(
            own.pragma_query_value(None, limit, |row| row.get::<_, i64>(0)).unwrap(),
            0
        );
    }
}

#[test]
fn the_host_starts_no_runtime() {
    assert!(
        Host::builder()
            .build()
            .err()
            .unwrap()
            .to_string()
            .contains("inside a Tokio runtime")
    );
}

//! Times direct calls of `echo`, with no transport: `time_call ECHO_WASM THREADS [HOME]`.

use std::sync::Arc;
use std::time::Instant;

use toolyard::{Caller, Home, Host, Plugin, Scope};

const CALLS: u32 = 200_000;
const USAGE: &str = "usage: time_call ECHO_WASM THREADS [HOME]";

async fn call_echo(host: &Host, user: u32, calls: u32) {
    let caller = Arc::new(Caller::user(&user.to_string(), Scope::all()));
    for _ in 0..calls {
        let result = host.call_tool(&caller, "echo-echo", r#"{"text":"hello, toolyard"}"#);
        assert!(result.await.is_ok_and(|result| result.contains("hello, toolyard")));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let wasm = std::fs::read(arguments.next().ok_or(USAGE)?)?;
    let threads: u32 = arguments.next().ok_or(USAGE)?.parse()?;
    let mut builder = Host::builder().plugin(Plugin::new("echo", wasm)?);
    if let Some(home) = arguments.next() {
        builder = builder.home(Home::new(home)?);
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads as usize)
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let host = builder.build()?;
        call_echo(&host, 0, 1).await;
        let started = Instant::now();
        let mut users = tokio::task::JoinSet::new();
        for user in 0..threads {
            let host = host.clone();
            users.spawn(async move { call_echo(&host, user, CALLS).await });
        }
        users.join_all().await;
        let per_second = f64::from(CALLS * threads) / started.elapsed().as_secs_f64();
        println!(r#"{{"per_second":{per_second}}}"#);
        host.shutdown().await;
        Ok(())
    })
}

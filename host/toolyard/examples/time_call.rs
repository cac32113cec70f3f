//! Times a direct call of `echo`, with no transport: `time_call ECHO_WASM [HOME]`.

use std::sync::Arc;
use std::time::Instant;

use toolyard::{Caller, Home, Host, Plugin};

const CALLS: u32 = 100_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let wasm = std::fs::read(std::env::args().nth(1).ok_or("usage: time_call ECHO_WASM [HOME]")?)?;
    let home = std::env::args().nth(2).map(Home::new).transpose()?;
    let host = home
        .into_iter()
        .fold(Host::builder(), |builder, home| builder.home(home))
        .plugin(Plugin::new("echo", wasm)?)
        .build()?;
    let caller = Arc::new(Caller::local());
    let call = || host.call_tool(&caller, "echo-echo", r#"{"text":"hello, toolyard"}"#);
    call().await?;
    let started = Instant::now();
    for _ in 0..CALLS {
        assert!(call().await?.contains("hello, toolyard"));
    }
    println!(r#"{{"micros":{}}}"#, (started.elapsed() / CALLS).as_secs_f64() * 1e6);
    host.shutdown().await;
    Ok(())
}

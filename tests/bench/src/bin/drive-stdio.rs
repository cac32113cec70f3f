//! Times a stdio server: `drive-stdio SECONDS IN_FLIGHT TEXT_BYTES COMMAND...`.
//!
//! It calls `echo-echo`, checks every answer, and prints its figures as JSON.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

const WARM_UP: Duration = Duration::from_millis(300);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [seconds, in_flight, bytes, program, rest @ ..] = &arguments[..] else {
        return Err("too few arguments".into());
    };
    let time = Duration::from_secs_f64(seconds.parse()?);
    let in_flight = in_flight.parse()?;
    let text = "x".repeat(bytes.parse()?);
    let mut server = Command::new(program)
        .args(rest)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut input = server.stdin.take().unwrap();
    let mut output = BufReader::with_capacity(1 << 16, server.stdout.take().unwrap());

    let params = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "bench", "version": "1" } });
    writeln!(
        input,
        "{}",
        json!({ "jsonrpc": "2.0", "id": "hello", "method": "initialize", "params": params })
    )?;
    let mut line = String::new();
    output.read_line(&mut line)?;
    writeln!(
        input,
        "{}",
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })
    )?;

    let call = json!({ "name": "echo-echo", "arguments": { "text": text } }).to_string();
    let expected = format!(r#""text":"{}"#, &text[..text.len().min(64)]);
    let mut sent = Vec::new();
    let mut answered = 0;
    let mut round_trips = Vec::new();
    let mut counting_from = None;
    while counting_from.is_none_or(|start| Instant::now() < start + time) {
        while sent.len() - answered < in_flight {
            let request = format!(
                "{{\"jsonrpc\":\"2.0\",\"id\":{},\"method\":\"tools/call\",\"params\":{call}}}\n",
                sent.len()
            );
            sent.push(Instant::now());
            input.write_all(request.as_bytes())?;
        }
        line.clear();
        output.read_line(&mut line)?;
        let now = Instant::now();
        let id = line
            .split_once(r#""id":"#)
            .and_then(|(_, rest)| rest.split([',', '}']).next()?.parse::<usize>().ok());
        let id = id
            .filter(|_| line.len() > text.len() && line.contains(&expected))
            .ok_or_else(|| format!("a wrong answer: {line:.200}"))?;
        answered += 1;
        if now >= *counting_from.get_or_insert(now + WARM_UP) {
            round_trips.push(now - sent[id]);
        }
    }
    server.kill()?;
    server.wait()?;
    round_trips.sort();
    let median = round_trips[round_trips.len() / 2].as_secs_f64() * 1e6;
    println!(
        "{}",
        json!({ "per_second": round_trips.len() as f64 / time.as_secs_f64(), "median_us": median })
    );
    Ok(())
}

//! Echo for hyper-mcp, on Extism's bare interface. It has no `std`, whose WASI 0.2 imports Extism lacks.

#![no_std]

extern crate alloc;

use alloc::vec::Vec;

use serde::Deserialize;
use serde_json::value::RawValue;

#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

#[panic_handler]
fn trap(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}

// For `memcmp`.
#[link(name = "c")]
unsafe extern "C" {}

// SAFETY: these take and give offsets in Extism's own memory, and never touch this module's.
#[link(wasm_import_module = "extism:host/env")]
unsafe extern "C" {
    safe fn input_length() -> u64;
    safe fn input_load_u8(at: u64) -> u8;
    safe fn input_load_u64(at: u64) -> u64;
    #[link_name = "alloc"]
    safe fn allocate(length: u64) -> u64;
    safe fn store_u64(at: u64, word: u64);
    safe fn output_set(at: u64, length: u64);
}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Arguments<'a>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

fn input() -> Vec<u8> {
    let length = input_length();
    let whole_words = length / 8 * 8;
    let mut bytes = Vec::with_capacity(length as usize);
    for at in (0..whole_words).step_by(8) {
        bytes.extend(input_load_u64(at).to_le_bytes());
    }
    bytes.extend((whole_words..length).map(|at| input_load_u8(at)));
    bytes
}

fn answer(mut bytes: Vec<u8>) -> i32 {
    let length = bytes.len();
    bytes.resize(length.next_multiple_of(8), 0);
    let start = allocate(bytes.len() as u64);
    for (word, at) in bytes.as_chunks().0.iter().zip((start..).step_by(8)) {
        store_u64(at, u64::from_le_bytes(*word));
    }
    output_set(start, length as u64);
    0
}

#[unsafe(no_mangle)]
extern "C" fn describe() -> i32 {
    answer(
        br#"{"tools":[{"name":"echo","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}}]}"#
            .into(),
    )
}

#[unsafe(no_mangle)]
extern "C" fn call() -> i32 {
    let input = input();
    let call: Call = serde_json::from_slice(&input).expect("the benchmark sends a text");
    answer([r#"{"content":[{"type":"text","text":"#, call.params.arguments.text.get(), "}]}"].concat().into())
}

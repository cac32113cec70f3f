//! A response's bytes, with their compression undone.

use std::io::{BufRead, BufReader, Cursor, Read};

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::StreamingDecoder;
use toolyard_sdk::http::Incoming;
use toolyard_sdk::{Error, Result};

pub const ENCODINGS: &str = "gzip, deflate, br, zstd";
const MAX_BYTES: u64 = 32 << 20;
const BUFFER_BYTES: usize = 32 << 10;

/// The decoder stops at the end of a frame, and a server that flushes sends several. This stops just past the limit.
fn zstd_frames(mut compressed: impl BufRead) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() as u64 <= MAX_BYTES && !compressed.fill_buf()?.is_empty() {
        let room = MAX_BYTES + 1 - bytes.len() as u64;
        StreamingDecoder::new(&mut compressed)?
            .take(room)
            .read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

fn decompress(encoding: &str, compressed: Box<dyn Read>) -> Result<Box<dyn Read>> {
    let mut compressed = BufReader::with_capacity(BUFFER_BYTES, compressed);
    let Some(&first) = compressed.fill_buf()?.first() else {
        return Ok(Box::new(compressed));
    };
    Ok(match encoding {
        "" | "identity" => Box::new(compressed),
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(compressed)),
        // Servers send this both with zlib's header, which starts with an 8 in its low bits, and without.
        "deflate" if first & 0x0f == 8 => Box::new(ZlibDecoder::new(compressed)),
        "deflate" => Box::new(DeflateDecoder::new(compressed)),
        "br" => Box::new(brotli_decompressor::Decompressor::new(compressed, BUFFER_BYTES)),
        "zstd" => Box::new(Cursor::new(zstd_frames(compressed)?)),
        other => return Err(format!("its compression, `{other}`, is not one of {ENCODINGS}").into()),
    })
}

pub fn read(response: Incoming) -> Result<Vec<u8>> {
    let encodings = response.header("content-encoding").unwrap_or_default().to_lowercase();
    let unreadable = |error: Error| error.context("the page could not be read");
    let mut body: Box<dyn Read> = Box::new(response);
    for encoding in encodings.rsplit(',') {
        body = decompress(encoding.trim(), body).map_err(unreadable)?;
    }
    let mut bytes = Vec::new();
    body.take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unreadable(error.into()))?;
    if bytes.len() as u64 > MAX_BYTES {
        let message = format!("the page is larger than the limit of {} MiB", MAX_BYTES >> 20);
        return Err(Error::new("TOO_LARGE", message));
    }
    Ok(bytes)
}

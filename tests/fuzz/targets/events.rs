//! Any bytes as a server's event stream: the events are the same wherever the chunks are split.
#![no_main]

#[path = "../../../host/client/src/events.rs"]
#[expect(dead_code, reason = "there is no connection here to read from")]
mod events;

use events::Events;
use toolyard_client::Error;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((chunk_size, stream)) = bytes.split_first() else {
        return;
    };
    let (mut at_once, mut in_chunks) = (Events::default(), Events::default());
    at_once.feed(stream);
    for chunk in stream.chunks(usize::from(chunk_size % 16) + 1) {
        in_chunks.feed(chunk);
    }
    assert_eq!(
        (at_once.ready, at_once.last_id, at_once.retry),
        (in_chunks.ready, in_chunks.last_id, in_chunks.retry)
    );
});

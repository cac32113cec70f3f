//! Any bytes as a message: the answer is JSON, and the host reads what serde_json reads.
#![no_main]

use serde_json::Value;
use toolyard_fuzz::{SITE, stretched};
use toolyard_protocol::json::parse_unambiguous;
use toolyard_protocol::{Incoming, Message, Params, decode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = stretched(bytes);
    if let Incoming::One(Message::Request(request)) = decode(&bytes)
        && let Ok(Params::CallTool(call)) = &request.params
    {
        let text = str::from_utf8(&bytes)
            .unwrap()
            .trim_start_matches('\u{feff}')
            .trim_ascii_start();
        serde_json::from_str::<&serde_json::value::RawValue>(text).unwrap();
        let arguments = parse_unambiguous(call.arguments.text());
        assert_eq!(arguments.is_ok(), parse_unambiguous(call.arguments.outline()).is_ok());
        if let Some(sent) = parse_unambiguous(text)
            .ok()
            .map(|message| message["params"]["arguments"].clone())
            .filter(|sent| *sent != Value::Null)
        {
            assert_eq!(arguments.unwrap(), sent);
        }
    }
    let (status, answer) = SITE.send(SITE.authorized(), bytes).unwrap();
    assert!(!status.is_server_error(), "{status}");
    assert!(answer.is_empty() || serde_json::from_slice::<&serde_json::value::RawValue>(&answer).is_ok());
});

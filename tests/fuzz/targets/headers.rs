//! Any headers on a call with no credential, and with one: only the key lets it in, and nothing fails.
#![no_main]

use toolyard_fuzz::{SITE, call};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for (mut request, has_key) in [(SITE.request("/mcp"), false), (SITE.authorized(), true)] {
        for (name, value) in bytes
            .split(|byte| *byte == b'\n')
            .filter_map(|line| Some(line.split_at(memchr::memchr(b':', line)?)))
        {
            if name == b"host"
                && let Some(headers) = request.headers_mut()
            {
                headers.remove("host");
            }
            request = request.header(name, &value[1..]);
        }
        let Some((status, _)) = SITE.send(request, call("app-echo", serde_json::json!({}))) else {
            return;
        };
        assert!(
            !status.is_server_error() && (has_key || status.is_client_error()),
            "{status}"
        );
    }
});

//! A key, and a token that the host signed for something else, each altered: only the key as it was gets in.
#![no_main]

use std::sync::LazyLock;

use toolyard_fuzz::{SITE, altered};

static CLIENT_ID: LazyLock<String> = LazyLock::new(|| {
    let (_, answer) = SITE
        .send(
            SITE.request("/oauth/register"),
            r#"{"redirect_uris":["http://127.0.0.1:1/"]}"#,
        )
        .unwrap();
    serde_json::from_slice::<serde_json::Value>(&answer).unwrap()["client_id"]
        .as_str()
        .unwrap()
        .into()
});

libfuzzer_sys::fuzz_target!(|edits: &[u8]| {
    for genuine in [&SITE.token, &*CLIENT_ID] {
        let header = altered(format!("Bearer {genuine}").as_bytes(), edits);
        let request = SITE.request("/mcp").header("authorization", &header[..]);
        let Some((status, _)) = SITE.send(request, r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#) else {
            continue;
        };
        let header = String::from_utf8_lossy(&header);
        let is_the_key = header
            .split_once(' ')
            .is_some_and(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && token.trim_ascii() == SITE.token);
        assert_eq!(status.as_u16(), if is_the_key { 200 } else { 401 }, "{header}");
    }
});

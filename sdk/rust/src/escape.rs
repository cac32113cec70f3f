//! Writing a string as JSON. A large result spends most of its time here, and serde_json takes it a byte at a time.

/// Adds what is written to it as the inside of a JSON string.
pub(crate) struct Escaped<'a>(pub &'a mut String);

impl std::fmt::Write for Escaped<'_> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        escape(self.0, text);
        Ok(())
    }
}

#[cfg(not(target_arch = "wasm32"))]
fn escape(out: &mut String, text: &str) {
    let quoted = serde_json::Value::from(text).to_string();
    out.push_str(&quoted[1..quoted.len() - 1]);
}

#[cfg(target_arch = "wasm32")]
#[target_feature(enable = "simd128")]
fn escape(out: &mut String, text: &str) {
    use std::arch::wasm32::*;

    /// Each byte can become six, and a whole lane is stored past the last of them.
    const ROOM: usize = 16 * 6 + 16;
    /// What follows the backslash.
    static SHORT_FORMS: [u8; 128] = {
        let mut forms = [b'u'; 128];
        (forms[0x08], forms[0x09], forms[0x0a], forms[0x0c], forms[0x0d]) = (b'b', b't', b'n', b'f', b'r');
        (forms[b'"' as usize], forms[b'\\' as usize]) = (b'"', b'\\');
        forms
    };

    // SAFETY: all of `text` is added in order, and only ASCII is put in place of ASCII, so it stays UTF-8.
    let out = unsafe { out.as_mut_vec() };
    out.reserve(text.len() + text.len() / 4 + 2 * ROOM);

    let mut rest = text.as_bytes();
    // A lane is read from after each escape, so it takes two lanes of input to handle one.
    while let Some(window) = rest.first_chunk::<32>() {
        out.reserve(ROOM);
        // SAFETY: each load starts at most 16 bytes into the window of 32, and each store at most 96 bytes
        // into the spare capacity. The length takes in only bytes that were stored.
        unsafe {
            let (from, to) = (window.as_ptr(), out.as_mut_ptr().add(out.len()));
            let lane = v128_load(from.cast());
            let marks = v128_or(
                u8x16_lt(lane, u8x16_splat(0x20)),
                v128_or(u8x16_eq(lane, u8x16_splat(b'"')), u8x16_eq(lane, u8x16_splat(b'\\'))),
            );
            let (mut special, mut added) = (u32::from(u8x16_bitmask(marks)), 0);
            v128_store(to.cast(), lane);
            while special != 0 {
                let at = special.trailing_zeros() as usize;
                let (byte, place) = (*from.add(at), to.add(at + added));
                let form = SHORT_FORMS[usize::from(byte & 0x7f)];
                place.cast::<[u8; 2]>().write([b'\\', form]);
                added += 1;
                if form == b'u' {
                    place.add(2).cast::<[u8; 4]>().write([
                        b'0',
                        b'0',
                        b'0' + (byte >> 4),
                        b"0123456789abcdef"[usize::from(byte & 0xf)],
                    ]);
                    added += 4;
                }
                v128_store(to.add(at + added + 1).cast(), v128_load(from.add(at + 1).cast()));
                special &= special - 1;
            }
            out.set_len(out.len() + 16 + added);
        }
        rest = &rest[16..];
    }
    for byte in rest {
        match SHORT_FORMS
            .get(usize::from(*byte))
            .filter(|_| matches!(byte, ..0x20 | b'"' | b'\\'))
        {
            Some(b'u') => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
            Some(form) => out.extend_from_slice(&[b'\\', *form]),
            None => out.push(*byte),
        }
    }
}

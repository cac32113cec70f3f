//! Reading arguments that are mostly a few long strings, whose escapes serde_json takes one call at a time.

use serde_json::{Deserializer, Map, Value};

/// A value that ends within this many bytes is left to serde_json.
const SHORT: usize = 1024;

/// The object, if it has long strings at its top and nothing else that is long.
pub(crate) fn parse(json: &str) -> Option<Value> {
    let (mut rest, mut members) = (
        Some(json).filter(|json| json.len() > SHORT)?.strip_prefix('{')?,
        Map::new(),
    );
    loop {
        let Value::String(key) = take_value(&mut rest)? else {
            return None;
        };
        rest = rest.strip_prefix(':')?;
        members.insert(key, take_value(&mut rest)?).is_none().then_some(())?;
        match rest.strip_prefix(',') {
            Some(more) => rest = more,
            None => return (rest == "}").then(|| members.into()),
        }
    }
}

fn take_value(rest: &mut &str) -> Option<Value> {
    let text = rest.trim_ascii_start();
    let mut short = Deserializer::from_str(&text[..text.floor_char_boundary(SHORT)]).into_iter::<Value>();
    let (value, length) = match short.next()? {
        Ok(value @ Value::String(_)) => (value, short.byte_offset()),
        // A number can have more digits than a `Value` keeps.
        Ok(value) => (serde_json::to_string(&value).ok()? == text[..short.byte_offset()])
            .then_some((value, short.byte_offset()))?,
        Err(_) => unescape(text.strip_prefix('"')?).map(|(string, length)| (string.into(), length + 2))?,
    };
    *rest = text[length..].trim_ascii_start();
    Some(value)
}

/// What the byte after a backslash stands for, or zero.
static SHORT_FORMS: [u8; 256] = {
    let (mut forms, pairs, mut at) = ([0; 256], b"\"\"\\\\//b\x08f\x0cn\nr\rt\t", 0);
    while at < pairs.len() {
        forms[pairs[at] as usize] = pairs[at + 1];
        at += 2;
    }
    forms
};

/// The string that ends at the first bare quote, and where that is.
fn unescape(text: &str) -> Option<(String, usize)> {
    let (mut rest, mut out) = (text.as_bytes(), Vec::with_capacity(text.len()));
    loop {
        #[cfg(target_arch = "wasm32")]
        take_lanes(&mut rest, &mut out);
        rest = match rest {
            [b'"', ..] => break,
            [b'\\', b'u', ..] => {
                let unit = |at: usize| {
                    let digits = rest.get(at..at + 6)?.strip_prefix(b"\\u")?;
                    digits.iter().try_fold(0, |unit, digit| {
                        Some(unit << 4 | char::from(*digit).to_digit(16)? as u16)
                    })
                };
                let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                &rest[6 * character.len_utf16()..]
            }
            [b'\\', form, after @ ..] => {
                out.push(Some(SHORT_FORMS[usize::from(*form)]).filter(|byte| *byte != 0)?);
                after
            }
            [byte @ b' '..=u8::MAX, after @ ..] => {
                out.push(*byte);
                after
            }
            _ => return None,
        };
    }
    out.shrink_to_fit();
    // SAFETY: these are the bytes of `text` up to a quote, with whole characters in place of ASCII escapes.
    Some((unsafe { String::from_utf8_unchecked(out) }, text.len() - rest.len()))
}

/// Moves 16 bytes at a time, up to anything rarer than a two-byte escape.
#[cfg(target_arch = "wasm32")]
#[target_feature(enable = "simd128")]
fn take_lanes(rest: &mut &[u8], out: &mut Vec<u8>) {
    use std::arch::wasm32::*;

    const WINDOW: usize = 40;
    assert!(out.capacity() - out.len() >= rest.len());
    let (mut input, mut length) = (*rest, out.len());
    while let Some(window) = input.first_chunk::<WINDOW>() {
        // SAFETY: each load and store starts at most 17 bytes in. There is as much room as input, and no step
        // adds more than it takes. The length takes in only bytes that were stored.
        let (taken, is_rare) = unsafe {
            let (from, to) = (window.as_ptr(), out.as_mut_ptr().add(length));
            let lane = v128_load(from.cast());
            let marks = v128_or(
                u8x16_lt(lane, u8x16_splat(0x20)),
                v128_or(u8x16_eq(lane, u8x16_splat(b'"')), u8x16_eq(lane, u8x16_splat(b'\\'))),
            );
            let (mut special, mut dropped, mut taken) = (u32::from(u8x16_bitmask(marks)), 0, 16);
            v128_store(to.cast(), lane);
            while special != 0 {
                let at = special.trailing_zeros() as usize;
                let byte = SHORT_FORMS[usize::from(*from.add(at + 1))];
                if *from.add(at) != b'\\' || byte == 0 {
                    taken = at;
                    break;
                }
                to.add(at - dropped).write(byte);
                v128_store(to.add(at - dropped + 1).cast(), v128_load(from.add(at + 2).cast()));
                (special, dropped, taken) = (special & !(3 << at), dropped + 1, taken.max(at + 2));
            }
            length += taken - dropped;
            (taken, special != 0)
        };
        input = &input[taken..];
        if is_rare {
            break;
        }
    }
    // SAFETY: as above.
    unsafe { out.set_len(length) };
    *rest = input;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_serde_json_or_gives_way_to_it() {
        let long = "é".repeat(SHORT);
        for (inside, others, is_read) in [
            (
                r#"\"\\\/\b\f\n\r\t\u00e9\ud83c\udf37"#,
                r#", "n": [1,{"a":null}], "s" : "\u0041" "#,
                true,
            ),
            (r"\ud83c", "", false),
            (r"\udf37\ud83c", "", false),
            (r"\u+041", "", false),
            (r"\x", "", false),
            ("\n", "", false),
            ("", r#","n":1.10"#, false),
            ("", r#","text":1"#, false),
            ("", ",", false),
        ] {
            let json = format!(r#"{{"text":"{long}{inside}"{others}}}"#);
            assert_eq!(
                parse(&json),
                is_read.then(|| serde_json::from_str(&json).unwrap()),
                "{inside}{others}"
            );
        }
    }
}

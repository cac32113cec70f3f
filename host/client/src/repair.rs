//! Mending the JSON that servers write by mistake, and that a strict reader would refuse whole.

use std::borrow::Cow;
use std::fmt::Write;

const REPLACEMENT: &str = r"\ufffd";
/// Python writes these for numbers that JSON lacks.
const NOT_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// The code unit of the `\uXXXX` that `text` starts with.
fn code_unit(text: &str) -> Option<u16> {
    let digits = text.strip_prefix(r"\u")?.get(..4)?;
    u16::from_str_radix(digits, 16)
        .ok()
        .filter(|_| !digits.starts_with('+'))
}

/// Replaces each half of a surrogate pair that stands alone, as JavaScript leaves one when it cuts a text short.
pub(crate) fn whole_characters(json: &str) -> Cow<'_, str> {
    let mut mended = Cow::Borrowed(json);
    let mut next = 0;
    for start in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if start < next {
            continue;
        }
        next = start + 2;
        match code_unit(&json[start..]) {
            Some(0xd800..=0xdbff) if matches!(code_unit(&json[start + 6..]), Some(0xdc00..=0xdfff)) => {
                next = start + 12;
            }
            Some(0xd800..=0xdfff) => mended.to_mut().replace_range(start..start + 6, REPLACEMENT),
            _ => {}
        }
    }
    mended
}

/// Escapes the control characters in strings, and writes `null` for the numbers that JSON lacks.
pub(crate) fn strict(json: &str) -> String {
    let mut mended = String::with_capacity(json.len());
    let mut is_in_string = false;
    let mut is_escaped = false;
    let mut rest = json;
    while let Some(character) = rest.chars().next() {
        if !is_in_string && let Some(after) = NOT_NUMBERS.iter().find_map(|word| rest.strip_prefix(word)) {
            mended.push_str("null");
            rest = after;
            continue;
        }
        if is_in_string && character < ' ' {
            _ = write!(mended, r"\u{:04x}", u32::from(character));
        } else {
            mended.push(character);
        }
        is_in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        rest = &rest[character.len_utf8()..];
    }
    mended
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn any_code_units_are_read_as_javascript_would_show_them() {
        let mut rng = StdRng::seed_from_u64(21);
        for _ in 0..3000 {
            let units: Vec<u16> = (0..rng.random_range(0..8))
                .map(|_| *[0xd83d, 0xde00, 0x5c, 0x75, 0xe9, 0x09].choose(&mut rng).unwrap())
                .collect();
            let written: String = units
                .iter()
                .map(|unit| match unit {
                    0x5c => r"\\".to_owned(),
                    0x75 => "ud83d".to_owned(),
                    0x09 | 0xe9 => String::from_utf16_lossy(&[*unit]),
                    _ => format!(r"\u{unit:04X}"),
                })
                .collect();
            let read: Value =
                serde_json::from_str(&strict(&whole_characters(&format!(r#"["{written}",NaN]"#)))).unwrap();
            assert_eq!(
                read,
                json!([String::from_utf16_lossy(&units).replace('u', "ud83d"), null])
            );
        }
    }

    #[test]
    fn words_inside_strings_stay() {
        assert_eq!(strict(r#"["NaN\"NaN",-Infinity]"#), r#"["NaN\"NaN",null]"#);
    }
}

//! JSON without the insides of its long strings.
//!
//! Most of a large message is a few strings that the host only passes on, and serde_json would go
//! through them once for each level that it reads. They are checked here once, 64 bytes at a time,
//! and it reads what is left.

use std::borrow::Cow;

use wide::u8x16;

/// A shorter string stays, and so does every key.
const LONG: usize = 256;
const BLOCK: usize = 64;

/// JSON text, and the same with its long strings emptied. The one is valid exactly when the other is.
pub struct Outline<'a> {
    whole: &'a str,
    hollow: Cow<'a, str>,
    /// For each emptied string: where it is in `hollow`, and how much has been left out up to its end.
    holes: Vec<(usize, usize)>,
}

impl<'a> Outline<'a> {
    fn whole(text: &'a str) -> Self {
        Self {
            whole: text,
            hollow: text.into(),
            holes: Vec::new(),
        }
    }

    /// Leaves out what it can.
    pub fn new(text: &'a str) -> Self {
        let (bytes, mut hollow, mut holes) = (text.as_bytes(), String::new(), Vec::new());
        let (mut at, mut copied) = (0, 0);
        while bytes.len() - at > LONG
            && let Some(start) = bytes[at..]
                .iter()
                .position(|byte| *byte == b'"')
                .map(|quote| at + quote + 1)
            && let Some(end) = end_of_valid_string(bytes, start)
        {
            at = end + 1;
            if end - start >= LONG && !text[at..].trim_ascii_start().starts_with(':') {
                hollow.push_str(&text[copied..start]);
                holes.push((hollow.len(), end - hollow.len()));
                copied = end;
            }
        }
        if holes.is_empty() {
            Self::whole(text)
        } else {
            Self {
                whole: text,
                hollow: (hollow + &text[copied..]).into(),
                holes,
            }
        }
    }

    /// The text to parse.
    pub(crate) fn hollow(&self) -> &str {
        &self.hollow
    }

    /// The text as it came.
    pub(crate) fn text(&self) -> &'a str {
        self.whole
    }

    /// How many bytes were left out.
    pub(crate) fn left_out(&self) -> usize {
        self.whole.len() - self.hollow.len()
    }

    /// A value that was borrowed from [`Self::hollow`], with its strings back.
    pub(crate) fn restore(&self, value: &str) -> &'a str {
        let start = value.as_ptr() as usize - self.hollow.as_ptr() as usize;
        let in_whole = |at: usize| {
            at + self.holes[..self.holes.partition_point(|(hole, _)| *hole < at)]
                .last()
                .map_or(0, |(_, left_out)| *left_out)
        };
        &self.whole[in_whole(start)..in_whole(start + value.len())]
    }
}

/// One bit for each byte of the block that passes `test`.
#[inline(always)]
fn bits(block: &[u8x16; 4], test: impl Fn(u8x16) -> u8x16) -> u64 {
    (0..4).fold(0, |all, index| {
        all | u64::from(test(block[index]).to_bitmask() as u16) << (16 * index)
    })
}

/// Which bytes follow a backslash that is not itself escaped. `carry` says so of the next block's first.
///
/// In a run of backslashes, every second byte is escaped. Adding the run's lowest bit to it clears the run,
/// which tells the runs that start on an even bit from those that start on an odd one.
#[inline(always)]
fn escaped_bytes(backslashes: u64, carry: &mut u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let backslashes = backslashes & !*carry;
    let starts = backslashes & !(backslashes << 1);
    let in_even_runs = backslashes & !backslashes.wrapping_add(starts & EVEN);
    let escapers = in_even_runs & EVEN | backslashes & !in_even_runs & !EVEN;
    escapers << 1 | std::mem::replace(carry, escapers >> 63)
}

/// Where the closing quote is, if all before it is what serde_json would take as a string.
pub(super) fn end_of_valid_string(bytes: &[u8], start: usize) -> Option<usize> {
    let (mut carry, mut checked) = (0, 0);
    for at in (start..bytes.len()).step_by(BLOCK) {
        let mut padded = [b' '; BLOCK];
        let block = bytes[at..].first_chunk().unwrap_or_else(|| {
            padded[..bytes.len() - at].copy_from_slice(&bytes[at..]);
            &padded
        });
        let block: [u8x16; 4] = std::array::from_fn(|index| block.as_chunks().0[index].into());
        let is = |byte: u8| move |lane: u8x16| lane.simd_eq(u8x16::splat(byte));
        let is_control = |lane: u8x16| lane.min(u8x16::splat(0x1f)).simd_eq(lane);
        if carry == 0
            && block
                .iter()
                .fold(u8x16::splat(0), |any, lane| {
                    any | is(b'"')(*lane) | is(b'\\')(*lane) | is_control(*lane)
                })
                .to_bitmask()
                == 0
        {
            continue;
        }
        let (quotes, backslashes) = (bits(&block, is(b'"')), bits(&block, is(b'\\')));
        let escaped = escaped_bytes(backslashes, &mut carry);
        let ends = quotes & !escaped;
        let inside = !ends & ends.wrapping_sub(1);
        if bits(&block, is_control) & inside != 0 {
            return None;
        }
        let mut rare = escaped
            & inside
            & !(quotes | backslashes | bits(&block, |lane| is(b'n')(lane) | is(b't')(lane) | is(b'r')(lane)));
        while rare != 0 {
            let escape = at + rare.trailing_zeros() as usize;
            if escape >= checked {
                checked = escape + rare_escape_length(bytes.get(escape..)?)?;
            }
            rare &= rare - 1;
        }
        if ends != 0 {
            return Some(at + ends.trailing_zeros() as usize);
        }
    }
    None
}

/// Of what follows a backslash. Half of a surrogate pair is not a character.
fn rare_escape_length(escape: &[u8]) -> Option<usize> {
    let unit = |digits: &[u8]| {
        digits
            .get(..4)?
            .iter()
            .try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)?))
    };
    match escape {
        [b'b' | b'f' | b'/', ..] => Some(1),
        [b'u', rest @ ..] => match unit(rest)? {
            0xd800..=0xdbff => matches!(unit(rest[4..].strip_prefix(br"\u")?)?, 0xdc00..=0xdfff).then_some(11),
            0xdc00..=0xdfff => None,
            _ => Some(5),
        },
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use serde_json::Value;
    use serde_json::value::RawValue;

    use super::*;

    const VALID: [&str; 12] = [
        "a",
        "plain text, ",
        "é",
        r"\\",
        r"\\\\\\",
        r#"\""#,
        r"\n",
        r"\/",
        r"\u00e9",
        r"\uD83D\ude00",
        "[:",
        "n",
    ];
    const INVALID: [&str; 8] = ["\\", "\"", "\n", "\u{1f}", r"\x", r"\u12", r"\ud83d", r"\ude00"];

    #[test]
    fn a_string_ends_where_serde_ends_it_and_is_valid_when_serde_says_so() {
        let mut rng = StdRng::seed_from_u64(13);
        for _ in 0..20_000 {
            let mut pieces: Vec<&str> = (0..rng.random_range(0..80))
                .map(|_| *VALID.choose(&mut rng).unwrap())
                .collect();
            if rng.random() {
                pieces.insert(rng.random_range(0..=pieces.len()), INVALID.choose(&mut rng).unwrap());
            }
            let text = format!("\"{}\"{}", pieces.concat(), ["", "\n\\x"].choose(&mut rng).unwrap());
            let end = end_of_valid_string(text.as_bytes(), 1);
            let mut values = serde_json::Deserializer::from_str(&text).into_iter::<String>();
            assert_eq!(
                end,
                values.next().unwrap().ok().map(|_| values.byte_offset() - 1),
                "{text}"
            );
        }
    }

    #[test]
    fn each_value_of_an_outline_is_restored_as_it_was_written() {
        let mut rng = StdRng::seed_from_u64(14);
        for _ in 0..500 {
            let mut text = || {
                format!(
                    "\"{}\"",
                    (0..rng.random_range(0..200))
                        .map(|_| *VALID.choose(&mut rng).unwrap())
                        .collect::<String>()
                )
            };
            let items = [
                text(),
                format!("{{{} : [{}, 1.50]}}", text(), text()),
                "null".into(),
                text(),
            ];
            let whole = format!("[{}]", items.join(",\n"));
            let outline = Outline::new(&whole);
            let hollow: Vec<&RawValue> = serde_json::from_str(outline.hollow()).unwrap();
            assert_eq!(
                hollow
                    .iter()
                    .map(|item| outline.restore(item.get()))
                    .collect::<Vec<_>>(),
                items
            );
            let keys = |json: &str| {
                serde_json::from_str::<Value>(json).unwrap()[1]
                    .as_object()
                    .unwrap()
                    .keys()
                    .cloned()
                    .collect::<Vec<_>>()
            };
            assert_eq!(keys(outline.hollow()), keys(&whole));
            assert_eq!(
                hollow[0].get() == "\"\"",
                items[0].len() - 2 >= LONG || items[0].len() == 2
            );
        }
    }
}

//! Replacing exact text. Every byte outside of it stays as it was.

use std::fs;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use memchr::memmem;
use similar::TextDiff;
use toolyard_sdk::{Error, Result, ToolOutput};

use crate::git_folder;
use crate::page::Page;
use crate::place::Place;
use crate::read::is_binary;
use crate::save::{Draft, check_writable};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// After this long, the diff is correct but not the shortest.
const DIFF_TIME: Duration = Duration::from_secs(2);
const SHOWN_BYTES_OF_A_LINE: usize = 1000;

pub struct Change<'a> {
    pub old: &'a str,
    pub new: &'a str,
    pub is_for_all: bool,
}

/// A file's bytes, in a form in which UTF-8 can be looked for.
struct Text {
    bytes: Vec<u8>,
    utf16: Option<&'static Encoding>,
}

impl Text {
    fn load(place: &Place, path: &str) -> Result<Self> {
        let failed = |error| place.explain(error);
        let not_text = || Error::new("NOT_TEXT", format!("{} is not text", place.typed));
        if fs::metadata(path).map_err(failed)?.len() > MAX_FILE_BYTES {
            let message = format!(
                "{} is larger than the {} MiB that can be edited",
                place.typed,
                MAX_FILE_BYTES >> 20
            );
            return Err(Error::new("TOO_LARGE", message));
        }
        let bytes = fs::read(path).map_err(failed)?;
        if is_binary(&bytes) {
            return Err(not_text());
        }
        let utf16 = Encoding::for_bom(&bytes)
            .map(|(encoding, _)| encoding)
            .filter(|encoding| *encoding != UTF_8);
        let bytes = match utf16 {
            Some(encoding) => {
                let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes);
                text.ok_or_else(not_text)?.into_owned().into_bytes()
            }
            None => bytes,
        };
        Ok(Self { bytes, utf16 })
    }

    /// `edited` in the encoding that the file has.
    fn encode(&self, edited: &[u8]) -> Vec<u8> {
        let Some(encoding) = self.utf16 else {
            return edited.to_vec();
        };
        let to_bytes = if encoding == UTF_16BE {
            u16::to_be_bytes
        } else {
            u16::to_le_bytes
        };
        String::from_utf8_lossy(edited)
            .encode_utf16()
            .flat_map(to_bytes)
            .collect()
    }
}

/// Text with each CRLF as LF, and the places in it of those line feeds.
fn with_plain_endings(text: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let mut plain = Vec::with_capacity(text.len());
    let mut shortened = Vec::new();
    let mut copied = 0;
    for at in memmem::find_iter(text, b"\r\n") {
        plain.extend_from_slice(&text[copied..at]);
        shortened.push(plain.len());
        copied = at + 1;
    }
    plain.extend_from_slice(&text[copied..]);
    (plain, shortened)
}

/// Either kind of line ending matches the other. New lines end as the line does in which the old text starts.
fn replace(text: &[u8], change: &Change) -> Result<Vec<u8>> {
    let [old, new] = [change.old, change.new].map(|text| text.replace("\r\n", "\n"));
    if old.is_empty() || old == new {
        return Err(Error::invalid("`old` must be some text, and `new` must differ from it"));
    }
    if !new.is_ascii() && str::from_utf8(text).is_err() {
        return Err(Error::new(
            "NOT_TEXT",
            "the file is not UTF-8, so only ASCII can be put into it",
        ));
    }
    let (plain, shortened) = with_plain_endings(text);
    let places: Vec<usize> = memmem::find_iter(&plain, &old).collect();
    let Some(&first) = places.first() else {
        return Err(Error::not_found(
            "`old` is not in the file; read it again, and copy the text with its spaces",
        ));
    };
    // A second occurrence may overlap the first.
    if let Some(distance) = memmem::find(&plain[first + 1..], old.as_bytes()).filter(|_| !change.is_for_all) {
        let [one, other] = [first, first + 1 + distance].map(|at| memchr::memchr_iter(b'\n', &plain[..at]).count() + 1);
        let message = format!(
            "`old` occurs more than once, first at lines {one} and {other}; add some of the text around it, or set `all`"
        );
        return Err(Error::new("AMBIGUOUS", message));
    }

    let original = |at: usize| at + shortened.partition_point(|&feed| feed < at);
    let feeds: Vec<usize> = memchr::memchr_iter(b'\n', &plain).collect();
    let with_crlf = new.replace('\n', "\r\n");
    let mut edited = Vec::with_capacity(text.len() + new.len());
    let mut copied = 0;
    for at in places {
        let ending = feeds.get(feeds.partition_point(|&feed| feed < at)).or(feeds.last());
        let has_crlf = ending.is_some_and(|feed| shortened.binary_search(feed).is_ok());
        edited.extend_from_slice(&text[copied..original(at)]);
        edited.extend_from_slice(if has_crlf { &with_crlf } else { &new }.as_bytes());
        copied = original(at + old.len());
    }
    edited.extend_from_slice(&text[copied..]);
    Ok(edited)
}

fn diff(name: &str, before: &[u8], after: &[u8]) -> ToolOutput {
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(before, after);
    let mut page = Page::new(None);
    for line in diff.unified_diff().header(name, name).to_string().lines() {
        let shown = &line[..line.floor_char_boundary(SHOWN_BYTES_OF_A_LINE)];
        if !page.add(&format!("{shown}{}\n", if shown.len() < line.len() { "…" } else { "" })) {
            page.note("The whole edit was made. Its diff is cut; read the file to see the rest.");
            break;
        }
    }
    page.finish()
}

pub fn edit(place: &Place, change: &Change) -> Result<ToolOutput> {
    git_folder::keep_out(place)?;
    let failed = |error| place.explain(error);
    // An edit that cannot be made should touch nothing, so it is tried once before the draft is made.
    check_writable(&place.path).map_err(failed)?;
    replace(&Text::load(place, &place.path)?.bytes, change)?;
    let draft = Draft::begin(&place.path).map_err(failed)?;
    let text = Text::load(place, &draft.target)?;
    let edited = replace(&text.bytes, change)?;
    let diff = diff(&place.typed, &text.bytes, &edited);
    draft.save(&text.encode(&edited)).map_err(failed)?;
    Ok(diff)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn replaced(text: &str, old: &str, new: &str, is_for_all: bool) -> Result<String> {
        let change = Change { old, new, is_for_all };
        Ok(String::from_utf8(replace(text.as_bytes(), &change)?).unwrap())
    }

    #[test]
    fn new_lines_end_as_their_neighbours_do() {
        for (text, old, new, edited) in [
            ("a\r\nb\r\nc", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc"),
            ("a\nb\n", "a\r\n", "x\r\ny\r\n", "x\ny\nb\n"),
            ("a\nb\r\nc\n", "b", "x\ny", "a\nx\r\ny\r\nc\n"),
            ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
            ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ] {
            assert_eq!(replaced(text, old, new, false).unwrap(), edited);
        }
    }

    #[test]
    fn text_that_overlaps_itself_is_ambiguous() {
        assert_eq!(replaced("aaa", "aa", "b", false).unwrap_err().code(), "AMBIGUOUS");
    }

    #[test]
    fn an_edit_does_the_same_whichever_endings_a_file_has() {
        let mut random = StdRng::seed_from_u64(24);
        let mut text = |lengths| -> String {
            let length = random.random_range(lengths);
            (0..length)
                .map(|_| *['a', 'é', '\n'].choose(&mut random).unwrap())
                .collect()
        };
        let mut made = 0;
        for _ in 0..2000 {
            let (file, old, new) = (text(0..30) + "\n", text(1..4), text(0..4));
            if old == new || !file.contains(&old) {
                continue;
            }
            let expected = file.replace(&old, &new);
            let crlf = |text: &str| text.replace('\n', "\r\n");
            assert_eq!(replaced(&file, &old, &new, true).unwrap(), expected);
            assert_eq!(replaced(&crlf(&file), &old, &new, true).unwrap(), crlf(&expected));
            made += 1;
        }
        assert!(made > 500);
    }
}

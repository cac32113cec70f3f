//! Reading a range of a file, in memory that does not depend on the file's size.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use toolyard_sdk::{Content, Error, Result, ToolOutput};

use crate::page::Page;
use crate::place::Place;

/// The kinds of image that models take.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_BYTES: u64 = 10 << 20;
const BUFFER_BYTES: usize = 32 << 10;

pub struct Range {
    pub line: u64,
    pub lines: Option<u64>,
    pub column: usize,
}

/// Whether a file that starts with these bytes is not text. Only UTF-16 has zeros in text.
pub fn is_binary(start: &[u8]) -> bool {
    Encoding::for_bom(start).is_none() && memchr::memchr(0, start).is_some()
}

pub fn read(place: &Place, range: &Range, mut page: Page) -> Result<ToolOutput> {
    let failed = |error| place.explain(error);
    let file = File::open(&place.path).map_err(failed)?;
    let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
    if let Err(error) = file.fill_buf() {
        let is_a_folder = file.get_ref().metadata().is_ok_and(|metadata| metadata.is_dir());
        return Err(failed(if is_a_folder {
            io::ErrorKind::IsADirectory.into()
        } else {
            error
        }));
    }
    if is_binary(file.buffer()) {
        return read_image(place, file);
    }
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
    copy_range(BufReader::with_capacity(BUFFER_BYTES, decoded), range, &mut page).map_err(failed)?;
    Ok(page.finish())
}

fn read_image(place: &Place, mut file: BufReader<File>) -> Result<ToolOutput> {
    let size = file.get_ref().metadata()?.len();
    let kind = infer::get(file.buffer()).map_or("binary", |kind| kind.mime_type());
    let what = format!("{} is {size} bytes of {kind} data", place.typed);
    if !IMAGES.contains(&kind) {
        let message = format!("{what}; only text and PNG, JPEG, GIF and WebP images can be read");
        return Err(Error::new("NOT_TEXT", message));
    }
    if size > MAX_IMAGE_BYTES {
        let message = format!("{what}, and an image may have {} MiB", MAX_IMAGE_BYTES >> 20);
        return Err(Error::new("TOO_LARGE", message));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.read_to_end(&mut bytes).map_err(|error| place.explain(error))?;
    Ok(ToolOutput::blocks([Content::image(bytes, kind)]))
}

/// Moves to the start of the range, and says why not if the text has no such place.
fn seek(text: &mut impl BufRead, range: &Range) -> io::Result<Option<String>> {
    let mut passed = 0;
    while passed + 1 < range.line && text.skip_until(b'\n')? > 0 {
        passed += 1;
    }
    if text.fill_buf()?.is_empty() {
        return Ok(Some(match passed {
            0 => "The file is empty.".into(),
            _ => format!("The file ends at line {passed}."),
        }));
    }
    let before = range.column as u64 - 1;
    let mut start = text.by_ref().take(before);
    start.skip_until(b'\n')?;
    Ok((start.limit() > 0).then(|| format!("Line {} ends before that column.", range.line)))
}

fn copy_range(mut text: impl BufRead, range: &Range, page: &mut Page) -> io::Result<()> {
    if let Some(why) = seek(&mut text, range)? {
        page.note(&why);
        return Ok(());
    }
    let mut bytes = Vec::new();
    let mut lines = 0;
    let mut bounded = text.take(page.room() as u64);
    while range.lines != Some(lines) && bounded.read_until(b'\n', &mut bytes)? > 0 {
        lines += u64::from(bytes.ends_with(b"\n"));
    }
    let has_more = !bounded.into_inner().fill_buf()?.is_empty();
    if has_more && range.lines != Some(lines) {
        page.caveat(&format!(
            "This is cut. To go on, read with {}.",
            cut(&mut bytes, range, lines)
        ));
    }
    let text = String::from_utf8_lossy(&bytes);
    if matches!(text, std::borrow::Cow::Owned(_)) {
        page.caveat(
            "The file is not UTF-8, so some characters show as \u{fffd}. Writing this text back would lose them.",
        );
    }
    page.add(&text);
    Ok(())
}

/// Ends `bytes` after their last whole line, or else before their last character, and says where to go on.
fn cut(bytes: &mut Vec<u8>, range: &Range, whole_lines: u64) -> String {
    if let Some(end) = memchr::memrchr(b'\n', bytes) {
        bytes.truncate(end + 1);
        return format!("line {}", range.line + whole_lines);
    }
    let starts_a_character = |byte: &u8| byte & 0xc0 != 0x80;
    let end = bytes.iter().rposition(starts_a_character).filter(|end| *end > 0);
    bytes.truncate(end.unwrap_or(bytes.len()));
    format!("line {} and column {}", range.line, range.column + bytes.len())
}

//! A page's encoding, found in the order that browsers use: its byte order mark, its header, its `<meta>`, a guess.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

/// The standard looks at 1024 bytes. Browsers look further, and pages rely on that.
const SEARCHED_BYTES: usize = 16 << 10;

fn declared_in_markup(html: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&html[..html.len().min(SEARCHED_BYTES)]).to_ascii_lowercase();
    let tags = start.split("<meta").skip(1).filter_map(|rest| rest.split('>').next());
    tags.filter_map(|tag| {
        let (_, value) = tag.split_once("charset")?;
        let value = value
            .trim_start()
            .strip_prefix('=')?
            .trim_start_matches([' ', '"', '\'']);
        Encoding::for_label(value.split([' ', '"', '\'', ';', '/']).next()?.as_bytes())
    })
    .next()
    // A page that could be read this far as ASCII is not UTF-16, whatever it says.
    .map(Encoding::output_encoding)
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
    detector.feed(bytes, true);
    detector.guess(None, Utf8Detection::Allow)
}

pub fn decode(bytes: &[u8], declared: Option<&str>, is_html: bool) -> String {
    let encoding = declared
        .and_then(|label| Encoding::for_label(label.as_bytes()))
        .or_else(|| is_html.then(|| declared_in_markup(bytes))?)
        .unwrap_or_else(|| guess(bytes));
    // A byte order mark wins here.
    encoding.decode(bytes).0.into_owned()
}

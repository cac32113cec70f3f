//! Gets web pages as Markdown, from the hosts that it is granted.

mod body;
mod charset;
mod code;
mod markdown;
mod tables;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use mime::Mime;
use toolyard_sdk::http::{self, Url};
use toolyard_sdk::{Content, Error, Result, ToolOutput, Wants, tool};

const USUAL_BYTES: usize = 20_000;
const FEWEST_BYTES: usize = 100;
const MOST_BYTES: usize = 2 << 20;
const ERROR_BYTES: usize = 1000;
/// The kinds of image that models take.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const ACCEPT: &str = "text/markdown, text/html;q=0.9, */*;q=0.8";
const SILENCE: Duration = Duration::from_secs(20);

struct Page {
    asked_for: (Url, bool),
    /// Where the redirects ended.
    url: Url,
    text: String,
}

thread_local! {
    /// The page whose parts are being read, so that they all come from one version of it. An instance has one caller.
    static UNFINISHED: RefCell<Option<Rc<Page>>> = const { RefCell::new(None) };
}

enum Fetched {
    Page(Page),
    Image(Content),
}

/// Gets a web page as Markdown. Other text comes as it is, and an image as an image.
#[tool(read_only, strict, open_world)]
fn page(
    url: &str,
    /// To go on from where a part ended.
    start: Option<usize>,
    /// 20000 by default.
    max_bytes: Option<usize>,
    /// Give the HTML itself.
    raw: Option<bool>,
) -> Result<ToolOutput> {
    let asked_for = (parse_url(url)?, raw.unwrap_or(false));
    let start = start.unwrap_or(0);
    let page = match UNFINISHED
        .take()
        .filter(|page| start > 0 && page.asked_for == asked_for)
    {
        Some(page) => page,
        None => match fetch(asked_for)? {
            Fetched::Page(page) => Rc::new(page),
            Fetched::Image(image) => return Ok(ToolOutput::blocks([image])),
        },
    };
    let total = page.text.len();
    if start > 0 && start >= total {
        return Err(Error::invalid(format!("`start` is past the end, which is at {total}")));
    }
    let start = page.text.floor_char_boundary(start);
    let part = first_part(
        &page.text[start..],
        max_bytes.unwrap_or(USUAL_BYTES).clamp(FEWEST_BYTES, MOST_BYTES),
    );
    let end = start + part.len();
    let mut blocks = vec![if total == 0 {
        Content::note("The page has no text.")
    } else {
        Content::text(part)
    }];
    if page.url != page.asked_for.0 {
        blocks.push(Content::note(&format!("This is from {}", page.url)));
    }
    if end < total {
        blocks.push(Content::caveat(&format!(
            "This is cut at {end} of {total} bytes. To go on, add start: {end}"
        )));
        UNFINISHED.set(Some(page));
    }
    Ok(ToolOutput::blocks(blocks))
}

fn parse_url(typed: &str) -> Result<Url> {
    let typed = typed.trim();
    let whole = if typed.contains("://") {
        typed.into()
    } else {
        format!("https://{typed}")
    };
    let mut url = Url::parse(&whole).map_err(|error| Error::invalid(format!("`{typed}` is not a URL: {error}")))?;
    url.set_fragment(None);
    Ok(url)
}

/// As much as fits, up to the end of a line if one is near.
fn first_part(text: &str, max_bytes: usize) -> &str {
    if text.len() <= max_bytes {
        return text;
    }
    let part = &text[..text.floor_char_boundary(max_bytes)];
    match part.rfind('\n') {
        Some(end) if end > max_bytes / 2 => &part[..=end],
        _ => part,
    }
}

fn fetch(asked_for: (Url, bool)) -> Result<Fetched> {
    let response = http::get(asked_for.0.as_str())
        .header("accept", ACCEPT)
        .header("accept-encoding", body::ENCODINGS)
        .timeout(SILENCE)
        .send()?;
    let (status, url) = (response.status, response.url.clone());
    let kind: Option<Mime> = response.header("content-type").and_then(|kind| kind.parse().ok());
    let essence = kind.as_ref().map_or("", Mime::essence_str);
    let bytes = body::read(response)?;
    if status.is_success() && IMAGES.contains(&essence) {
        return Ok(Fetched::Image(Content::image(bytes, essence)));
    }
    let is_html = match essence {
        "" => bytes.trim_ascii_start().starts_with(b"<"),
        _ => ["text/html", "application/xhtml+xml"].contains(&essence),
    };
    let declared = kind.as_ref().and_then(|kind| kind.get_param(mime::CHARSET));
    let mut text = charset::decode(&bytes, declared.map(|name| name.as_str()), is_html);
    let is_binary = essence == "application/pdf" || !is_html && text.contains('\0');
    if is_binary {
        let message = format!(
            "{url} answered {status} with {} bytes of `{essence}`, which is not text",
            bytes.len()
        );
        return Err(Error::new("NOT_TEXT", message));
    }
    if is_html && !asked_for.1 {
        text = markdown::convert(&text, &url)?;
    }
    if !status.is_success() {
        let message = format!("{url} answered {status}: {}", first_part(text.trim(), ERROR_BYTES));
        return Err(Error::new("HTTP_ERROR", message.trim_end_matches([':', ' '])));
    }
    Ok(Fetched::Page(Page { asked_for, url, text }))
}

toolyard_sdk::plugin! {
    tools: [page],
    wants: Wants::new().net("*"),
}

//! Keeping every comment of `toolyard.toml` through an edit.
//!
//! toml_edit hangs a comment on the key or the value beside it, so it goes when that is replaced or removed. Putting
//! those back afterwards holds for every kind of edit.

use std::collections::HashMap;

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

/// A line as TOML sees it, so a string of several lines is inside one. A comment may stand before any of these.
struct Line<'a> {
    text: &'a str,
    comment: Option<&'a str>,
}

fn lines(toml: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut start = 0;
    let mut comment = None;
    for token in Source::new(toml).lex() {
        let span = token.span().start()..token.span().end();
        match token.kind() {
            TokenKind::Comment => comment = Some(toml[span].trim_end()),
            TokenKind::Newline | TokenKind::Eof if start < span.end => {
                lines.push(Line {
                    text: &toml[start..span.end],
                    comment: comment.take(),
                });
                start = span.end;
            }
            _ => {}
        }
    }
    lines
}

pub(super) fn comments(toml: &str) -> impl Iterator<Item = &str> {
    lines(toml).into_iter().filter_map(|line| line.comment)
}

/// `after`, with each comment of `before` that it has lost put back where it stood. Those in `released` may go.
pub(super) fn keep_comments(before: &str, after: String, released: &str) -> String {
    let mut unclaimed = HashMap::<&str, usize>::new();
    for comment in comments(&after).chain(comments(released)) {
        *unclaimed.entry(comment).or_default() += 1;
    }
    let new = lines(&after);
    let mut places = HashMap::<&str, Vec<usize>>::new();
    for (place, line) in new.iter().enumerate() {
        places.entry(line.text.trim()).or_default().push(place);
    }
    let mut restored = vec![String::new(); new.len() + 1];
    // This follows the old lines through the new ones. It finds its place again at each table's header.
    let mut next = 0;
    for line in lines(before) {
        let text = line.text.trim();
        match places.get(text).map_or(&[][..], Vec::as_slice) {
            [only] if text.starts_with('[') => next = only + 1,
            same if same.binary_search(&next).is_ok() => next += 1,
            [only] if *only > next && !text.is_empty() => next = only + 1,
            _ => {}
        }
        let Some(comment) = line.comment else { continue };
        match unclaimed.get_mut(comment).filter(|count| **count > 0) {
            Some(count) => *count -= 1,
            None => restored[next].extend([comment, "\n"]),
        }
    }
    let mut text = String::new();
    for (comments, line) in restored.iter().zip(new.iter().map(|line| line.text).chain([""])) {
        if !comments.is_empty() && !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text.extend([comments, line]);
    }
    text
}

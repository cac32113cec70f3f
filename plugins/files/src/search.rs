//! Searching by name and by content.

use std::io;
use std::ops::ControlFlow;

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use toolyard_sdk::{Error, Result, ToolOutput, json};

use crate::list::on_one_line;
use crate::page::Page;
use crate::place::{Place, within};
use crate::walk::{Entry, Kind, Unread, Walk};

const SHOWN_BYTES_OF_A_LINE: usize = 400;
const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_CONTEXT: usize = 100;

pub struct Query {
    pub name: Option<String>,
    pub pattern: Option<String>,
    pub is_literal: bool,
    pub ignores_case: bool,
    pub context: usize,
    pub includes_ignored: bool,
    pub after: Option<String>,
    pub after_line: Option<u64>,
}

/// Matches a name, or with a slash in it, a path.
struct NamePattern {
    glob: GlobMatcher,
    is_for_paths: bool,
}

impl NamePattern {
    fn new(text: &str) -> Result<Self> {
        if text.starts_with('/') {
            return Err(Error::invalid(
                "`name` starts at `path`, so give the folder there, and only the rest here",
            ));
        }
        let text = text.trim_start_matches("./");
        let is_for_paths = text.contains('/');
        let glob = match (text.contains(['*', '?', '[', '{']), is_for_paths) {
            (true, _) => text.to_owned(),
            (false, false) => format!("*{text}*"),
            (false, true) => format!("**/*{text}*"),
        };
        let glob = GlobBuilder::new(&glob)
            .literal_separator(true)
            .case_insensitive(true)
            .build()
            .map_err(|error| Error::invalid(format!("`name`: {error}")))?;
        Ok(Self {
            glob: glob.compile_matcher(),
            is_for_paths,
        })
    }

    fn matches(&self, entry: &Entry) -> bool {
        self.glob
            .is_match(if self.is_for_paths { entry.path } else { entry.name() })
    }
}

fn line_matcher(pattern: &str, query: &Query) -> Result<RegexMatcher> {
    RegexMatcherBuilder::new()
        .fixed_strings(query.is_literal)
        .case_insensitive(query.ignores_case)
        .multi_line(true)
        // With both of these, `$` matches before either kind of line ending.
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(pattern)
        .map_err(|error| Error::invalid(format!("`pattern`: {error}\nFor plain text, set `literal`.")))
}

/// What has been found, and where the next page would start.
struct Found {
    page: Page,
    last_path: String,
    last_line: Option<u64>,
    is_full: bool,
}

impl Found {
    fn add(&mut self, text: &str, path: &str, line: Option<u64>) -> bool {
        self.is_full = !self.page.add(text);
        if !self.is_full {
            path.clone_into(&mut self.last_path);
            self.last_line = line;
        }
        !self.is_full
    }
}

/// Takes the lines of one file.
struct Lines<'a> {
    found: &'a mut Found,
    matcher: &'a RegexMatcher,
    path: &'a str,
    after_line: u64,
}

impl Lines<'_> {
    fn add(&mut self, number: Option<u64>, mark: char, bytes: &[u8]) -> bool {
        let number = number.unwrap_or_default();
        if number <= self.after_line {
            return true;
        }
        let text = excerpt(bytes.trim_ascii_end(), self.matcher);
        let line = format!("{}{mark}{number}{mark}{text}\n", on_one_line(self.path));
        self.found.add(&line, self.path, Some(number))
    }
}

/// A long line is shown around its match.
fn excerpt(line: &[u8], matcher: &RegexMatcher) -> String {
    use grep_matcher::Matcher;
    if line.len() <= SHOWN_BYTES_OF_A_LINE {
        return String::from_utf8_lossy(line).into();
    }
    let found_at = matcher.find(line).ok().flatten().map_or(0, |found| found.start());
    let start = found_at.saturating_sub(SHOWN_BYTES_OF_A_LINE / 4);
    let end = line.len().min(start + SHOWN_BYTES_OF_A_LINE);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    let shown = String::from_utf8_lossy(&line[start..end]);
    format!(
        "{}{}{}",
        mark(start > 0),
        shown.trim_matches('\u{fffd}'),
        mark(end < line.len())
    )
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        Ok(self.add(line.line_number(), ':', line.bytes()))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        Ok(self.add(line.line_number(), '-', line.bytes()))
    }
}

/// Which of the starts an earlier page ended in, and at what path inside it.
fn resume<'a>(starts: &[Place], after: &'a str) -> Result<(usize, &'a str)> {
    let inside = |start: &Place| match &*start.typed {
        "" | "." => Some(after),
        typed => within(typed, after),
    };
    let holders = starts.iter().enumerate();
    holders
        .filter_map(|(index, start)| Some((index, inside(start)?)))
        .min_by_key(|(_, path)| path.len())
        .ok_or_else(|| Error::invalid("`after` is not a file from this search"))
}

pub fn search(starts: &[Place], query: &Query, page: Page) -> Result<ToolOutput> {
    if query.name.is_none() && query.pattern.is_none() {
        return Err(Error::invalid("give `name`, `pattern` or both"));
    }
    let name = query.name.as_deref().map(NamePattern::new).transpose()?;
    let matcher = query
        .pattern
        .as_deref()
        .map(|pattern| line_matcher(pattern, query))
        .transpose()?;
    let mut searcher = SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_LINE_BYTES))
        .before_context(query.context.min(MAX_CONTEXT))
        .after_context(query.context.min(MAX_CONTEXT))
        .build();
    let after = query.after.as_deref().map(|after| after.trim_end_matches('/'));
    let (first, from) = after.map_or(Ok((0, "")), |after| resume(starts, after))?;
    let mut found = Found {
        page,
        last_path: String::new(),
        last_line: None,
        is_full: false,
    };
    let mut unread = Unread::default();
    for (index, start) in starts.iter().enumerate().skip(first) {
        let walk = Walk {
            start,
            depth: usize::MAX,
            enters_ignored: query.includes_ignored,
            from: if index == first { from } else { "" },
            unread: &mut unread,
        };
        let ending = walk.run(|entry| {
            if entry.is_ignored && !query.includes_ignored || name.as_ref().is_some_and(|name| !name.matches(entry)) {
                return Ok(ControlFlow::Continue(()));
            }
            let path = start.show(entry.path);
            let is_resumed = after == Some(&path);
            match &matcher {
                None if !is_resumed => {
                    let slash = if entry.kind == Kind::Folder { "/" } else { "" };
                    found.add(&format!("{}{slash}\n", on_one_line(&path)), &path, None);
                }
                Some(matcher) if entry.kind == Kind::File => {
                    let lines = Lines {
                        found: &mut found,
                        matcher,
                        path: &path,
                        after_line: if is_resumed {
                            query.after_line.unwrap_or(u64::MAX)
                        } else {
                            0
                        },
                    };
                    searcher.search_reader(matcher, entry.open()?, lines)?;
                }
                _ => {}
            }
            Ok(if found.is_full {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        if ending.is_break() {
            break;
        }
    }
    let mut page = found.page;
    if found.is_full {
        let line = found
            .last_line
            .map(|line| format!(", after_line: {line}"))
            .unwrap_or_default();
        page.caveat(&format!(
            "This is cut. To go on, add after: {}{line}",
            json!(found.last_path)
        ));
    } else if page.is_empty() {
        page.note("Nothing matches.");
    }
    unread.report(&mut page);
    Ok(page.finish())
}

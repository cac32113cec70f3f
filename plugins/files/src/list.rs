//! Listing a folder.

use std::borrow::Cow;
use std::ops::ControlFlow;

use toolyard_sdk::{Result, ToolOutput, json};

use crate::page::Page;
use crate::place::Place;
use crate::walk::{Kind, Unread, Walk};

/// A name with a line break in it must not pass for two entries, so it is shown as a JSON string.
pub fn on_one_line(path: &str) -> Cow<'_, str> {
    if path.contains(char::is_control) {
        json!(path).to_string().into()
    } else {
        path.into()
    }
}

pub struct Request<'a> {
    pub depth: usize,
    pub has_sizes: bool,
    pub after: Option<&'a str>,
}

pub fn list(place: &Place, request: &Request, mut page: Page) -> Result<ToolOutput> {
    let Request {
        depth,
        has_sizes,
        after,
    } = *request;
    let mut unread = Unread::default();
    let mut last = String::new();
    let walk = Walk {
        start: place,
        depth,
        enters_ignored: false,
        from: after.unwrap_or_default(),
        unread: &mut unread,
    };
    let ending = walk.run(|entry| {
        if Some(entry.path) == after {
            return Ok(ControlFlow::Continue(()));
        }
        let path = on_one_line(if entry.path.is_empty() {
            entry.name()
        } else {
            entry.path
        });
        let line = match entry.kind {
            Kind::File if has_sizes => format!("{path}\t{}\n", entry.size()?),
            Kind::File => format!("{path}\n"),
            Kind::Folder if entry.is_ignored && depth > 1 => format!("{path}/\tignored\n"),
            Kind::Folder => format!("{path}/\n"),
            Kind::Link => format!("{path}\tlink\n"),
            Kind::Other => format!("{path}\tspecial\n"),
        };
        if !page.add(&line) {
            return Ok(ControlFlow::Break(()));
        }
        entry.path.clone_into(&mut last);
        Ok(ControlFlow::Continue(()))
    })?;
    if ending.is_break() {
        page.caveat(&format!("This is cut. To go on, add after: {}", json!(last)));
    } else if page.is_empty() {
        page.note("There are no entries.");
    }
    unread.report(&mut page);
    Ok(page.finish())
}

//! Text for a terminal.

use std::io::{self, Write};

use indexmap::IndexMap;
use serde_json::value::RawValue;

/// Prints a line to stdout, and passes on the error of a closed pipe, where `println!` would panic.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write;
        writeln!(std::io::stdout(), $($format)*)?
    }};
}
pub(crate) use say;

/// Text from a plugin or a caller, on one line and unable to steer the terminal.
pub fn inert(text: &str) -> String {
    let is_active = |character: char| {
        character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars()
        .map(|character| {
            if is_active(character) {
                character.escape_default().to_string()
            } else {
                character.into()
            }
        })
        .collect()
}

/// Like [`inert`], for text of several lines, which keeps its line breaks and tabs.
pub fn inert_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(inert).collect::<Vec<_>>().join("\t");
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// JSON text with one member a line, and with its numbers digit for digit. Any other text stays as it is.
pub fn indented(json: &str) -> String {
    fn add(value: &RawValue, indent: &str, out: &mut String) {
        let named = serde_json::from_str::<IndexMap<String, &RawValue>>(value.get()).map(|members| {
            let label = |name: String| format!("{}: ", serde_json::Value::from(name));
            members
                .into_iter()
                .map(|(name, member)| (label(name), member))
                .collect::<Vec<_>>()
        });
        let items = || {
            serde_json::from_str::<Vec<&RawValue>>(value.get())
                .map(|items| items.into_iter().map(|item| (String::new(), item)).collect())
        };
        let parts = named.or_else(|_| items()).unwrap_or_default();
        let text = value.get();
        if parts.is_empty() {
            return out.push_str(text);
        }
        let inner = format!("{indent}  ");
        for (index, (label, part)) in parts.into_iter().enumerate() {
            out.extend([if index == 0 { &text[..1] } else { "," }, "\n", &inner, &label]);
            add(part, &inner, out);
        }
        out.extend(["\n", indent, &text[text.len() - 1..]]);
    }
    // Reading it as a tree first refuses what nests too deeply.
    let is_json = serde_json::from_str::<serde_json::Value>(json).is_ok();
    let Some(value) = serde_json::from_str(json).ok().filter(|_| is_json) else {
        return json.into();
    };
    let mut out = String::new();
    add(value, "", &mut out);
    out
}

/// `1 tool`, `2 tools`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Prints rows with their columns lined up.
pub fn table<const N: usize>(indent: &str, rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(|cell| inert(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let mut out = io::BufWriter::new(io::stdout());
    for row in rows {
        let line: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  ", width = width.min(200)))
            .collect();
        writeln!(out, "{indent}{}", line.trim_end())?;
    }
    out.flush()
}

/// The first line of a description, cut to fit beside a name.
pub fn summary(description: &str) -> String {
    let line = description.lines().next().unwrap_or_default();
    line.char_indices()
        .nth(100)
        .map_or_else(|| line.to_owned(), |(end, _)| format!("{}…", &line[..end]))
}

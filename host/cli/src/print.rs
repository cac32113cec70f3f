//! Text for a terminal.

use std::io::{self, Write};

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

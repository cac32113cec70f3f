//! Server-sent events.

use std::io::{self, BufRead};
use std::time::Duration;

/// What is needed to resume a stream that the server has closed.
#[derive(Default)]
pub struct Position {
    pub last_id: Option<String>,
    pub retry: Option<Duration>,
    is_after_cr: bool,
}

/// A line ends in CR, LF or both. One that ends in CR is not held back to see whether LF follows.
fn next_line(stream: &mut impl BufRead, is_after_cr: &mut bool) -> io::Result<Option<String>> {
    let mut line = Vec::new();
    loop {
        let bytes = stream.fill_buf()?;
        let Some(first) = bytes.first() else { return Ok(None) };
        let start = usize::from(std::mem::take(is_after_cr) && *first == b'\n');
        let end = bytes[start..]
            .iter()
            .position(|byte| matches!(byte, b'\r' | b'\n'))
            .map(|end| start + end);
        line.extend_from_slice(&bytes[start..end.unwrap_or(bytes.len())]);
        *is_after_cr = end.is_some_and(|end| bytes[end] == b'\r');
        let used = end.map_or(bytes.len(), |end| end + 1);
        stream.consume(used);
        if end.is_some() {
            return String::from_utf8(line).map(Some).map_err(io::Error::other);
        }
    }
}

/// The data of the next event that has any, or none at the stream's end.
pub fn next(stream: &mut impl BufRead, position: &mut Position) -> io::Result<Option<String>> {
    let mut data = String::new();
    let mut id = None;
    while let Some(line) = next_line(stream, &mut position.is_after_cr)? {
        let (field, value) = line
            .trim_start_matches('\u{feff}')
            .split_once(':')
            .unwrap_or((&line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "data" => data.extend([value, "\n"]),
            "id" => id = Some(value.to_owned()),
            "retry" => position.retry = value.parse().ok().map(Duration::from_millis),
            _ if line.is_empty() => {
                if let Some(id) = id.take() {
                    position.last_id = Some(id);
                }
                if !data.trim().is_empty() {
                    return Ok(Some(data));
                }
                data.clear();
            }
            _ => {}
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_counts_only_once_its_blank_line_has_come() {
        let mut stream = &b": hi\r\nid: 1\r\nretry: 20\r\ndata:\r\n\r\ndata: {\rdata:}\n\rid: 2\ndata: cut"[..];
        let mut position = Position::default();
        assert_eq!(next(&mut stream, &mut position).unwrap().as_deref(), Some("{\n}\n"));
        assert_eq!(next(&mut stream, &mut position).unwrap(), None);
        assert_eq!(
            (position.last_id.as_deref(), position.retry),
            (Some("1"), Some(Duration::from_millis(20)))
        );
    }
}

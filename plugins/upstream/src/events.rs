//! Server-sent events.

use std::io::{self, BufRead};
use std::time::Duration;

/// What is needed to take up a stream that the server has closed.
#[derive(Default)]
pub struct Place {
    pub last_id: Option<String>,
    pub retry: Option<Duration>,
}

/// The data of the next event that has any, or none at the stream's end.
pub fn next(stream: &mut impl BufRead, place: &mut Place) -> io::Result<Option<String>> {
    let (mut data, mut id) = (String::new(), None);
    for line in stream.lines() {
        let line = line?;
        let (field, value) = line.trim_start_matches('\u{feff}').split_once(':').unwrap_or((&line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "data" => data.extend([value, "\n"]),
            "id" => id = Some(value.to_owned()),
            "retry" => place.retry = value.parse().ok().map(Duration::from_millis),
            _ if line.is_empty() => {
                place.last_id = id.take().or(place.last_id.take());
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
        let (mut stream, mut place) =
            (&b": hi\r\nid: 1\r\nretry: 20\r\ndata:\r\n\r\ndata: {\ndata:}\n\nid: 2\ndata: cut"[..], Place::default());
        assert_eq!(next(&mut stream, &mut place).unwrap().as_deref(), Some("{\n}\n"));
        assert_eq!(next(&mut stream, &mut place).unwrap(), None);
        assert_eq!((place.last_id.as_deref(), place.retry), (Some("1"), Some(Duration::from_millis(20))));
    }
}

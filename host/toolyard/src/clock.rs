//! Times as the host writes them.

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;

/// RFC 3339 in UTC, to the millisecond. All are the same length, so they sort as text.
pub(crate) fn format(time: Timestamp) -> String {
    const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
    PRINTER.timestamp_to_string(&time)
}

pub(crate) fn now() -> String {
    format(Timestamp::now())
}

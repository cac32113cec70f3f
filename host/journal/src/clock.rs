//! Times as the host writes them.

use std::cell::RefCell;

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;

/// RFC 3339 in UTC, to the millisecond. All are the same length, so they sort as text.
pub fn format(time: Timestamp) -> String {
    const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
    PRINTER.timestamp_to_string(&time)
}

/// The present time in that format. Many calls fall in the same millisecond, and it is written once for them.
pub fn now() -> String {
    thread_local!(static LAST: RefCell<(i64, String)> = const { RefCell::new((i64::MIN, String::new())) });
    let now = Timestamp::now();
    LAST.with_borrow_mut(|last| {
        if last.0 != now.as_millisecond() {
            *last = (now.as_millisecond(), format(now));
        }
        last.1.clone()
    })
}

//! Times as people type and read them.

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};

pub fn parse_time(text: &str) -> Result<Timestamp> {
    let word = text.trim().to_lowercase();
    let local_day = || match &*word {
        "today" => Zoned::now().start_of_day().ok(),
        "yesterday" => Zoned::now().yesterday().ok()?.start_of_day().ok(),
        _ => None,
    };
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    let age = || {
        let age = humantime::parse_duration(if word == "now" { "0s" } else { text }).ok()?;
        Timestamp::now().checked_sub(age).ok()
    };
    let time = text.parse().ok().or_else(in_utc).or_else(age);
    time.or_else(|| Some(local_day()?.timestamp()))
        .context("give a date with the year first (2027-01-31), an RFC 3339 time, `now`, `today`, `yesterday`, or an age such as 90d")
}

/// A time of the journal, on this machine's clock. It names its zone, since a time that is typed without one is UTC.
pub fn local(at: &str) -> String {
    let in_zone = |time: Timestamp| time.to_zoned(TimeZone::system()).strftime("%F %T %Z").to_string();
    at.parse().map_or_else(|_| at.into(), in_zone)
}

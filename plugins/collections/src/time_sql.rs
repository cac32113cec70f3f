//! Comparing stored times in SQLite's SQL.
//!
//! Working out each row's exact time is slow, and can use no index. No offset is as long as a day, so
//! the text alone decides for all rows but those within a day or two of the time that is asked for.

use toolyard_sdk::sql::Value as Cell;

use crate::filter::Params;
use crate::time::{DAY, Form, Time, Unit};

/// Text that lies below and above every date. SQLite sorts all numbers below all text.
pub const BEFORE_DATES: &str = "'0000-'";
pub const AFTER_DATES: &str = "':'";

fn count_in_micros(column: &str, form: &Form) -> String {
    if let Form::Count(unit) = form {
        return unit.in_sql(column);
    }
    let [seconds, milliseconds] = [Unit::Seconds, Unit::Milliseconds].map(|unit| unit.in_sql(column));
    format!(
        "CASE WHEN abs({column}) < 1e11 THEN {seconds} WHEN abs({column}) < 1e14 THEN {milliseconds} ELSE {column} END"
    )
}

/// Microseconds since 1970. SQLite's own functions stop at milliseconds.
pub fn micros(column: &str, form: &Form) -> String {
    let fraction = format!("CAST(round(CAST(substr({column}, 20) AS REAL) * 1000000) AS INTEGER)");
    format!(
        "CASE WHEN {column} < '' THEN {} ELSE unixepoch({column}) * 1000000 + iif(substr({column}, 20, 1) = '.', {fraction}, 0) END",
        count_in_micros(column, form)
    )
}

/// The time in UTC, as `strftime` writes it by this pattern.
pub fn formatted(column: &str, form: &Form, pattern: &str) -> String {
    let seconds = format!("{} / 1e6", count_in_micros(column, form));
    format!(
        "CASE WHEN {column} < '' THEN strftime('{pattern}', {seconds}, 'unixepoch') ELSE strftime('{pattern}', {column}) END"
    )
}

/// `symbol` is `=`, `<`, `<=`, `>` or `>=`.
pub fn comparison(column: &str, form: &Form, symbol: &str, time: Time, params: &mut Params) -> String {
    let exactly = format!("{} {symbol} {}", micros(column, form), params.bind(Cell::Integer(time.micros)));
    // The hints keep the planner from giving up an index for rows that hardly any column has.
    let [odd_number, odd_text] = ["<", ">="].map(|side| format!("likelihood({column} {side} '', 0.000001)"));
    if let Form::Count(unit) = form {
        let by_count = format!("{column} {symbol} {}", params.bind(unit.count(time)));
        return match symbol {
            ">" | ">=" => format!("({by_count} AND ({column} < '' OR {exactly}))"),
            _ => format!("({by_count} OR {odd_text} AND {exactly})"),
        };
    }
    let early = params.bind(Cell::Text(Time::at(time.micros.saturating_sub(DAY)).date()));
    // The `~` sorts after any time of that day.
    let late = params.bind(Cell::Text(Time::at(time.micros.saturating_add(DAY)).date() + "~"));
    match symbol {
        ">" | ">=" => format!(
            "({column} >= {early} AND ({column} BETWEEN {late} AND {AFTER_DATES} OR {exactly}) OR {odd_number} AND {exactly})"
        ),
        "<" | "<=" => format!("({column} < {late} AND ({column} BETWEEN {BEFORE_DATES} AND {early} OR {exactly}))"),
        _ => format!("(({column} BETWEEN {early} AND {late} OR {odd_number}) AND {exactly})"),
    }
}

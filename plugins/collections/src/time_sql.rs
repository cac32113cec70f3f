//! Comparing stored times in SQLite's SQL.
//!
//! Working out each row's exact time is slow, and can use no index. No offset is longer than 15 hours, so
//! the text alone decides for all rows but those within about a day of the time that is asked for.

use toolyard_sdk::Result;
use toolyard_sdk::sql::{self, Value as Cell};

use crate::collection::Indexing;
use crate::filter::Params;
use crate::operand::Operand;
use crate::time::{Form, HOUR, Time, Unit};

/// Text that lies below and above every date. SQLite sorts all numbers below all text.
pub const BEFORE_DATES: &str = "'0000-'";
pub const AFTER_DATES: &str = "':'";
const LONGEST_OFFSET: i64 = 15 * HOUR;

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

/// The column for a comparison that an index may answer. The `+` gives that up, and in return
/// keeps SQLite from trying to read each value as a number first, which takes half of a scan's time.
pub fn for_index(operand: &Operand) -> String {
    if operand.column.indexing == Indexing::None {
        format!("+{}", operand.sql)
    } else {
        operand.sql.clone()
    }
}

/// The condition for numbers in a column of text, or for text in one of numbers. None if an index shows that there are none.
fn odd_values(operand: &Operand, form: &Form) -> Result<Option<String>> {
    let Operand { collection, column, .. } = operand;
    let side = if matches!(form, Form::Count(_)) { ">=" } else { "<" };
    if column.indexing == Indexing::Leading {
        let rows = format!(
            "SELECT 1 FROM {} WHERE {} {side} ''",
            collection.in_sql,
            collection.refer_to(&column.name)
        );
        if !sql::one::<bool>(&format!("SELECT EXISTS ({rows})"), ())? {
            return Ok(None);
        }
    }
    // The hint keeps the planner from giving up an index for rows that hardly any column has.
    Ok(Some(format!("likelihood({} {side} '', 0.000001)", for_index(operand))))
}

/// `symbol` is `=`, `<`, `<=`, `>` or `>=`.
pub fn comparison(operand: &Operand, form: &Form, symbol: &str, time: Time, params: &mut Params) -> Result<String> {
    let indexed = for_index(operand);
    let plain = format!("+{}", operand.sql);
    let exactly = format!(
        "{} {symbol} {}",
        micros(&operand.sql, form),
        params.bind(Cell::Integer(time.micros))
    );
    let or_odd =
        || odd_values(operand, form).map(|odd| odd.map(|odd| format!(" OR {odd} AND {exactly}")).unwrap_or_default());
    if let Form::Count(unit) = form {
        let by_count = format!("{indexed} {symbol} {}", params.bind(unit.count(time)));
        return Ok(match symbol {
            ">" | ">=" => format!("({by_count} AND ({plain} < '' OR {exactly}))"),
            _ => format!("({by_count}{})", or_odd()?),
        });
    }
    // Between a date and its time, a space sorts first and a `T` last. The `~` sorts after any time of that hour.
    let early = params.bind(Cell::Text(
        Time::at(time.micros.saturating_sub(LONGEST_OFFSET)).date_and_hour(' '),
    ));
    let late = params.bind(Cell::Text(
        Time::at(time.micros.saturating_add(LONGEST_OFFSET)).date_and_hour('T') + "~",
    ));
    Ok(match symbol {
        ">" | ">=" => {
            format!(
                "({indexed} >= {early} AND ({plain} BETWEEN {late} AND {AFTER_DATES} OR {exactly}){})",
                or_odd()?
            )
        }
        "<" | "<=" => format!("({indexed} < {late} AND ({plain} BETWEEN {BEFORE_DATES} AND {early} OR {exactly}))"),
        _ => format!("({indexed} BETWEEN {early} AND {late} AND {exactly}{})", or_odd()?),
    })
}

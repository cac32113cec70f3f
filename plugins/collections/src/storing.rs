//! A value as it is written: within its declared type, and in the form of the column's other rows.

use serde_json::value::RawValue;
use toolyard_sdk::sql::Value as Cell;
use toolyard_sdk::{Error, Result, Value};

use crate::collection::{Collection, Column, Fill, Size};
use crate::decimal::Decimal;
use crate::json_secrets::MARKER;
use crate::kind::Kind;
use crate::sample;
use crate::time::{Form, Time, USUAL_FORM};

/// Rails puts this date in front of a time of day.
const RAILS_DATE: &str = "2000-01-01 ";

pub fn to_stored(collection: &Collection, column: &Column, value: &RawValue) -> Result<Cell> {
    let refuse = |why: &str| Err(Error::invalid(format!("`{}` {why}", column.name)));
    match value.get() {
        _ if column.fill == Fill::Automatic => refuse("is set automatically"),
        "null" if column.is_nullable => Ok(Cell::Null),
        "null" => refuse("is required, and cannot be null"),
        json if column.may_hold_secrets && is_withheld_json(json) => {
            refuse("has withheld members, which writing it back would erase; leave this field out")
        }
        json => {
            let is_sqlites_own = !collection.is_on_postgres && !collection.is_declared;
            let cell = match column.kind {
                Kind::TimeOfDay => time_of_day(collection, column, &serde_json::from_str(json)?)?,
                _ => column.to_exact_cell(json, is_sqlites_own)?,
            };
            check_size(column, &cell, json)?;
            if is_sqlites_own {
                as_other_rows(collection, column, cell)
            } else {
                Ok(cell)
            }
        }
    }
}

/// Whether a value holds the marker as a whole JSON string. In prose, the marker is only text.
fn is_withheld_json(json: &str) -> bool {
    json.contains(MARKER) && json.contains(':') && json.replace('\\', "").contains(&format!("\"{MARKER}\""))
}

/// Enforces a column's declared size, which SQLite itself does not.
fn check_size(column: &Column, cell: &Cell, json: &str) -> Result<()> {
    let too_large = |room: String| Err(Error::invalid(format!("`{}` holds at most {room}", column.name)));
    let decimal = || {
        Decimal::parse(json.trim_matches('"'))
            .map(Decimal::without_trailing_zeros)
            .ok_or_else(|| column.mismatch())
    };
    match (column.size, cell) {
        (Size::Characters(most), Cell::Text(text)) if text.chars().nth(most).is_some() => {
            return too_large(format!("{most} characters"));
        }
        (Size::Digits(most), Cell::Decimal(digits)) => {
            decimal()?;
            if digits
                .trim_start_matches(['-', '0'])
                .bytes()
                .filter(u8::is_ascii_digit)
                .count()
                > most
            {
                return too_large(format!("{most} digits"));
            }
        }
        (Size::Places { whole, fraction }, _) => {
            let number = decimal()?;
            if number.whole.len() > whole || number.fraction.len() > fraction {
                return too_large(format!("{whole} digits before the point and {fraction} after it"));
            }
        }
        _ => {}
    }
    match cell {
        Cell::Real(real) if column.kind == Kind::Numeric && real.to_string() != decimal()?.to_string() => {
            too_large("15 significant digits, since SQLite would round the rest".into())
        }
        _ => Ok(()),
    }
}

fn as_other_rows(collection: &Collection, column: &Column, cell: Cell) -> Result<Cell> {
    let kind = column.kind;
    let given = if let Cell::Text(text) = &cell {
        Time::parse(text)
    } else {
        None
    };
    let is_meant_for_times = match (kind, &cell) {
        (Kind::StoredTime | Kind::StoredDay, _) | (Kind::Integer, Cell::Text(_)) => true,
        (Kind::Text | Kind::Any, Cell::Text(text)) if !text.is_empty() => column.is_time_by_name(),
        _ => return Ok(cell),
    };
    if given.is_none() && !is_meant_for_times {
        return Ok(cell);
    }
    let sample = sample::take_values(collection, column)?;
    let form = match sample.time_form() {
        None if kind.is_stored_time() || sample.values.is_empty() && is_meant_for_times && given.is_some() => {
            sample::first_time_form(collection, column)?
        }
        form => form,
    };
    let form = match (form, kind) {
        (Some(Form::Date), Kind::StoredTime) => USUAL_FORM,
        (Some(form), _) => form,
        (None, Kind::Integer) => {
            let why = "must be a whole number, since no row shows that it counts time, or in what unit";
            return Err(Error::invalid(format!("`{}` {why}", column.name)));
        }
        (None, _) => return Ok(cell),
    };
    // A number among text is a time only if it is large enough to be one.
    let is_readable = matches!((&form, &cell), (Form::Count(_), _) | (_, Cell::Text(_)))
        || sample::time_form(Kind::Any, std::slice::from_ref(&cell)).is_some();
    match form
        .read(&cell)
        .filter(|_| is_readable)
        .and_then(|time| form.write(time))
    {
        Some(written) => Ok(written),
        None if !is_meant_for_times => Ok(cell),
        None => {
            let wanted = if form == Form::Date {
                Kind::StoredDay
            } else {
                Kind::StoredTime
            };
            Err(Error::invalid(format!(
                "`{}` must be {}",
                column.name,
                wanted.expectation()
            )))
        }
    }
}

/// The time now, for a column whose default would write it in another form than the application does.
pub fn now_as_other_rows(collection: &Collection, column: &Column) -> Result<Option<Cell>> {
    if column.kind != Kind::StoredTime || !column.defaults_to_now() {
        return Ok(None);
    }
    let own = sample::take(collection, column)?.time_form();
    let form = if own.is_some() {
        own
    } else {
        sample::first_time_form(collection, column)?
    };
    Ok(form
        .filter(|form| *form != USUAL_FORM)
        .and_then(|form| form.write(Time::now())))
}

pub fn time_of_day(collection: &Collection, column: &Column, value: &Value) -> Result<Cell> {
    let Some(text) = value.as_str() else {
        return column.to_cell(value);
    };
    let text = text.trim().trim_start_matches(RAILS_DATE);
    let time = text
        .parse::<jiff::civil::Time>()
        .ok()
        .filter(|_| text.get(2..3) == Some(":") && !text.contains(['+', '-']));
    let time = time.ok_or_else(|| column.mismatch())?;
    let has_date = |cell: &Cell| matches!(cell, Cell::Text(text) if text.starts_with(RAILS_DATE));
    let is_of_rails = !column.is_computed && sample::take_values(collection, column)?.values.iter().any(has_date);
    let digits = if time.subsec_nanosecond() == 0 { 0 } else { 6 };
    Ok(Cell::Text(format!(
        "{}{time:.digits$}",
        if is_of_rails { RAILS_DATE } else { "" }
    )))
}

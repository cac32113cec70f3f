//! One thing that a question selects or groups by, and how its values are shown on either engine.

use toolyard_sdk::sql::Value as Cell;
use toolyard_sdk::{Error, Result, Value};

use super::sources::Sources;
use crate::collection::{Cast, Collection, Column, Fill, Size};
use crate::decimal::Decimal;
use crate::kind::{Kind, Shown};
use crate::operand::Operand;
use crate::time::{Form, Unit};
use crate::{json_secrets, time_sql};

const TOTALS: [&str; 6] = ["count", "count_distinct", "sum", "avg", "min", "max"];
/// Each period, with its pattern on SQLite and on PostgreSQL, and the length of the text that results.
const PERIODS: [(&str, &str, &str, usize); 4] = [
    ("year", "%Y", "YYYY", 4),
    ("month", "%Y-%m", "YYYY-MM", 7),
    ("day", "%Y-%m-%d", "YYYY-MM-DD", 10),
    ("hour", "%Y-%m-%dT%H", r#"YYYY-MM-DD"T"HH24"#, 13),
];
/// The engines add floating-point numbers in different orders, and agree to this many digits.
const REAL_DIGITS: usize = 12;
/// What a floating-point number keeps of a decimal.
const DECIMAL_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Column,
    Period,
    Total,
}

pub struct Item<'a> {
    pub name: String,
    pub sql: String,
    pub role: Role,
    pub source: usize,
    pub collection: &'a Collection,
    /// The column that it is made from.
    pub origin: &'a Column,
    /// What it holds, unless that is just what `origin` does.
    computed: Option<Column>,
    /// The form of the stored times that it holds.
    times: Option<Form>,
    may_be_null: bool,
    /// Whether it is a sum or an average, in which adding may have rounded.
    pub adds_up: bool,
}

pub fn is_total(written: &Value) -> bool {
    TOTALS.iter().any(|function| !written[function].is_null())
}

/// The function, its column, and the name that was given.
fn parse(written: &Value) -> Result<(&str, &str, Option<&str>)> {
    let mut members = written
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| *key != "as" && !value.is_null());
    match (written, members.next(), members.next()) {
        (Value::String(column), ..) => Ok(("column", column, None)),
        (_, Some((function, Value::String(column))), None) => Ok((function, column, written["as"].as_str())),
        _ => Err(Error::invalid(
            r#"each item is a column's name, or one function such as {"sum": "amount", "as": "spent"}"#,
        )),
    }
}

impl<'a> Item<'a> {
    pub fn new(sources: &Sources<'a>, written: &Value, is_grouped: bool) -> Result<Self> {
        let (function, column, name) = parse(written)?;
        let counts_rows = (function, column) == ("count", "*");
        let (source, operand) = sources.find(if counts_rows {
            &sources.first().columns[0].name
        } else {
            column
        })?;
        let name = match (name, function) {
            (Some(name), _) => name.into(),
            (None, "column") => column.into(),
            _ if counts_rows => function.into(),
            _ => format!("{function}_{}", operand.column.name),
        };
        let Operand {
            collection,
            column: origin,
            may_be_null,
            ..
        } = operand;
        let mut item = Self {
            name,
            sql: operand.sql.clone(),
            role: Role::Column,
            source,
            collection,
            origin,
            computed: None,
            times: None,
            may_be_null,
            adds_up: matches!(function, "sum" | "avg"),
        };
        match (function, PERIODS.iter().find(|(period, ..)| *period == function)) {
            _ if counts_rows => item.compute(Role::Total, "count(*)".into(), Kind::Integer),
            ("column", _) if is_grouped => item.group(&operand)?,
            ("column", _) if origin.kind.is_stored_time() => item.times = operand.unsorted_times()?,
            ("column", _) => {}
            (_, Some(period)) => item.compute(Role::Period, in_period(&operand, period)?, Kind::Text),
            _ if TOTALS.contains(&function) => item.total(function, &operand)?,
            _ => {
                let known = TOTALS
                    .into_iter()
                    .chain(PERIODS.map(|(name, ..)| name))
                    .collect::<Vec<_>>()
                    .join(", ");
                return Err(Error::invalid(format!(
                    "there is no function `{function}`; there are column, {known}"
                )));
            }
        }
        Ok(item)
    }

    fn compute(&mut self, role: Role, sql: String, kind: Kind) {
        let is_as_before = kind == self.origin.kind;
        let cast = Some(self.origin.cast)
            .filter(|cast| is_as_before && *cast != Cast::ParametersAsText)
            .unwrap_or(Cast::None);
        let values = self.origin.values.clone();
        let has_locale = is_as_before && self.origin.has_locale;
        self.computed = Some(Column {
            is_computed: true,
            cast,
            values,
            has_locale,
            may_hold_secrets: is_as_before && self.origin.may_hold_secrets,
            ..Column::new(&self.name, kind, Fill::Automatic)
        });
        self.role = role;
        self.sql = sql;
        self.may_be_null |= role == Role::Total;
    }

    /// SQLite's stored times are compared as microseconds.
    fn compute_time(&mut self, role: Role, sql: String) {
        self.compute(role, sql, Kind::Instant);
        if let Some(column) = &mut self.computed {
            column.cast = Cast::Microseconds;
        }
        self.times = Some(Form::Count(Unit::Microseconds));
    }

    fn group(&mut self, operand: &Operand) -> Result<()> {
        json_secrets::refuse_comparing(self.collection, self.origin)?;
        match operand.unsorted_times()? {
            Some(form) => self.compute_time(Role::Column, time_sql::micros(&operand.sql, &form)),
            None => self.sql = format!("({})", operand.collated()),
        }
        Ok(())
    }

    fn total(&mut self, function: &str, operand: &Operand) -> Result<()> {
        use Kind::*;
        let sql = &operand.sql;
        let is_on_postgres = self.collection.is_on_postgres;
        let (total, kind) = match (function, self.origin.kind) {
            ("count", _) => (format!("count({sql})"), Integer),
            ("count_distinct", _) => (format!("count(DISTINCT {})", operand.sorted()?), Integer),
            ("min" | "max", Boolean | Json | Uuid | Blob | Array) => return Err(self.unfit(function, "ordered values")),
            ("min" | "max", _) if operand.unsorted_times()?.is_some() => {
                self.compute_time(Role::Total, format!("{function}({})", operand.sorted()?));
                return Ok(());
            }
            ("min" | "max", kind) => (format!("{function}({})", operand.sorted()?), kind),
            // A `real` would otherwise be added with seven digits.
            (_, Real) if self.origin.cast == Cast::ParametersAsText => {
                (format!("{function}({sql}::numeric)::float8"), Real)
            }
            ("avg", Integer | Real | Decimal) if is_on_postgres => (format!("avg({sql})::float8"), Real),
            ("avg", Integer | Real | Decimal | Numeric | Any) => (format!("avg({sql})"), Real),
            ("sum", Decimal) if !is_on_postgres => (format!("decimal_sum({sql})"), Decimal),
            ("sum", Numeric) => {
                // Past these places there is only what rounding has left.
                let places = match self.origin.size {
                    Size::Places { fraction, .. } => fraction.to_string(),
                    _ => format!("{DECIMAL_DIGITS} - length(CAST(total(abs({sql})) AS INTEGER))"),
                };
                (format!("round(sum({sql}), {places})"), Numeric)
            }
            ("sum", kind @ (Integer | Real | Decimal | Any)) => (format!("sum({sql})"), kind),
            _ => return Err(self.unfit(function, "numbers")),
        };
        self.compute(Role::Total, total, kind);
        Ok(())
    }

    fn unfit(&self, function: &str, wanted: &str) -> Error {
        let name = &self.origin.name;
        let kind = self.origin.kind.plain_name();
        Error::invalid(format!(
            "`{function}` is for {wanted}, and `{name}` is of the type {kind}"
        ))
    }

    /// Whether it is this column of this table, as it is.
    pub fn is(&self, source: usize, column: &Column) -> bool {
        self.role == Role::Column && self.source == source && self.origin.name == column.name
    }

    pub fn operand(&self) -> Operand<'_> {
        let column = self.computed.as_ref().unwrap_or(self.origin);
        Operand {
            sql: self.sql.clone(),
            collection: self.collection,
            column,
            is_by_bytes: true,
            may_be_null: self.may_be_null,
        }
    }

    pub fn show(&self, cell: Cell) -> Shown {
        let column = self.computed.as_ref().unwrap_or(self.origin);
        let rounded = |real: f64, digits: usize| format!("{real:.0$e}", digits - 1);
        let plain =
            |digits: &str| Decimal::parse(digits).map(|number| Cell::Text(number.without_trailing_zeros().to_string()));
        let time = self.times.as_ref().and_then(|form| form.read(&cell));
        let normal = match (column.kind, &cell) {
            _ if time.is_some() => time.map(|time| Cell::Text(time.in_utc())),
            (Kind::LocalTime, Cell::Text(text)) if !text.ends_with("infinity") => Some(Cell::Text(format!("{text}Z"))),
            (Kind::Decimal | Kind::Numeric, Cell::Text(digits) | Cell::Decimal(digits)) => plain(digits),
            (Kind::Numeric, Cell::Integer(integer)) => Some(Cell::Text(integer.to_string())),
            (Kind::Numeric, Cell::Real(real)) => plain(&rounded(*real, DECIMAL_DIGITS)),
            (_, Cell::Real(real)) if self.adds_up => rounded(*real, REAL_DIGITS).parse().ok().map(Cell::Real),
            (Kind::Uuid, Cell::Text(text)) => uuid::Uuid::try_parse(text)
                .ok()
                .map(|uuid| Cell::Text(uuid.to_string())),
            _ => None,
        };
        column
            .kind
            .show(normal.unwrap_or_else(|| json_secrets::withhold(self.origin, cell)))
    }
}

fn in_period(operand: &Operand, (name, on_sqlite, on_postgres, length): &(&str, &str, &str, usize)) -> Result<String> {
    let sql = &operand.sql;
    match (operand.column.kind, operand.time_form()?) {
        (Kind::Day | Kind::Instant | Kind::LocalTime, _) => Ok(format!("to_char({sql}, '{on_postgres}')")),
        // A declared date may have no time.
        (Kind::Date | Kind::Created | Kind::Updated, _) => Ok(format!("substr({sql} || 'T00', 1, {length})")),
        (_, Some(form)) => Ok(time_sql::formatted(sql, &form, on_sqlite)),
        _ => Err(Error::invalid(format!(
            "`{name}` is for dates and times, and `{}` holds none",
            operand.column.name
        ))),
    }
}

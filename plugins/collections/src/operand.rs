//! One column as SQL compares and sorts it, in the same way on both engines.

use toolyard_sdk::sql::Value as Cell;
use toolyard_sdk::{Error, Result, Value};

use crate::collection::{Cast, Collection, Column};
use crate::filter::Params;
use crate::kind::Kind;
use crate::time::{Form, Time, USUAL_FORM, Unit};
use crate::{contains, json_secrets, sample, time_sql};

const COMPARISONS: [(&str, &str); 6] = [
    ("eq", "="),
    ("ne", "IS DISTINCT FROM"),
    ("lt", "<"),
    ("lte", "<="),
    ("gt", ">"),
    ("gte", ">="),
];
const MAX_LISTED_VALUES: usize = 1000;
const MIDNIGHT: &str = "T00:00:00.000Z";

#[derive(Clone)]
pub struct Operand<'a> {
    pub sql: String,
    pub collection: &'a Collection,
    pub column: &'a Column,
    /// Whether text is ordered by its bytes, and not by its column's collation.
    pub is_by_bytes: bool,
    pub may_be_null: bool,
}

impl<'a> Operand<'a> {
    pub fn new(collection: &'a Collection, column: &'a Column) -> Self {
        let may_be_null = column.is_nullable && collection.key_columns().all(|part| part.name != column.name);
        Self {
            sql: collection.refer_to(&column.name),
            collection,
            column,
            is_by_bytes: false,
            may_be_null,
        }
    }

    pub fn selected(&self) -> String {
        match self.column.cast {
            Cast::SelectedAs(kind) => format!("{}::{kind}", self.sql),
            _ => self.sql.clone(),
        }
    }

    /// The column as SQL that tells equal values from others.
    pub fn compared(&self) -> String {
        match (self.column.cast, self.column.kind) {
            (Cast::ComparedAsJsonb, _) => format!("{}::jsonb", self.sql),
            (_, Kind::Decimal) if !self.collection.is_on_postgres => format!("{} COLLATE decimal", self.sql),
            _ => self.sql.clone(),
        }
    }

    /// The column as SQL for ordering and grouping.
    pub fn collated(&self) -> String {
        match self.is_by_bytes && self.column.has_locale {
            true => format!("{} COLLATE {}", self.compared(), self.collection.by_bytes()),
            false => self.compared(),
        }
    }

    /// The column as SQL for ordering, `min` and `max`, with stored times in their true order.
    pub fn sorted(&self) -> Result<String> {
        json_secrets::refuse_comparing(self.collection, self.column)?;
        Ok(self
            .unsorted_times()?
            .map_or_else(|| self.collated(), |form| time_sql::micros(&self.sql, &form)))
    }

    /// The form of its times, where SQLite's own order of them may be wrong.
    pub fn unsorted_times(&self) -> Result<Option<Form>> {
        if !self.may_hold_times() || self.column.kind == Kind::Integer {
            return Ok(None);
        } else if self.column.kind == Kind::StoredTime {
            return self.time_form();
        }
        let found = sample::take(self.collection, self.column)?.time_form();
        // Numbers in a column without a type are in order, whether they are times or not.
        let found = found.filter(|form| self.column.kind != Kind::Any || !matches!(form, Form::Count(_)));
        Ok(found.filter(|form| *form != Form::Date))
    }

    fn may_hold_times(&self) -> bool {
        let is_sampled = !self.collection.is_on_postgres && !self.collection.is_declared && !self.column.is_computed;
        is_sampled
            && (self.column.kind.is_stored_time() || matches!(self.column.kind, Kind::Text | Kind::Integer | Kind::Any))
    }

    /// The form of its times, if it is a column of SQLite's that holds times.
    pub fn time_form(&self) -> Result<Option<Form>> {
        if self.column.cast == Cast::Microseconds {
            return Ok(Some(Form::Count(Unit::Microseconds)));
        } else if !self.may_hold_times() {
            return Ok(None);
        }
        let kind = self.column.kind;
        let sample = sample::take_values(self.collection, self.column)?;
        // Where there is nothing to compare with, any form will do.
        let is_open = kind.is_stored_time() || sample.values.is_empty() && kind == Kind::Integer;
        Ok(sample.time_form().or(is_open.then_some(USUAL_FORM)))
    }

    /// The time that `value` stands for, if it is compared as one.
    fn as_time(&self, value: &Value) -> Result<Option<(Form, Time)>> {
        let is_declared = self.column.kind.is_stored_time() || self.column.cast == Cast::Microseconds;
        if value.is_null() || !is_declared && value.as_str().and_then(Time::parse).is_none() {
            return Ok(None);
        }
        let Some(form) = self.time_form()? else { return Ok(None) };
        let time = Kind::Any.to_cell(value).and_then(|cell| form.read(&cell));
        Ok(Some((form, time.ok_or_else(|| self.column.mismatch())?)))
    }

    fn bind(&self, value: &Value, params: &mut Params) -> Result<String> {
        if let (Kind::Day, Some(time)) = (self.column.kind, value.as_str().and_then(Time::parse))
            && self.column.to_cell(value).is_err()
        {
            return Ok(params.bind(Cell::Text(time.in_utc())) + "::timestamp");
        }
        Ok(params.bind(match self.column.kind {
            Kind::TimeOfDay => crate::storing::time_of_day(self.collection, self.column, value)?,
            _ => self.column.to_cell(value)?,
        }))
    }

    pub fn condition(&self, operator: &str, value: &Value, params: &mut Params) -> Result<String> {
        let is_json = |value: &Value| match value {
            Value::String(text) => self.column.kind == Kind::Json || json_secrets::looks_like_json(text),
            other => !other.is_null() && matches!(self.column.kind, Kind::Json | Kind::Array),
        };
        let is_probing = match (operator, value) {
            ("in", Value::Array(values)) => values.iter().any(is_json),
            ("eq" | "ne", _) => is_json(value),
            _ => true,
        };
        if is_probing {
            json_secrets::refuse_comparing(self.collection, self.column)?;
        }
        self.test(operator, value, params)
    }

    fn test(&self, operator: &str, value: &Value, params: &mut Params) -> Result<String> {
        match (operator, value, COMPARISONS.iter().find(|(word, _)| *word == operator)) {
            ("eq", Value::Null, _) => Ok(format!("{} IS NULL", self.sql)),
            ("ne", Value::Null, _) => Ok(format!("{} IS NOT NULL", self.sql)),
            (_, _, Some((_, symbol))) => self.comparison(symbol, value, params),
            ("in", Value::Array(values), _) if values.len() <= MAX_LISTED_VALUES => self.is_among(values, params),
            ("contains", Value::String(text), _) => Ok(contains::condition(self, text, params)),
            _ => Err(Error::invalid(format!(
                "`where.{}` has an unusable `{operator}`; the operators are eq, ne, lt, lte, gt and gte with a value, \
                 `in` with up to {MAX_LISTED_VALUES} values, and `contains` with a string",
                self.column.name
            ))),
        }
    }

    /// A declared date may be stored with its midnight or without. This returns both forms, in their order as text.
    fn midnight(&self, value: &Value) -> Option<[String; 2]> {
        if self.column.kind != Kind::Date {
            return None;
        }
        let Ok(Cell::Text(stored)) = self.column.to_cell(value) else {
            return None;
        };
        let date = stored.trim_end_matches(MIDNIGHT);
        (!date.contains('T')).then(|| [date.into(), format!("{date}{MIDNIGHT}")])
    }

    fn comparison(&self, symbol: &str, value: &Value, params: &mut Params) -> Result<String> {
        let is_ordered = symbol.starts_with(['<', '>']);
        if let Some([first, last]) = self.midnight(value) {
            let mut bind = |text: String| params.bind(Cell::Text(text));
            return Ok(match symbol {
                "<" | ">=" => format!("{} {symbol} {}", self.sql, bind(first)),
                "<=" | ">" => format!("{} {symbol} {}", self.sql, bind(last)),
                "=" => format!("{} IN ({}, {})", self.sql, bind(first), bind(last)),
                _ => format!("({} IN ({}, {})) IS NOT TRUE", self.sql, bind(first), bind(last)),
            });
        }
        Ok(match self.as_time(value)? {
            Some((Form::Count(unit), time)) if self.column.kind == Kind::Integer || self.column.is_computed => {
                format!("{} {symbol} {}", self.sql, params.bind(unit.count(time)))
            }
            Some((form, time)) if is_ordered || symbol == "=" => {
                time_sql::comparison(self, &form, symbol, time, params)?
            }
            Some((form, time)) => format!("{} IS NOT TRUE", time_sql::comparison(self, &form, "=", time, params)?),
            None => format!(
                "{} {symbol} {}",
                if is_ordered { self.collated() } else { self.compared() },
                self.bind(value, params)?
            ),
        })
    }

    fn is_among(&self, values: &[Value], params: &mut Params) -> Result<String> {
        let mut plain = Vec::new();
        let mut times = Vec::new();
        let mut form = None;
        for value in values.iter().filter(|value| !value.is_null()) {
            let known = form
                .as_ref()
                .zip(value.as_str().and_then(Time::parse))
                .map(|(form, time)| (Form::clone(form), time));
            match known.map_or_else(|| self.as_time(value), |known| Ok(Some(known)))? {
                Some((of_column, time)) => {
                    form = Some(of_column);
                    times.push(params.bind(Cell::Integer(time.micros)));
                }
                None => match self.midnight(value) {
                    Some(both) => plain.extend(both.map(|text| params.bind(Cell::Text(text)))),
                    None => plain.push(self.bind(value, params)?),
                },
            }
        }
        let choices = [
            (!plain.is_empty()).then(|| format!("{} IN ({})", self.compared(), plain.join(", "))),
            form.map(|form| format!("{} IN ({})", time_sql::micros(&self.sql, &form), times.join(", "))),
            values.contains(&Value::Null).then(|| format!("{} IS NULL", self.sql)),
        ];
        let choices: Vec<String> = choices.into_iter().flatten().collect();
        Ok(if choices.is_empty() {
            "1 = 0".into()
        } else {
            format!("({})", choices.join(" OR "))
        })
    }
}

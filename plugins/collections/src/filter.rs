//! `id`, `where` and `order` as SQL. Names come from the schema, and values are only ever bound.

use toolyard_sdk::sql::{self, Value as Cell};
use toolyard_sdk::{Error, Result, Value};

use crate::collection::{Collection, Column, Indexing};
use crate::kind::Kind;
use crate::operand::Operand;
use crate::sample;
use crate::time::{Form, Time};
use crate::time_sql::{self, AFTER_DATES, BEFORE_DATES};

const MAX_CONDITIONS: usize = 200;
const MAX_VALUES: usize = 20_000;
/// How many rows are read for each row of a page, to guess where the page ends, when no index has them in order.
const ROWS_TO_GUESS_FROM: i64 = 100;
/// A margin for rounding, in microseconds. It is enough for Julian days, which are the coarsest count.
const ROUNDING: i64 = 1000;

/// A statement's parameters.
#[derive(Clone, Default)]
pub struct Params(pub Vec<Cell>);

impl Params {
    /// Returns what stands for `cell` in the statement.
    pub fn bind(&mut self, cell: Cell) -> String {
        self.0.push(cell);
        format!("${}", self.0.len())
    }

    /// These parameters, and a count for `LIMIT` or `OFFSET`, which [`Self::next_placeholder`] stands for.
    pub fn with_count(&self, count: i64) -> Vec<Cell> {
        [&self.0[..], &[Cell::Integer(count)]].concat()
    }

    pub fn next_placeholder(&self) -> String {
        format!("${}", self.0.len() + 1)
    }
}

/// Finds what a name in a condition or an order stands for.
pub type Finder<'f, 'a> = &'f dyn Fn(&str) -> Result<Operand<'a>>;

/// The conditions of one statement, and all of its parameters.
#[derive(Default)]
pub struct Filter {
    pub conditions: Vec<String>,
    pub params: Params,
    compared: usize,
}

impl Filter {
    /// Every row that the caller may see.
    pub fn new(collection: &Collection) -> Result<Self> {
        let mut filter = Self::default();
        filter.conditions = filter
            .owner_condition(collection, &collection.in_sql)?
            .into_iter()
            .collect();
        Ok(filter)
    }

    /// The condition that keeps a `table` of the statement to the caller's rows, if its rows have owners.
    pub fn owner_condition(&mut self, collection: &Collection, table: &str) -> Result<Option<String>> {
        let Some((column, caller)) = collection.ownership()? else {
            return Ok(None);
        };
        // The match is exact, whatever the column's own collation and type: `Ada` is not `ada`, and `07` is not `7`.
        let column = format!("{table}.{}", collection.quote(column));
        let as_its_type = self.params.bind(caller.clone());
        let as_text = self.params.bind(caller);
        let exactly = collection.by_bytes();
        Ok(Some(format!(
            "{column} = {as_its_type} AND CAST({column} AS TEXT) COLLATE {exactly} = {as_text}"
        )))
    }

    /// Only the row with this key.
    pub fn row(collection: &Collection, key: &[Cell]) -> Result<Self> {
        let mut filter = Self::new(collection)?;
        for (column, cell) in collection.key_columns().zip(key) {
            let place = filter.params.bind(cell.clone());
            filter
                .conditions
                .push(format!("{} = {place}", collection.refer_to(&column.name)));
        }
        Ok(filter)
    }

    pub fn clause(&self) -> String {
        if self.conditions.is_empty() {
            String::new()
        } else {
            format!(" WHERE {}", self.conditions.join(" AND "))
        }
    }

    pub fn add(&mut self, wanted: &Value, find: Finder) -> Result<()> {
        let conditions = self.all_of(wanted, find)?;
        self.conditions.extend(conditions);
        Ok(())
    }

    /// A condition for each member of `wanted`. `and`, `or` and `not` join others, unless a column has that name.
    pub fn all_of(&mut self, wanted: &Value, find: Finder) -> Result<Vec<String>> {
        let mut conditions = Vec::new();
        for (name, wanted) in wanted.as_object().into_iter().flatten() {
            match (find(name), &**name, wanted) {
                (Ok(operand), _, Value::Object(operators)) => {
                    for (operator, value) in operators {
                        conditions.push(self.compare(&operand, operator, value)?);
                    }
                }
                (Ok(operand), _, value) => conditions.push(self.compare(&operand, "eq", value)?),
                // Where SQL's `NOT` would leave a null undecided, this matches it.
                (_, "not", inner) => conditions.push(format!("{} IS NOT TRUE", self.group(inner, find)?)),
                (_, "and" | "or", Value::Array(choices)) => {
                    let choices = choices
                        .iter()
                        .map(|inner| self.group(inner, find))
                        .collect::<Result<Vec<_>>>()?;
                    conditions.push(joined(&choices, name == "or"));
                }
                (_, "and" | "or", _) => return Err(Error::invalid(format!("`{name}` takes a list of conditions"))),
                (Err(unknown), ..) => return Err(unknown),
            }
        }
        Ok(conditions)
    }

    fn group(&mut self, wanted: &Value, find: Finder) -> Result<String> {
        self.count_one()?;
        if !wanted.is_object() {
            return Err(Error::invalid(
                r#"a condition is an object, such as {"price": {"lt": 5}}"#,
            ));
        }
        Ok(joined(&self.all_of(wanted, find)?, false))
    }

    fn compare(&mut self, operand: &Operand, operator: &str, value: &Value) -> Result<String> {
        self.count_one()?;
        operand.condition(operator, value, &mut self.params)
    }

    fn count_one(&mut self) -> Result<()> {
        self.compared += 1;
        if self.compared > MAX_CONDITIONS || self.params.0.len() > MAX_VALUES {
            let limits = format!("{MAX_CONDITIONS} conditions or {MAX_VALUES} values");
            return Err(Error::invalid(format!("there are more than the limit of {limits}")));
        }
        Ok(())
    }

    /// Leaves out the rows of `tables` that cannot be among the first `count` in order of time, so that few exact
    /// times are worked out. Any `count` rows give a safe cut-off, and a good guess at the first ones gives a
    /// tight one.
    pub fn keep_to_the_first(&mut self, count: i64, tables: &str, key: &SortKey, row_key: &[Operand]) -> Result<()> {
        let SortKey(operand, is_descending) = key;
        let Some(form) = operand.unsorted_times()? else {
            return Ok(());
        };
        if !sample::take(operand.collection, operand.column)?.is_partial {
            return Ok(());
        }
        let (direction, last_of, symbol) = if *is_descending {
            (" DESC", "min", ">=")
        } else {
            ("", "max", "<=")
        };
        let column = time_sql::for_index(operand);
        let conditions = joined(&self.conditions, false);
        let in_form = match form {
            Form::Count(_) => format!("{column} < ''"),
            _ => format!("{column} BETWEEN {BEFORE_DATES} AND {AFTER_DATES}"),
        };
        let mut rows = format!(
            "SELECT {} AS time FROM {tables} WHERE {conditions} AND {in_form}",
            operand.sql
        );
        if let (Indexing::None, Some(part)) = (operand.column.indexing, row_key.first()) {
            // Times mostly rise with the key, and a part of the table is enough if they do not.
            rows += &format!(
                " ORDER BY {}{direction} LIMIT {ROWS_TO_GUESS_FROM} * {}",
                part.sql,
                self.params.next_placeholder()
            );
        }
        let statement = format!(
            "SELECT count(exact), {last_of}(exact) FROM (SELECT {} AS exact FROM (SELECT time FROM ({rows}) ORDER BY time{direction} LIMIT {}))",
            time_sql::micros("time", &form),
            self.params.next_placeholder()
        );
        let enough = count.saturating_add(1).min(i64::MAX / ROWS_TO_GUESS_FROM);
        let (found, last): (i64, Option<i64>) = sql::one(&statement, self.params.with_count(enough))?;
        let Some(last) = last.filter(|_| found == enough) else {
            return Ok(());
        };
        // A count with a fraction may lie just past its own microsecond.
        let last = Time::at(last.saturating_add(if *is_descending { -ROUNDING } else { ROUNDING }));
        let is_near = time_sql::comparison(operand, &form, symbol, last, &mut self.params)?;
        let has_nulls_first = !is_descending && operand.may_be_null;
        self.conditions.push(if has_nulls_first {
            format!("({is_near} OR {} IS NULL)", operand.sql)
        } else {
            is_near
        });
        Ok(())
    }
}

fn joined(conditions: &[String], is_any: bool) -> String {
    match (conditions, is_any) {
        ([], true) => "(1 = 0)".into(),
        ([], false) => "(1 = 1)".into(),
        _ => format!("({})", conditions.join(if is_any { " OR " } else { " AND " })),
    }
}

/// One part of a key, or none if no row could have it.
pub fn key_cell(collection: &Collection, column: &Column, value: &Value) -> Option<Cell> {
    match (column.kind, value) {
        (Kind::Text, Value::Number(number)) => Some(Cell::Text(number.to_string())),
        // An id is looked up as it was shown.
        (Kind::StoredTime | Kind::StoredDay | Kind::TimeOfDay, _) => Kind::Any.to_cell(value),
        (Kind::Numeric, _) => column.to_cell(value).ok().or_else(|| Kind::Any.to_cell(value)),
        (Kind::Real, Value::String(digits)) => digits.parse().ok().map(Cell::Real),
        // SQLite keeps text in a column of any type.
        (Kind::Integer, Value::String(text)) if !collection.is_on_postgres && text.parse::<f64>().is_err() => {
            Some(Cell::Text(text.clone()))
        }
        _ => column.to_cell(value).ok(),
    }
}

/// The key that `id` stands for, or none if no row could have it.
pub fn key(collection: &Collection, id: &Value) -> Result<Option<Vec<Cell>>> {
    let count = collection.key.len();
    let parsed = id
        .as_str()
        .filter(|_| count > 1)
        .and_then(|text| serde_json::from_str(text).ok());
    let parts: Option<Vec<&Value>> = match parsed.as_ref().unwrap_or(id) {
        single if count == 1 => Some(vec![single]),
        Value::Array(parts) if parts.len() == count => Some(parts.iter().collect()),
        Value::Object(parts) if parts.len() == count => {
            collection.key_columns().map(|column| parts.get(&column.name)).collect()
        }
        _ => None,
    };
    let names = || {
        collection
            .key_columns()
            .map(|column| &*column.name)
            .collect::<Vec<_>>()
            .join("` and `")
    };
    let parts = parts.ok_or_else(|| Error::invalid(format!("`id` must be an object with exactly `{}`", names())))?;
    Ok(collection
        .key_columns()
        .zip(parts)
        .map(|(column, part)| key_cell(collection, column, part))
        .collect())
}

/// One term of an order, and whether it descends.
pub struct SortKey<'a>(pub Operand<'a>, pub bool);

impl SortKey<'_> {
    /// Nulls sort lowest, as on SQLite. The SQL says so only for a nullable column, since it keeps PostgreSQL
    /// from using an index.
    pub fn in_sql(&self) -> Result<String> {
        let directions = if self.0.may_be_null {
            [" NULLS FIRST", " DESC NULLS LAST"]
        } else {
            ["", " DESC"]
        };
        Ok(self.0.sorted()? + directions[usize::from(self.1)])
    }
}

/// Reads `order`: a name or several, each perhaps with `-` before it or `desc` after it.
pub fn sort_keys<'a>(order: &Value, find: Finder<'_, 'a>) -> Result<Vec<SortKey<'a>>> {
    let term = |text: &str| {
        let (name, is_descending) = match (text.trim(), text.trim().rsplit_once([' ', ':'])) {
            _ if find(text).is_ok() => (text, false),
            (_, Some((name, direction))) if ["asc", "desc"].contains(&&*direction.to_lowercase()) => {
                (name.trim_end(), direction.len() == 4)
            }
            (text, _) => text.strip_prefix('-').map_or((text, false), |name| (name, true)),
        };
        find(name)
            .map(|operand| SortKey(operand, is_descending))
            .map_err(|error| error.context("`order`"))
    };
    match order {
        Value::String(text) if !text.is_empty() => {
            if let Ok(only) = term(text) {
                return Ok(vec![only]);
            }
            // Some clients send a list as its JSON text.
            let listed: Vec<String> =
                serde_json::from_str(text).unwrap_or_else(|_| text.split(',').map(Into::into).collect());
            listed.iter().map(|text| term(text)).collect()
        }
        other => other
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(term)
            .collect(),
    }
}

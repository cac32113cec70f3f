//! `id`, `where` and `order` as SQL. Names come from the schema, and values are only ever bound.

use toolyard_sdk::sql::Value as Cell;
use toolyard_sdk::{Error, Result, Value};

use crate::collection::{Collection, Column};
use crate::kind::Kind;

const COMPARISONS: [(&str, &str); 6] =
    [("eq", "="), ("ne", "IS DISTINCT FROM"), ("lt", "<"), ("lte", "<="), ("gt", ">"), ("gte", ">=")];
const MAX_LISTED_VALUES: usize = 1000;

/// The conditions of one statement, and all of its parameters.
pub struct Filter<'a> {
    collection: &'a Collection,
    conditions: Vec<String>,
    pub params: Vec<Cell>,
}

impl<'a> Filter<'a> {
    /// Every row that the caller may see.
    pub fn new(collection: &'a Collection) -> Result<Self> {
        let mut filter = Self { collection, conditions: Vec::new(), params: Vec::new() };
        if let Some((column, caller)) = collection.ownership()? {
            // Exactly, whatever the column's own collation and type: `Ada` is not `ada`, nor `07` `7`.
            let (column, [as_its_type, as_text]) =
                (collection.refer_to(column), [caller.clone(), caller].map(|cell| filter.bind(cell)));
            let exactly = if collection.is_on_postgres { r#""C""# } else { "BINARY" };
            filter
                .conditions
                .push(format!("{column} = {as_its_type} AND CAST({column} AS TEXT) COLLATE {exactly} = {as_text}"));
        }
        Ok(filter)
    }

    /// Only the row with this key.
    pub fn row(collection: &'a Collection, key: &[Cell]) -> Result<Self> {
        let mut filter = Self::new(collection)?;
        for (column, cell) in collection.key_columns().zip(key) {
            let place = filter.bind(cell.clone());
            filter.conditions.push(format!("{} = {place}", collection.refer_to(&column.name)));
        }
        Ok(filter)
    }

    pub fn bind(&mut self, cell: Cell) -> String {
        self.params.push(cell);
        format!("${}", self.params.len())
    }

    pub fn clause(&self) -> String {
        if self.conditions.is_empty() { String::new() } else { format!(" WHERE {}", self.conditions.join(" AND ")) }
    }

    pub fn add(&mut self, conditions: &Value) -> Result<()> {
        for (name, wanted) in conditions.as_object().into_iter().flatten() {
            let column = self.collection.column(name)?;
            match wanted {
                Value::Object(operators) => {
                    operators.iter().try_for_each(|(operator, value)| self.compare(column, operator, value))?
                }
                value => self.compare(column, "eq", value)?,
            }
        }
        Ok(())
    }

    fn compare(&mut self, column: &Column, operator: &str, value: &Value) -> Result<()> {
        let name = self.collection.operand(column);
        let condition = match (operator, value, COMPARISONS.iter().find(|(word, _)| *word == operator)) {
            ("eq", Value::Null, _) => format!("{name} IS NULL"),
            (_, _, Some((_, symbol))) => format!("{name} {symbol} {}", self.bind(column.to_cell(value)?)),
            ("in", Value::Array(values), _) if values.is_empty() => "1 = 0".into(),
            ("in", Value::Array(values), _) if values.len() <= MAX_LISTED_VALUES => {
                let places =
                    values.iter().map(|value| Ok(self.bind(column.to_cell(value)?))).collect::<Result<Vec<_>>>()?;
                format!(
                    "({name} IN ({}){})",
                    places.join(", "),
                    if values.contains(&Value::Null) { format!(" OR {name} IS NULL") } else { String::new() }
                )
            }
            ("contains", Value::String(text), _) => {
                let literal = text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
                let like = if self.collection.is_on_postgres { "::text ILIKE" } else { " LIKE" };
                format!(r"{name}{like} {} ESCAPE '\'", self.bind(Cell::Text(format!("%{literal}%"))))
            }
            _ => {
                let known = format!(
                    "eq, ne, lt, lte, gt and gte with a value, `in` with up to {MAX_LISTED_VALUES} values, and `contains` with a string"
                );
                return Err(Error::invalid(format!(
                    "`where.{}` has an unusable `{operator}`; the operators are {known}",
                    column.name
                )));
            }
        };
        self.conditions.push(condition);
        Ok(())
    }
}

/// One part of a key, or none if no row could have it.
pub fn key_cell(collection: &Collection, column: &Column, value: &Value) -> Option<Cell> {
    match (column.kind, value) {
        (Kind::Text, Value::Number(number)) => Some(Cell::Text(number.to_string())),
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
    let parsed = id.as_str().filter(|_| count > 1).and_then(|text| serde_json::from_str(text).ok());
    let parts: Option<Vec<&Value>> = match parsed.as_ref().unwrap_or(id) {
        single if count == 1 => Some(vec![single]),
        Value::Array(parts) if parts.len() == count => Some(parts.iter().collect()),
        Value::Object(parts) if parts.len() == count => {
            collection.key_columns().map(|column| parts.get(&column.name)).collect()
        }
        _ => None,
    };
    let names = || collection.key_columns().map(|column| &*column.name).collect::<Vec<_>>().join("` and `");
    let parts = parts.ok_or_else(|| Error::invalid(format!("`id` must be an object with exactly `{}`", names())))?;
    Ok(collection.key_columns().zip(parts).map(|(column, part)| key_cell(collection, column, part)).collect())
}

/// ` ORDER BY …`, ending with the key so that pages do not overlap.
pub fn order(collection: &Collection, order: &Value) -> Result<String> {
    let term = |text: &str| {
        let (name, is_descending) = match (text.trim(), text.trim().rsplit_once([' ', ':'])) {
            _ if collection.column(text).is_ok() => (text, false),
            (_, Some((name, direction))) if ["asc", "desc"].contains(&&*direction.to_lowercase()) => {
                (name.trim_end(), direction.len() == 4)
            }
            (text, _) => text.strip_prefix('-').map_or((text, false), |name| (name, true)),
        };
        let column = collection.column(name).map_err(|error| error.context("`order`"))?;
        // Nulls are lowest, as on SQLite. Said only where there can be any, since it keeps PostgreSQL from an index.
        let has_nulls = column.is_nullable && collection.key_columns().all(|part| part.name != column.name);
        let directions = if has_nulls { [" NULLS FIRST", " DESC NULLS LAST"] } else { ["", " DESC"] };
        Ok(collection.operand(column) + directions[usize::from(is_descending)])
    };
    let mut terms: Vec<String> = match order {
        Value::String(text) if !text.is_empty() => {
            term(text).map(|term| vec![term]).or_else(|_| text.split(',').map(term).collect::<Result<_>>())?
        }
        other => other.as_array().into_iter().flatten().filter_map(Value::as_str).map(term).collect::<Result<_>>()?,
    };
    terms.extend(collection.key_columns().map(|column| collection.refer_to(&column.name)));
    Ok(if terms.is_empty() { String::new() } else { format!(" ORDER BY {}", terms.join(", ")) })
}

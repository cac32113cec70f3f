//! What the five tools do.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use toolyard_sdk::sql::{self, Value as Cell};
use toolyard_sdk::{Error, Result, ToolOutput, Value, json};

use crate::collection::{Collection, Column, Fill};
use crate::constraints::explain;
use crate::filter::{self, Filter};
use crate::kind::{Kind, MAX_SAFE_INTEGER, Shown, now};

pub const DEFAULT_LIMIT: i64 = 50;
pub const MAX_LIMIT: i64 = 100;

/// Fields by name, as they were written.
pub type Fields<'a> = IndexMap<String, &'a RawValue>;

/// A row, as an object.
struct Row<'a>(Vec<(&'a str, Shown)>);

impl toolyard_sdk::serde::Serialize for Row<'_> {
    fn serialize<S: toolyard_sdk::serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

fn fetch<'a>(collection: &'a Collection, statement: &str, params: Vec<Cell>) -> Result<Vec<Row<'a>>> {
    let (mut cells, mut rows) = (sql::raw(statement, params)?.cells.into_iter(), Vec::new());
    while cells.len() > 0 {
        rows.push(Row(collection
            .columns
            .iter()
            .zip(&mut cells)
            .map(|(column, cell)| (&*column.name, column.kind.show(cell)))
            .collect()));
    }
    Ok(rows)
}

/// A JavaScript client would round a large integer in `structuredContent`, so such a row is text alone.
fn output(row: &Row) -> Result<ToolOutput> {
    let is_unsafe = |(_, value): &(&str, Shown)| match value {
        Shown::Parsed(value) => value.as_i64().is_some_and(|integer| integer.unsigned_abs() > MAX_SAFE_INTEGER),
        Shown::Exact(json) => json.get().split('"').step_by(2).any(crate::kind::has_long_number),
    };
    if row.0.iter().any(is_unsafe) { ToolOutput::of(&serde_json::to_string(row)?) } else { ToolOutput::of(row) }
}

pub fn list(collection: &Collection, arguments: &Value) -> Result<ToolOutput> {
    let number = |key: &str| arguments[key].as_f64().map(|number| number as i64);
    let mut filter = Filter::new(collection)?;
    filter.add(&arguments["where"])?;
    let limit = filter.bind(Cell::Integer(number("limit").unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT)));
    let offset = filter.bind(Cell::Integer(number("offset").unwrap_or(0).max(0)));
    let (columns, table, order) =
        (collection.select_list(), &collection.in_sql, filter::order(collection, &arguments["order"])?);
    ToolOutput::of(
        &fetch(
            collection,
            &format!("SELECT {columns} FROM {table}{}{order} LIMIT {limit} OFFSET {offset}", filter.clause()),
            filter.params,
        )
        .map_err(|error| explain(error, collection, &[]))?,
    )
}

pub fn get(collection: &Collection, id: &Value) -> Result<ToolOutput> {
    let not_found = || Error::not_found(format!("{} has no row with that `id`", collection.name));
    let filter = Filter::row(collection, &filter::key(collection, id)?.ok_or_else(not_found)?)?;
    let statement = format!("SELECT {} FROM {}{}", collection.select_list(), &collection.in_sql, filter.clause());
    let rows = fetch(collection, &statement, filter.params)
        .map_err(|error| if error.code() == "SQL_BAD_VALUE" { not_found() } else { error })?;
    output(rows.first().ok_or_else(not_found)?)
}

fn assignment<'a>(column: &'a Column, value: &RawValue) -> Result<(&'a str, Cell)> {
    match column.to_exact_cell(value.get())? {
        _ if column.fill == Fill::Automatic => Err(Error::invalid(format!("`{}` is set automatically", column.name))),
        Cell::Null if !column.is_nullable => {
            Err(Error::invalid(format!("`{}` is required, and cannot be null", column.name)))
        }
        cell => Ok((&column.name, cell)),
    }
}

/// With owners, a table's `ON CONFLICT REPLACE` must not let one caller overwrite another's row.
fn on_conflict(collection: &Collection) -> &'static str {
    if collection.owner.is_some() && !collection.is_on_postgres { " OR ABORT" } else { "" }
}

pub fn create(collection: &Collection, fields: &Fields) -> Result<ToolOutput> {
    let mut values =
        fields.iter().map(|(name, value)| assignment(collection.column(name)?, value)).collect::<Result<Vec<_>>>()?;
    let now = now();
    for column in collection.columns.iter().filter(|column| !fields.contains_key(&column.name)) {
        let cell = match (&column.fill, column.kind) {
            (Fill::Default(default), _) => column.to_cell(default)?,
            (Fill::NewUuid | Fill::Automatic, Kind::Uuid) if collection.is_declared => {
                Cell::Text(uuid::Uuid::new_v4().to_string())
            }
            (_, Kind::Created | Kind::Updated) => Cell::Text(now.clone()),
            _ => continue,
        };
        values.push((&column.name, cell));
    }
    values.extend(collection.ownership()?);
    let (names, places): (Vec<_>, Vec<_>) =
        values.iter().zip(1..).map(|((name, _), number)| (collection.quote(name), format!("${number}"))).unzip();
    let given = if values.is_empty() {
        "DEFAULT VALUES".into()
    } else {
        format!("({}) VALUES ({})", names.join(", "), places.join(", "))
    };
    let statement = format!(
        "INSERT{} INTO {} {given} RETURNING {}",
        on_conflict(collection),
        &collection.in_sql,
        collection.select_list()
    );
    let stored = fetch(collection, &statement, values.iter().map(|(_, cell)| cell.clone()).collect())
        .map_err(|error| explain(error, collection, &values))?;
    output(stored.first().ok_or_else(|| Error::new("CONSTRAINT", "the database's own rules ignored the row"))?)
}

pub fn update(collection: &Collection, id: &Value, fields: &Fields) -> Result<ToolOutput> {
    let (key, mut values) = (filter::key(collection, id)?, Vec::new());
    for (name, value) in fields {
        let column = collection.column(name)?;
        match collection.key_columns().position(|part| part.name == *name) {
            Some(place)
                if filter::key_cell(collection, column, &serde_json::from_str(value.get())?).as_ref()
                    == key.as_ref().map(|key| &key[place]) => {}
            Some(_) => return Err(Error::invalid(format!("`{name}` is the row's id, and cannot be changed"))),
            None => values.push(assignment(column, value)?),
        }
    }
    if values.is_empty() {
        return Err(Error::invalid("`fields` is empty, or holds only the id: give at least one field to change"));
    }
    values.extend(
        collection
            .columns
            .iter()
            .filter(|column| column.kind == Kind::Updated)
            .map(|column| (&*column.name, Cell::Text(now()))),
    );
    let updated = change(collection, key, &values, |filter| {
        let settings: Vec<String> = values
            .iter()
            .map(|(name, cell)| format!("{} = {}", collection.quote(name), filter.bind(cell.clone())))
            .collect();
        format!("UPDATE{} {} SET {}", on_conflict(collection), &collection.in_sql, settings.join(", "))
    })?;
    ToolOutput::of(&json!({ "updated": updated }))
}

pub fn delete(collection: &Collection, id: &Value) -> Result<ToolOutput> {
    let deleted =
        change(collection, filter::key(collection, id)?, &[], |_| format!("DELETE FROM {}", &collection.in_sql))?;
    ToolOutput::of(&json!({ "deleted": deleted }))
}

/// Applies a statement to the caller's row with this key, and says whether there was one.
fn change(
    collection: &Collection,
    key: Option<Vec<Cell>>,
    values: &[(&str, Cell)],
    statement: impl FnOnce(&mut Filter) -> String,
) -> Result<bool> {
    let Some(key) = key else { return collection.ownership().map(|_| false) };
    let mut filter = Filter::row(collection, &key)?;
    let statement = statement(&mut filter) + &filter.clause();
    sql::execute(&statement, filter.params)
        .map(|changed| changed > 0)
        .map_err(|error| explain(error, collection, values))
}

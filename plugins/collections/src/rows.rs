//! What the five tools do.

use toolyard_sdk::sql::{self, Value as Cell, quote};
use toolyard_sdk::{Error, Result, ToolOutput, Value, json};

use crate::collection::{Collection, Column, Fill};
use crate::constraints::explain;
use crate::filter::{self, Filter};
use crate::kind::{Kind, MAX_SAFE_INTEGER, now};

pub const DEFAULT_LIMIT: i64 = 50;
pub const MAX_LIMIT: i64 = 100;

fn fetch(collection: &Collection, statement: &str, params: Vec<Cell>) -> Result<Vec<Value>> {
    let (mut cells, mut rows) = (sql::raw(statement, params)?.cells.into_iter(), Vec::new());
    while cells.len() > 0 {
        rows.push(
            collection
                .columns
                .iter()
                .zip(&mut cells)
                .map(|(column, cell)| (&*column.name, column.kind.to_json(cell)))
                .collect(),
        );
    }
    Ok(rows)
}

/// A JavaScript client would round a large integer in `structuredContent`, so such a row is text alone.
fn output(row: &Value) -> Result<ToolOutput> {
    let is_unsafe = |value: &Value| value.as_i64().is_some_and(|integer| integer.unsigned_abs() > MAX_SAFE_INTEGER);
    if row.as_object().is_some_and(|fields| fields.values().any(is_unsafe)) {
        ToolOutput::of(&row.to_string())
    } else {
        ToolOutput::of(row)
    }
}

pub fn list(collection: &Collection, arguments: &Value) -> Result<ToolOutput> {
    let number = |key: &str| arguments[key].as_f64().map(|number| number as i64);
    let mut filter = Filter::new(collection)?;
    filter.add(&arguments["where"])?;
    let limit = filter.bind(Cell::Integer(number("limit").unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT)));
    let offset = filter.bind(Cell::Integer(number("offset").unwrap_or(0).max(0)));
    let (columns, table, order) =
        (collection.select_list(), quote(&collection.table), filter::order(collection, &arguments["order"])?);
    ToolOutput::of(&fetch(
        collection,
        &format!("SELECT {columns} FROM {table}{}{order} LIMIT {limit} OFFSET {offset}", filter.clause()),
        filter.params,
    )?)
}

pub fn get(collection: &Collection, id: &Value) -> Result<ToolOutput> {
    let not_found = || Error::not_found(format!("{} has no row with that `id`", collection.name));
    let filter = Filter::row(collection, &filter::key(collection, id)?.ok_or_else(not_found)?)?;
    let statement = format!("SELECT {} FROM {}{}", collection.select_list(), quote(&collection.table), filter.clause());
    output(fetch(collection, &statement, filter.params)?.first().ok_or_else(not_found)?)
}

fn assignment<'a>(column: &'a Column, value: &Value) -> Result<(&'a str, Cell)> {
    match column.to_cell(value)? {
        _ if column.fill == Fill::Automatic => Err(Error::invalid(format!("`{}` is set automatically", column.name))),
        Cell::Null if !column.is_nullable => {
            Err(Error::invalid(format!("`{}` is required, and cannot be null", column.name)))
        }
        cell => Ok((&column.name, cell)),
    }
}

/// With owners, a table's `ON CONFLICT REPLACE` must not let one caller overwrite another's row.
fn on_conflict(collection: &Collection) -> &'static str {
    if collection.owner.is_some() { " OR ABORT" } else { "" }
}

pub fn create(collection: &Collection, fields: &Value) -> Result<ToolOutput> {
    let mut values = fields
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| assignment(collection.column(name)?, value))
        .collect::<Result<Vec<_>>>()?;
    let now = now();
    for column in collection.columns.iter().filter(|column| fields.get(&column.name).is_none()) {
        let cell = match (&column.fill, column.kind) {
            (Fill::Default(default), _) => column.to_cell(default)?,
            (Fill::NewUuid | Fill::Automatic, Kind::Uuid) => Cell::Text(uuid::Uuid::new_v4().to_string()),
            (_, Kind::Created | Kind::Updated) => Cell::Text(now.clone()),
            _ => continue,
        };
        values.push((&column.name, cell));
    }
    values.extend(collection.ownership()?);
    let (names, places): (Vec<_>, Vec<_>) =
        values.iter().zip(1..).map(|((name, _), number)| (quote(name), format!("${number}"))).unzip();
    let given = if values.is_empty() {
        "DEFAULT VALUES".into()
    } else {
        format!("({}) VALUES ({})", names.join(", "), places.join(", "))
    };
    let statement = format!(
        "INSERT{} INTO {} {given} RETURNING {}",
        on_conflict(collection),
        quote(&collection.table),
        collection.select_list()
    );
    let stored = fetch(collection, &statement, values.iter().map(|(_, cell)| cell.clone()).collect())
        .map_err(|error| explain(error, collection, &values))?;
    output(stored.first().ok_or_else(|| Error::new("CONSTRAINT", "the database's own rules ignored the row"))?)
}

pub fn update(collection: &Collection, id: &Value, fields: &Value) -> Result<ToolOutput> {
    let (key, mut values) = (filter::key(collection, id)?, Vec::new());
    for (name, value) in fields.as_object().into_iter().flatten() {
        let column = collection.column(name)?;
        match collection.key_columns().position(|part| part.name == *name) {
            Some(place) if filter::key_cell(column, value).as_ref() == key.as_ref().map(|key| &key[place]) => {}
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
        let settings: Vec<String> =
            values.iter().map(|(name, cell)| format!("{} = {}", quote(name), filter.bind(cell.clone()))).collect();
        format!("UPDATE{} {} SET {}", on_conflict(collection), quote(&collection.table), settings.join(", "))
    })?;
    ToolOutput::of(&json!({ "updated": updated }))
}

pub fn delete(collection: &Collection, id: &Value) -> Result<ToolOutput> {
    let deleted =
        change(collection, filter::key(collection, id)?, &[], |_| format!("DELETE FROM {}", quote(&collection.table)))?;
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

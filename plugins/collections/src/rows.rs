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
struct Row<'a> {
    fields: Vec<(&'a str, Shown)>,
    /// No result needs more bytes for it than this.
    most_bytes: usize,
}

impl toolyard_sdk::serde::Serialize for Row<'_> {
    fn serialize<S: toolyard_sdk::serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields.iter().map(|(name, value)| (name, value)))
    }
}

/// The most bytes that a field can take in a result. A byte becomes up to six in JSON, and a row is given twice.
fn most_bytes(name: &str, cell: &Cell) -> usize {
    const NUMBER_AND_PUNCTUATION: usize = 128;
    let length = match cell {
        Cell::Text(text) => text.len(),
        Cell::Blob(bytes) => bytes.len(),
        _ => 0,
    };
    (name.len() + length).saturating_mul(6 + 7).saturating_add(NUMBER_AND_PUNCTUATION)
}

fn fetch<'a>(collection: &'a Collection, statement: &str, params: Vec<Cell>) -> Result<Vec<Row<'a>>> {
    let (mut cells, mut rows) = (sql::raw(statement, params)?.cells.into_iter(), Vec::new());
    while cells.len() > 0 {
        let mut row = Row { fields: Vec::with_capacity(collection.columns.len()), most_bytes: 0 };
        for (column, cell) in collection.columns.iter().zip(&mut cells) {
            row.most_bytes = row.most_bytes.saturating_add(most_bytes(&column.name, &cell));
            row.fields.push((&column.name, column.kind.show(cell)));
        }
        rows.push(row);
    }
    Ok(rows)
}

/// A row is text alone if a JavaScript client would round one of its integers in `structuredContent`,
/// or if a result has no room for it twice.
fn output(row: &Row) -> Result<ToolOutput> {
    let is_unsafe = |(_, value): &(&str, Shown)| match value {
        Shown::Parsed(value) => value.as_i64().is_some_and(|integer| integer.unsigned_abs() > MAX_SAFE_INTEGER),
        Shown::Exact(json) => json.get().split('"').step_by(2).any(crate::kind::has_long_number),
    };
    let room = sql::room()?;
    if row.fields.iter().any(is_unsafe) || row.most_bytes > room && ToolOutput::size_of(row)? > room {
        ToolOutput::of(&serde_json::to_string(row)?)
    } else {
        ToolOutput::of(row)
    }
}

pub fn list(collection: &Collection, arguments: &Value) -> Result<ToolOutput> {
    let number = |key: &str| arguments[key].as_f64().map(|number| number as i64);
    let limit = number("limit").unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT) as usize;
    let skipped = number("offset").unwrap_or(0).max(0);
    let mut filter = Filter::new(collection)?;
    filter.add(&arguments["where"])?;
    let offset = filter.bind(Cell::Integer(skipped));
    let (columns, table, order) =
        (collection.select_list(), &collection.in_sql, filter::order(collection, &arguments["order"])?);
    let statement = format!(
        "SELECT {columns} FROM {table}{}{order} LIMIT ${} OFFSET {offset}",
        filter.clause(),
        filter.params.len() + 1
    );
    let select = |most| fetch(collection, &statement, [&filter.params[..], &[Cell::Integer(most)]].concat());
    // A row within its share of the result is not worth measuring.
    let share = sql::room()? / limit / 2;
    let size_of = |row: &Row| if row.most_bytes <= share { Ok(row.most_bytes) } else { ToolOutput::size_of(&[row]) };
    let page = sql::page(limit, select, size_of).map_err(|error| explain(error, collection, &[]))?;
    if !page.has_more {
        return ToolOutput::of(&page.rows);
    }
    let next = skipped.saturating_add(page.rows.len() as i64);
    ToolOutput::noted(&page.rows, &format!("There are more rows. To go on, call again with `offset` {next}."))
}

/// Whether writing these values is sure to leave a row that can be read back. Even if every column
/// of a row that only just fits grew by this much, the row would still fit as text alone.
fn is_small(collection: &Collection, values: &[(&str, Cell)]) -> Result<bool> {
    let limits = sql::limits()?;
    let share = limits.result.min(limits.sql_value) / 4 / collection.columns.len() as u64;
    Ok(values.iter().all(|(name, cell)| most_bytes(name, cell) as u64 <= share))
}

fn select_row<'a>(collection: &'a Collection, key: &[Cell]) -> Result<Option<Row<'a>>> {
    let filter = Filter::row(collection, key)?;
    let statement = format!("SELECT {} FROM {}{}", collection.select_list(), &collection.in_sql, filter.clause());
    Ok(fetch(collection, &statement, filter.params)?.pop())
}

pub fn get(collection: &Collection, id: &Value) -> Result<ToolOutput> {
    let not_found = || Error::not_found(format!("{} has no row with that `id`", collection.name));
    let row = select_row(collection, &filter::key(collection, id)?.ok_or_else(not_found)?)
        .map_err(|error| if error.code() == "SQL_BAD_VALUE" { not_found() } else { error })?;
    output(&row.ok_or_else(not_found)?)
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
    let insert = || fetch(collection, &statement, values.iter().map(|(_, cell)| cell.clone()).collect());
    let stored = if is_small(collection, &values)? {
        insert()
    } else {
        sql::transaction(|| insert()?.into_iter().map(sql::returnable).collect())
    }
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
    let changed = if is_small(collection, values)? {
        sql::execute(&statement, filter.params)
    } else {
        sql::transaction(|| {
            let changed = sql::execute(&statement, filter.params)?;
            select_row(collection, &key)?.map(sql::returnable).transpose()?;
            Ok(changed)
        })
    };
    changed.map(|changed| changed > 0).map_err(|error| explain(error, collection, values))
}

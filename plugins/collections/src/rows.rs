//! What the five tools do.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use toolyard_sdk::sql::{self, Value as Cell};
use toolyard_sdk::{Error, Result, ToolOutput, Value, json};

use crate::collection::{Collection, Fill, OnInsert};
use crate::constraints::explain;
use crate::filter::{self, Filter, SortKey};
use crate::json_secrets::withhold;
use crate::kind::{Kind, MAX_SAFE_INTEGER, Shown, now};
use crate::operand::Operand;
use crate::row::{Paging, Row, most_bytes};
use crate::storing::{now_as_other_rows, to_stored};

pub const MAX_LIMIT: i64 = 100;

/// Fields by name, as they were written.
pub type Fields<'a> = IndexMap<String, &'a RawValue>;

fn fetch<'a>(collection: &'a Collection, statement: &str, params: Vec<Cell>) -> Result<Vec<Row<'a>>> {
    let names: Vec<&str> = collection.columns.iter().map(|column| &*column.name).collect();
    Row::fetch(statement, params, &names, |index, cell| {
        let column = &collection.columns[index];
        column.kind.show(withhold(column, cell))
    })
}

/// A row is text alone if a JavaScript client would round one of its integers in `structuredContent`,
/// or if a result has no room for it twice.
fn output(row: &Row) -> Result<ToolOutput> {
    let is_unsafe = |(_, value): &(&str, Shown)| match value {
        Shown::Parsed(value) => value
            .as_i64()
            .is_some_and(|integer| integer.unsigned_abs() > MAX_SAFE_INTEGER),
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
    let paging = Paging::of(arguments, MAX_LIMIT);
    let find = |name: &str| collection.operand(name);
    let mut filter = Filter::new(collection)?;
    filter.add(&arguments["where"], &find)?;
    let table = &collection.in_sql;
    let keys = filter::sort_keys(&arguments["order"], &find)?;
    let row_key: Vec<Operand> = collection
        .key_columns()
        .map(|column| Operand::new(collection, column))
        .collect();
    if let Some(first) = keys.first() {
        filter.keep_to_the_first(paging.end(), table, first, &row_key)?;
    }
    // The order ends with the key, so that pages do not overlap.
    let by_key = row_key.into_iter().map(|part| Ok(part.sql));
    let order = keys
        .iter()
        .map(SortKey::in_sql)
        .chain(by_key)
        .collect::<Result<Vec<_>>>()?;
    let statement = format!("SELECT {} FROM {table}{}", collection.select_list(), filter.clause());
    paging
        .answer(statement, &order, filter.params, |statement, params| {
            fetch(collection, statement, params)
        })
        .map_err(|error| explain(error, collection, &[]))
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
    let statement = format!(
        "SELECT {} FROM {}{}",
        collection.select_list(),
        &collection.in_sql,
        filter.clause()
    );
    Ok(fetch(collection, &statement, filter.params.0)?.pop())
}

pub fn get(collection: &Collection, id: &Value) -> Result<ToolOutput> {
    let not_found = || Error::not_found(format!("{} has no row with that `id`", collection.name));
    let row = select_row(collection, &filter::key(collection, id)?.ok_or_else(not_found)?).map_err(|error| {
        if error.code() == "SQL_BAD_VALUE" {
            not_found()
        } else {
            error
        }
    })?;
    output(&row.ok_or_else(not_found)?)
}

fn assignment<'a>(collection: &'a Collection, name: &str, value: &RawValue) -> Result<(&'a str, Cell)> {
    let column = collection.column(name)?;
    Ok((&column.name, to_stored(collection, column, value)?))
}

/// With owners, a table's `ON CONFLICT REPLACE` must not let one caller overwrite another's row.
fn on_conflict(collection: &Collection) -> &'static str {
    if collection.owner.is_some() && !collection.is_on_postgres {
        " OR ABORT"
    } else {
        ""
    }
}

pub fn create(collection: &Collection, fields: &Fields) -> Result<ToolOutput> {
    let mut values = fields
        .iter()
        .map(|(name, value)| assignment(collection, name, value))
        .collect::<Result<Vec<_>>>()?;
    let now = now();
    for column in collection
        .columns
        .iter()
        .filter(|column| !fields.contains_key(&column.name))
    {
        let cell = match (&column.fill, column.kind) {
            (Fill::Default(default), _) => column.to_cell(default)?,
            (Fill::NewUuid | Fill::Automatic, Kind::Uuid) if collection.is_declared => {
                Cell::Text(uuid::Uuid::new_v4().to_string())
            }
            (_, Kind::Created | Kind::Updated) => Cell::Text(now.clone()),
            _ => match now_as_other_rows(collection, column)? {
                Some(now) => now,
                None => continue,
            },
        };
        values.push((&column.name, cell));
    }
    values.extend(collection.ownership()?);
    let (names, places): (Vec<_>, Vec<_>) = values
        .iter()
        .zip(1..)
        .map(|((name, _), number)| (collection.quote(name), format!("${number}")))
        .unzip();
    let given = if values.is_empty() {
        "DEFAULT VALUES".into()
    } else {
        format!("({}) VALUES ({})", names.join(", "), places.join(", "))
    };
    let returning = match collection.on_insert {
        OnInsert::AppliesRule => String::new(),
        _ => format!(" RETURNING {}", collection.select_list()),
    };
    let statement = format!(
        "INSERT{} INTO {} {given}{returning}",
        on_conflict(collection),
        &collection.in_sql
    );
    let insert = || {
        fetch(
            collection,
            &statement,
            values.iter().map(|(_, cell)| cell.clone()).collect(),
        )
    };
    let is_plain = collection.on_insert == OnInsert::Stores;
    let stored = if is_plain && is_small(collection, &values)? {
        insert().and_then(|mut rows| rows.pop().ok_or_else(ignored)).map(Some)
    } else {
        sql::transaction(|| match insert()?.pop() {
            None if is_plain => Err(ignored()),
            None => find_diverted_row(collection)?.map(sql::returnable).transpose(),
            Some(row) => sql::returnable(row).map(Some),
        })
    };
    match stored.map_err(|error| explain(error, collection, &values))? {
        Some(row) => output(&row),
        None => {
            ToolOutput::of(&json!({ "created": true, "note": "the database's own rules stored it in another table" }))
        }
    }
}

const WROTE_TO_ANOTHER_TABLE: &str = "SELECT EXISTS (SELECT FROM pg_locks JOIN pg_class ON pg_class.oid = relation
    WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock' AND relkind = 'r' AND relation <> to_regclass($1))";

fn ignored() -> Error {
    Error::new("CONSTRAINT", "the database's own rules ignored the row")
}

/// The row that a rule or a trigger of PostgreSQL's has just stored in a table's place, usually in one of its children.
fn find_diverted_row(collection: &Collection) -> Result<Option<Row<'_>>> {
    if !sql::one::<bool>("SELECT pg_current_xact_id_if_assigned() IS NOT NULL", ())? {
        return Err(ignored());
    }
    // Of the rows that we can see, only our own come from a transaction that is still going on.
    let age = format!("age({}.xmin)", collection.in_sql);
    let status = format!("pg_xact_status((pg_current_xact_id()::text::bigint - {age})::text::xid8)");
    let mut filter = Filter::new(collection)?;
    filter.conditions.push(format!(
        "CASE WHEN {age} <= 0 THEN {status} = 'in progress' ELSE false END"
    ));
    let newest: Vec<String> = collection
        .key_columns()
        .map(|column| collection.refer_to(&column.name) + " DESC")
        .collect();
    let columns = collection.select_list();
    let table = &collection.in_sql;
    let statement = format!(
        "SELECT {columns} FROM {table}{} ORDER BY {} LIMIT 1",
        filter.clause(),
        newest.join(", ")
    );
    let row = fetch(collection, &statement, filter.params.0)?.pop();
    // A sequence now and then gives a transaction an id too, so the id alone does not show that a row was stored.
    if row.is_none() && !sql::one::<bool>(WROTE_TO_ANOTHER_TABLE, (table,))? {
        return Err(ignored());
    }
    Ok(row)
}

pub fn update(collection: &Collection, id: &Value, fields: &Fields) -> Result<ToolOutput> {
    let key = filter::key(collection, id)?;
    let mut values = Vec::new();
    for (name, value) in fields {
        let column = collection.column(name)?;
        match collection.key_columns().position(|part| part.name == *name) {
            Some(place)
                if filter::key_cell(collection, column, &serde_json::from_str(value.get())?).as_ref()
                    == key.as_ref().map(|key| &key[place]) => {}
            Some(_) => {
                return Err(Error::invalid(format!(
                    "`{name}` is the row's id, and cannot be changed"
                )));
            }
            None => values.push(assignment(collection, name, value)?),
        }
    }
    if values.is_empty() {
        return Err(Error::invalid(
            "`fields` is empty, or holds only the id: give at least one field to change",
        ));
    }
    for column in collection.columns.iter().filter(|column| column.kind == Kind::Updated) {
        values.push((&*column.name, Cell::Text(now())));
    }
    let updated = change(collection, key, &values, |filter| {
        let mut settings = Vec::new();
        for (name, cell) in &values {
            let placeholder = filter.params.bind(cell.clone());
            settings.push(format!("{} = {placeholder}", collection.quote(name)));
        }
        format!(
            "UPDATE{} {} SET {}",
            on_conflict(collection),
            &collection.in_sql,
            settings.join(", ")
        )
    })?;
    ToolOutput::of(&json!({ "updated": updated }))
}

pub fn delete(collection: &Collection, id: &Value) -> Result<ToolOutput> {
    let deleted = change(collection, filter::key(collection, id)?, &[], |_| {
        format!("DELETE FROM {}", &collection.in_sql)
    })?;
    ToolOutput::of(&json!({ "deleted": deleted }))
}

/// Applies a statement to the caller's row with this key, and says whether there was one.
fn change(
    collection: &Collection,
    key: Option<Vec<Cell>>,
    values: &[(&str, Cell)],
    statement: impl FnOnce(&mut Filter) -> String,
) -> Result<bool> {
    let Some(key) = key else {
        return collection.ownership().map(|_| false);
    };
    let mut filter = Filter::row(collection, &key)?;
    let statement = statement(&mut filter) + &filter.clause();
    let changed = if is_small(collection, values)? {
        sql::execute(&statement, filter.params.0)
    } else {
        sql::transaction(|| {
            let changed = sql::execute(&statement, filter.params.0)?;
            if let Some(row) = select_row(collection, &key)? {
                sql::returnable(row)?;
            }
            Ok(changed)
        })
    };
    changed
        .map(|changed| changed > 0)
        .map_err(|error| explain(error, collection, values))
}

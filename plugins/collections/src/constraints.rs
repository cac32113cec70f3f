//! Says which field broke a constraint.

use toolyard_sdk::sql::{self, Value as Cell, quote};
use toolyard_sdk::{Error, Result};

use crate::collection::Collection;

/// `values` are those that were written; a delete has none.
pub fn explain(error: Error, collection: &Collection, values: &[(&str, Cell)]) -> Error {
    // SQLite's messages end in `table.column, table.column`, or in a CHECK's text. PostgreSQL's end in a name.

    let detail = error
        .message()
        .split_once("failed: ")
        .map_or(error.message(), |(_, detail)| detail);
    let constraint = if collection.is_on_postgres {
        look_up(collection, detail).ok().flatten()
    } else {
        None
    };
    let fields = match &constraint {
        Some(constraint) => constraint.fields.clone(),
        None => detail.replace(&format!("{}.", collection.table), ""),
    };
    let written: Vec<&str> = values.iter().map(|(name, _)| *name).collect();
    let given = if values.is_empty() {
        String::new()
    } else {
        format!(" (the fields given were {})", written.join(", "))
    };
    let message = match error.code() {
        "SQL_UNIQUE" if collection.is_on_postgres && constraint.is_none() => {
            format!("the row breaks the unique index `{detail}`{given}")
        }
        "SQL_UNIQUE" if detail.starts_with("index '") => format!("the row breaks the unique {detail}{given}"),
        "SQL_UNIQUE" => format!("`{fields}` must be unique, and another row has that value"),
        "SQL_NOT_NULL" => format!("`{fields}` is required"),
        "SQL_CHECK" => format!("the row breaks the rule `{detail}`{given}"),
        "SQL_BAD_VALUE" => return Error::invalid(format!("a value does not fit its column: {error}{given}")),
        "SQL_FOREIGN_KEY" if collection.is_on_postgres => match constraint {
            Some(Constraint {
                parent: Some(parent), ..
            }) if values
                .iter()
                .any(|(name, _)| fields.split(", ").any(|field| field == *name)) =>
            {
                format!("`{fields}` is a foreign key, and refers to no row of {parent}")
            }
            Some(Constraint { owner, .. }) => {
                format!("a foreign key still refers to this row's `id`, from `{owner}.{fields}`")
            }
            None => error.to_string(),
        },
        "SQL_FOREIGN_KEY" if values.is_empty() => referrers(collection).unwrap_or_else(|_| error.to_string()),
        "SQL_FOREIGN_KEY" => dangling(collection, values)
            .ok()
            .flatten()
            .unwrap_or_else(|| error.to_string()),
        _ => return error,
    };
    Error::new("CONSTRAINT", message)
}

/// A constraint or a unique index of PostgreSQL's.
#[toolyard_sdk::data]
struct Constraint {
    owner: String,
    fields: String,
    parent: Option<String>,
}

fn look_up(collection: &Collection, name: &str) -> Result<Option<Constraint>> {
    sql::first(
        "SELECT (SELECT relname FROM pg_class WHERE oid = owner) AS owner, (SELECT relname FROM pg_class WHERE oid = parent) AS parent,
                (SELECT string_agg(attname, ', ' ORDER BY array_position(columns, attnum)) FROM pg_attribute WHERE attrelid = owner AND attnum = ANY (columns)) AS fields
         FROM (SELECT conrelid, confrelid, conkey, conname FROM pg_constraint WHERE contype = 'f'
               UNION ALL SELECT indrelid, 0, indkey::int2[], relname FROM pg_index JOIN pg_class ON oid = indexrelid) AS named (owner, parent, columns, name)
         WHERE name = $1::text AND $2::text::regclass IN (owner, parent)",
        (name, &collection.in_sql),
    )
}

fn referrers(collection: &Collection) -> Result<String> {
    let referrers: Vec<String> = sql::all(
        r#"SELECT schema.name || '.' || link."from" FROM sqlite_schema AS schema, pragma_foreign_key_list(schema.name) AS link
           WHERE schema.type = 'table' AND link."table" = $1 COLLATE NOCASE AND link.on_delete IN ('NO ACTION', 'RESTRICT')"#,
        (&collection.table,),
    )?;
    Ok(format!(
        "a foreign key still refers to this row's `id`, from `{}`",
        referrers.join("` or `")
    ))
}

/// SQLite does not say which foreign key failed, so each one that was written is looked up.
fn dangling(collection: &Collection, values: &[(&str, Cell)]) -> Result<Option<String>> {
    let links: Vec<(String, String, Option<String>)> = sql::all(
        r#"SELECT link."from", link."table", coalesce(link."to", (SELECT name FROM pragma_table_info(link."table") WHERE pk = link.seq + 1))
           FROM pragma_foreign_key_list($1) AS link"#,
        (&collection.table,),
    )?;
    let mut suspects = Vec::new();
    for (field, parent, target) in &links {
        let Some((_, cell)) = values
            .iter()
            .find(|(name, cell)| name.eq_ignore_ascii_case(field) && *cell != Cell::Null)
        else {
            continue;
        };
        let lookup = format!(
            "SELECT 1 FROM {0} WHERE {0}.{1} = $1 LIMIT 1",
            quote(parent),
            quote(target.as_deref().unwrap_or("rowid"))
        );
        if sql::first::<i64>(&lookup, (cell,))?.is_none() {
            return Ok(Some(format!(
                "`{field}` is a foreign key, and refers to no row of {parent}"
            )));
        }
        suspects.push(&**field);
    }
    Ok((!suspects.is_empty()).then(|| format!("`{}` together break a foreign key", suspects.join("`, `"))))
}

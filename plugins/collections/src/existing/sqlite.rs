//! What SQLite's catalog says.

use toolyard_sdk::{Result, data, sql};

use super::{Field, Shape, Table};
use crate::collection::{Column, Fill};
use crate::kind::Kind;

#[data]
struct Stored {
    name: String,
    declared: String,
    not_null: bool,
    has_default: bool,
    key_place: usize,
    /// 2 and 3 are generated columns.
    hidden: u8,
}

pub fn version() -> Result<i64> {
    sql::one("PRAGMA schema_version", ())
}

pub fn tables() -> Result<Vec<Table>> {
    let listed: Vec<(String, String, bool, String)> = sql::all(
        "SELECT list.name, list.type, list.wr, coalesce(schema.sql, '')
         FROM pragma_table_list AS list JOIN sqlite_schema AS schema ON schema.name = list.name AND schema.type IN ('table', 'view')
         WHERE list.schema = 'main' AND substr(list.name, 1, 7) <> 'sqlite_' ORDER BY list.name",
        (),
    )?;
    let table = |(name, kind, has_no_rowid, definition): (String, String, bool, String)| Table {
        fields: match &*kind {
            "virtual" | "shadow" => Err("it is a virtual table, which may index any other".into()),
            _ => fields(&name, has_no_rowid).map_err(|error| format!("it cannot be read: {error}")),
        },
        shape: if kind == "view" { Shape::View(definition) } else { Shape::Table },
        is_offered: kind != "shadow",
        is_writable: true,
        in_sql: sql::quote(&name),
        bare_name: name.clone(),
        name,
    };
    Ok(listed.into_iter().map(table).collect())
}

fn fields(table: &str, has_no_rowid: bool) -> Result<Vec<Field>> {
    const FIELDS: &str = r#"SELECT name, type AS declared, "notnull" AS not_null, dflt_value IS NOT NULL AS has_default, pk AS key_place, hidden FROM pragma_table_xinfo($1)"#;
    let stored: Vec<Stored> = sql::all(FIELDS, (table,))?;
    let has_one_key = stored.iter().filter(|field| field.key_place > 0).count() == 1;
    let field = |Stored { name, declared, not_null, has_default, key_place, hidden }| {
        let is_rowid = key_place > 0 && has_one_key && !has_no_rowid && declared.eq_ignore_ascii_case("INTEGER");
        // SQLite would take a NULL in a key, and that row could never be addressed.
        let is_nullable = !not_null && key_place == 0;
        let fill = match () {
            () if hidden > 1 => Fill::Automatic,
            () if is_nullable || has_default || is_rowid => Fill::Optional,
            () => Fill::Required,
        };
        let column = Column { is_nullable, ..Column::new(&name, Kind::of_declared(&declared), fill) };
        Field { column, key_place, is_generated: hidden > 1, is_readable: true }
    };
    Ok(stored.into_iter().map(field).collect())
}

//! What SQLite's catalog says.

use toolyard_sdk::{Result, data, sql};

use super::{Field, ForeignKey, Shape, Table};
use crate::collection::{Cast, Column, Fill, Indexing, OnInsert, Size};
use crate::kind::Kind;

#[data]
struct Stored {
    name: String,
    declared: String,
    not_null: bool,
    default_in_sql: Option<String>,
    key_place: usize,
    /// 2 and 3 are generated columns.
    hidden: u8,
    /// Its best place in an index: 0 at the start, 1 later or in one of only some rows.
    index_place: Option<u8>,
}

const FIELDS: &str = r#"
    SELECT name, type AS declared, "notnull" AS not_null, dflt_value AS default_in_sql, pk AS key_place, hidden,
           (SELECT min(part.seqno > 0 OR list.partial)
            FROM pragma_index_list($1) AS list JOIN pragma_index_info(list.name) AS part WHERE part.cid = field.cid) AS index_place
    FROM pragma_table_xinfo($1) AS field"#;

/// What a table's columns need to know of it.
struct TableInfo {
    has_no_rowid: bool,
    is_view: bool,
    /// Whether any column may have a collation. The catalog does not say which column has one.
    may_have_collation: bool,
    is_django: bool,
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
    let is_django = listed.iter().any(|(name, ..)| name == "django_migrations");
    let table = |(name, kind, has_no_rowid, definition): (String, String, bool, String)| Table {
        fields: match &*kind {
            "virtual" | "shadow" => Err("it is a virtual table, which may index any other".into()),
            _ => {
                let is_view = kind == "view";
                let may_have_collation = is_view || definition.to_uppercase().contains("COLLATE");
                let info = TableInfo {
                    has_no_rowid,
                    is_view,
                    may_have_collation,
                    is_django,
                };
                fields(&name, info).map_err(|error| format!("it cannot be read: {error}"))
            }
        },
        shape: if kind == "view" {
            Shape::View(definition)
        } else {
            Shape::Table
        },
        is_offered: kind != "shadow",
        is_writable: true,
        foreign_keys: if kind == "table" {
            foreign_keys(&name).unwrap_or_default()
        } else {
            Vec::new()
        },
        on_insert: OnInsert::Stores,
        in_sql: sql::quote(&name),
        bare_name: name.clone(),
        name,
    };
    Ok(listed.into_iter().map(table).collect())
}

fn fields(table: &str, info: TableInfo) -> Result<Vec<Field>> {
    let TableInfo {
        has_no_rowid,
        is_view,
        may_have_collation,
        is_django,
    } = info;
    let stored: Vec<Stored> = sql::all(FIELDS, (table,))?;
    let has_one_key = stored.iter().filter(|field| field.key_place > 0).count() == 1;
    let field = |Stored {
                     name,
                     declared,
                     not_null,
                     default_in_sql,
                     key_place,
                     hidden,
                     index_place,
                 }| {
        let is_rowid = key_place > 0 && has_one_key && !has_no_rowid && declared.eq_ignore_ascii_case("INTEGER");
        // SQLite would take a NULL in a key, and that row could never be addressed.
        let is_nullable = !not_null && key_place == 0;
        let fill = if hidden > 1 {
            Fill::Automatic
        } else if is_nullable || default_in_sql.is_some() || is_rowid {
            Fill::Optional
        } else {
            Fill::Required
        };
        let (kind, cast) = match &*declared.to_lowercase() {
            "char(32)" if is_django => (Kind::Uuid, Cast::UuidAsHex),
            _ => (Kind::of_declared(&declared), Cast::None),
        };
        let indexing = match index_place {
            Some(0) => Indexing::Leading,
            None if !is_view && !is_rowid => Indexing::None,
            _ => Indexing::Perhaps,
        };
        let size = size(kind, &declared);
        let has_locale = may_have_collation && matches!(kind, Kind::Text | Kind::Any);
        let column = Column {
            is_nullable,
            cast,
            size,
            default_in_sql,
            has_locale,
            indexing,
            ..Column::new(&name, kind, fill)
        };
        Field {
            column,
            key_place,
            is_generated: hidden > 1,
            is_readable: true,
        }
    };
    Ok(stored.into_iter().map(field).collect())
}

/// What the numbers in a type such as `VARCHAR(45)` or `DECIMAL(5,2)` allow.
fn size(kind: Kind, declared: &str) -> Size {
    let numbers: Vec<usize> = declared
        .split(['(', ',', ')'])
        .filter_map(|part| part.trim().parse().ok())
        .collect();
    match (kind, &numbers[..]) {
        (Kind::Text, [length]) if *length > 0 => Size::Characters(*length),
        (Kind::Numeric, [whole]) => Size::Places {
            whole: *whole,
            fraction: 0,
        },
        (Kind::Numeric, [all, fraction]) => Size::Places {
            whole: all.saturating_sub(*fraction),
            fraction: *fraction,
        },
        _ => Size::Any,
    }
}

fn foreign_keys(table: &str) -> Result<Vec<ForeignKey>> {
    let parts: Vec<(u32, String, String, Option<String>)> = sql::all(
        r#"SELECT id, "table", "from", "to" FROM pragma_foreign_key_list($1) ORDER BY id DESC, seq"#,
        (table,),
    )?;
    let key = |parts: &[(u32, String, String, Option<String>)]| ForeignKey {
        parent: parts[0].1.clone(),
        columns: parts.iter().map(|(_, _, own, _)| own.clone()).collect(),
        parent_columns: parts.iter().filter_map(|(.., other)| other.clone()).collect(),
    };
    Ok(parts.chunk_by(|a, b| a.0 == b.0).map(key).collect())
}

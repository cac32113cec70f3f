//! What PostgreSQL's catalog says.

use std::collections::HashMap;

use toolyard_sdk::{Result, data, sql};

use super::{Field, ForeignKey, Shape, Table};
use crate::collection::{Cast, Column, Fill, OnInsert};
use crate::kind::Kind;

/// Tables that the role cannot read are listed too, since a view that it can read may show them.
/// Event 3 is `INSERT`, and the bits of 7 stand for a trigger on each row, before it is inserted.
const TABLES: &str = "
    SELECT class.oid AS id, nspname AS schema, relname AS name, nspname IS NOT DISTINCT FROM current_schema() AS is_current,
           CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(class.oid) END AS definition,
           EXISTS (SELECT FROM pg_inherits WHERE inhrelid = class.oid) AS is_part,
           EXISTS (SELECT FROM pg_rewrite WHERE ev_class = class.oid AND ev_type = '3' AND is_instead) AS has_rule,
           EXISTS (SELECT FROM pg_trigger WHERE tgrelid = class.oid AND tgtype & 7 = 7) AS has_trigger,
           has_schema_privilege(relnamespace, 'USAGE') AND has_any_column_privilege(class.oid, 'SELECT')
               AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = class.oid AND deptype = 'e') AS is_readable,
           has_any_column_privilege(class.oid, 'INSERT, UPDATE') OR has_table_privilege(class.oid, 'DELETE') AS is_writable
    FROM pg_class AS class JOIN pg_namespace AS namespace ON namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY 4 DESC, 2, 3";
/// `bases` leads from each type past any domains. Collation 100 is the database's own.
const FIELDS: &str = "
    WITH RECURSIVE bases (id, base, is_required, has_default) AS (
        SELECT oid, oid, false, false FROM pg_type WHERE typtype <> 'd'
        UNION ALL SELECT oid, base, is_required OR typnotnull, has_default OR typdefault IS NOT NULL FROM pg_type JOIN bases ON id = typbasetype)
    SELECT attrelid AS table_id, attname AS name, coalesce(member.typname, type.typname) AS base, member.oid IS NOT NULL AS is_array,
           ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = coalesce(member.oid, type.oid) ORDER BY enumsortorder) AS values,
           attnotnull OR own.is_required AS not_null, atthasdef OR attidentity <> '' OR own.has_default AS has_default,
           attgenerated <> '' AS is_generated, attidentity = 'a' AS is_always_numbered,
           attcollation <> 0 AND (attcollation <> 100 OR 'a'::text < 'B') AS has_locale,
           coalesce((SELECT array_position(conkey, attnum) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p'), 0) AS key_place,
           has_column_privilege(attrelid, attnum, 'SELECT') AS is_readable, col_description(attrelid, attnum) AS description
    FROM pg_attribute JOIN bases AS own ON own.id = atttypid JOIN pg_type AS type ON type.oid = own.base
    LEFT JOIN bases AS inner_base ON inner_base.id = type.typelem AND type.typcategory = 'A' LEFT JOIN pg_type AS member ON member.oid = inner_base.base
    WHERE attrelid = ANY ($1::oid[]) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum";
/// A partition's foreign keys count as its table's.
const FOREIGN_KEYS: &str = "
    SELECT DISTINCT coalesce(inhparent, conrelid), confrelid,
           ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY (conkey) ORDER BY array_position(conkey, attnum)),
           ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey) ORDER BY array_position(confkey, attnum))
    FROM pg_constraint LEFT JOIN pg_inherits ON inhrelid = conrelid WHERE contype = 'f' ORDER BY 3";
/// Schemas in which every table holds credentials.
const AUTH_SCHEMAS: [&str; 4] = ["auth", "next_auth", "neon_auth", "vault"];

#[data]
struct Relation {
    id: u32,
    schema: String,
    name: String,
    is_current: bool,
    definition: Option<String>,
    is_part: bool,
    has_rule: bool,
    has_trigger: bool,
    is_readable: bool,
    is_writable: bool,
}

#[data]
struct Attribute {
    table_id: u32,
    name: String,
    /// The name of its type, or of its members' type.
    base: String,
    is_array: bool,
    values: Vec<String>,
    not_null: bool,
    has_default: bool,
    is_generated: bool,
    is_always_numbered: bool,
    has_locale: bool,
    key_place: usize,
    is_readable: bool,
    description: Option<String>,
}

/// Every change to a catalog's row gives it a new `xmin`. Objects that users made have an id from 16384 on.
pub fn version() -> Result<i64> {
    let catalogs = [
        ("class", "oid"),
        ("attribute", "attrelid"),
        ("rewrite", "oid"),
        ("enum", "oid"),
        ("constraint", "oid"),
        ("namespace", "oid"),
        ("trigger", "oid"),
    ];
    let sums = catalogs.map(|(catalog, id)| {
        format!("(SELECT coalesce(sum(xmin::text::bigint), 0) FROM pg_{catalog} WHERE {id} >= 16384)")
    });
    sql::one(&format!("SELECT {}", sums.join(" + ")), ())
}

/// Whether the role's schema is empty, or holds collections that were declared.
pub fn is_free_to_use() -> Result<bool> {
    sql::one(
        "SELECT count(*) = 0 OR bool_or(tablename = '_columns') FROM pg_tables WHERE schemaname = current_schema() AND tablename <> '_migrations'",
        (),
    )
}

pub fn tables() -> Result<Vec<Table>> {
    let relations = sql::all::<Relation>(TABLES, ())?;
    let mut fields = HashMap::<u32, Vec<Field>>::new();
    let ids: toolyard_sdk::Value = relations
        .iter()
        .filter(|relation| !relation.is_part)
        .map(|relation| relation.id)
        .collect();
    for attribute in sql::all::<Attribute>(FIELDS, (ids,))? {
        fields.entry(attribute.table_id).or_default().push(field(attribute));
    }
    let mut foreign_keys = HashMap::<u32, Vec<ForeignKey>>::new();
    let names: HashMap<u32, String> = relations
        .iter()
        .map(|relation| (relation.id, relation.full_name()))
        .collect();
    for (child, parent, columns, parent_columns) in sql::all::<(u32, u32, _, _)>(FOREIGN_KEYS, ())? {
        let key = names.get(&parent).map(|parent| ForeignKey {
            columns,
            parent: parent.clone(),
            parent_columns,
        });
        foreign_keys.entry(child).or_default().extend(key);
    }
    let table = |relation: Relation| {
        let on_insert = match (relation.has_rule, relation.has_trigger) {
            (true, _) => OnInsert::AppliesRule,
            (false, true) => OnInsert::RunsTrigger,
            (false, false) => OnInsert::Stores,
        };
        let mut fields = fields.remove(&relation.id).unwrap_or_default();
        // The trigger or the rule may fill in what is required. If it does not, the database says so.
        for Field { column, .. } in fields.iter_mut().filter(|_| on_insert != OnInsert::Stores) {
            if column.fill == Fill::Required {
                column.fill = Fill::Optional;
            }
        }
        Table {
            name: relation.full_name(),
            fields: if relation.is_part {
                Err("it is a part of another table".into())
            } else if AUTH_SCHEMAS.contains(&&*relation.schema.to_lowercase()) {
                Err("it is in an auth schema".into())
            } else {
                Ok(fields)
            },
            shape: relation.definition.map_or(Shape::Table, Shape::View),
            // The host keeps the view `_turn` in a plugin's own schema, as a lock.
            is_offered: relation.is_readable && !relation.is_part && relation.name != "_turn",
            is_writable: relation.is_writable,
            foreign_keys: foreign_keys.remove(&relation.id).unwrap_or_default(),
            on_insert,
            in_sql: format!("{}.{}", sql::quote(&relation.schema), sql::quote(&relation.name)),
            bare_name: relation.name,
        }
    };
    Ok(relations.into_iter().map(table).collect())
}

impl Relation {
    fn full_name(&self) -> String {
        if self.is_current {
            self.name.clone()
        } else {
            format!("{}.{}", self.schema, self.name)
        }
    }
}

fn field(attribute: Attribute) -> Field {
    let Attribute {
        name,
        base,
        is_array,
        values,
        not_null,
        has_default,
        is_generated,
        is_always_numbered,
        has_locale,
        key_place,
        is_readable,
        description,
        ..
    } = attribute;
    let (kind, cast) = match &*base {
        _ if !values.is_empty() => (Kind::Enum, Cast::None),
        "bool" => (Kind::Boolean, Cast::None),
        "int2" | "int4" | "int8" => (Kind::Integer, Cast::None),
        "float4" => (Kind::Real, Cast::ParametersAsText),
        "float8" => (Kind::Real, Cast::None),
        "numeric" => (Kind::Decimal, Cast::None),
        "text" | "varchar" | "bpchar" | "citext" => (Kind::Text, Cast::None),
        "uuid" => (Kind::Uuid, Cast::None),
        "jsonb" => (Kind::Json, Cast::None),
        "json" => (Kind::Json, Cast::ComparedAsJsonb),
        "bytea" => (Kind::Blob, Cast::None),
        "date" => (Kind::Day, Cast::None),
        "timestamptz" => (Kind::Instant, Cast::None),
        "timestamp" => (Kind::LocalTime, Cast::None),
        _ => (Kind::Text, Cast::SelectedAs(if is_array { "text[]" } else { "text" })),
    };
    let (kind, cast) = if is_array {
        (
            Kind::Array,
            if matches!(cast, Cast::SelectedAs(_)) {
                cast
            } else {
                Cast::None
            },
        )
    } else {
        (kind, cast)
    };
    let fill = if is_generated || is_always_numbered {
        Fill::Automatic
    } else if has_default || !not_null {
        Fill::Optional
    } else {
        Fill::Required
    };
    let column = Column {
        values,
        description,
        cast,
        has_locale,
        is_nullable: !not_null,
        ..Column::new(&name, kind, fill)
    };
    Field {
        column,
        key_place,
        is_generated,
        is_readable,
    }
}

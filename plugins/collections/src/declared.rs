//! Collections that the config declares, in the plugin's own database.

use std::collections::HashSet;

use indexmap::IndexMap;
use toolyard_sdk::serde_json::from_value;
use toolyard_sdk::sql::{self, Value as Cell, quote};
use toolyard_sdk::{Error, Result, json};

use crate::collection::{Collection, Column, Fill, OnInsert, Size, hash};
use crate::config::{CollectionConfig, ColumnConfig, Config, Shorthand, invalid};
use crate::kind::Kind;
use crate::privacy::{is_auth_table, is_plain_accounts_table};

/// `_columns` records each column's type, since SQLite's own catalog has no types as exact as ours.
const MIGRATIONS: [&str; 1] = [
    "CREATE TABLE _columns (collection TEXT NOT NULL, name TEXT NOT NULL, type TEXT NOT NULL, rules TEXT NOT NULL, PRIMARY KEY (collection, name))",
];

const MAX_POSTGRES_NAME: usize = 63;
const MAX_DECIMAL_DIGITS: usize = 38;

pub fn collections(config: &Config, notes: &mut Vec<String>) -> Result<Vec<Collection>> {
    if config.tables.is_some() {
        return Err(Error::new(
            "BAD_CONFIG",
            "`config.tables` picks from an existing database; name one with `sql = \"path/to/app.db\"`",
        ));
    }
    let posts: IndexMap<String, CollectionConfig> = from_value(
        json!({ "posts": { "columns": { "title": { "type": "text", "required": true }, "body": "text" } } }),
    )?;
    let mut collections = Vec::new();
    let mut seen = HashSet::new();
    for (name, declared) in config.collections.as_ref().unwrap_or(&posts) {
        let lower = name.to_lowercase();
        let columns = declared
            .columns
            .iter()
            .map(|(name, Shorthand(column))| (&**name, column.kind));
        if is_auth_table(name, &[]) && !is_plain_accounts_table(name, columns) {
            notes.push(format!(
                "the collection `{name}` is withheld, because that is the name of an auth table"
            ));
        } else if !name.starts_with(char::is_alphabetic) || lower.starts_with("sqlite_") || !seen.insert(lower) {
            return Err(invalid(
                name,
                "needs a name that starts with a letter, and differs from the others by more than case",
            ));
        } else {
            collections.push(Collection {
                is_the_example: config.collections.is_none(),
                ..collection(name, declared, config.read_only)?
            });
        }
    }
    Ok(collections)
}

fn collection(name: &str, declared: &CollectionConfig, is_read_only: bool) -> Result<Collection> {
    let id_kind = declared
        .columns
        .get("id")
        .map_or(Kind::Integer, |Shorthand(id)| id.kind);
    if !matches!(id_kind, Kind::Integer | Kind::Uuid) {
        return Err(invalid(name, "has an `id` that is neither an integer nor a uuid"));
    }
    let mut columns = vec![Column::new("id", id_kind, Fill::Automatic)];
    for (field, Shorthand(config)) in declared.columns.iter().filter(|(field, _)| *field != "id") {
        columns.push(
            column(field, config).map_err(|problem| invalid(name, format_args!("has a column `{field}` {problem}")))?,
        );
    }
    if let Some(owner) = &declared.owner {
        match columns.iter_mut().find(|column| column.name == *owner) {
            Some(column) if column.kind == Kind::Text => column.fill = Fill::Automatic,
            Some(_) => return Err(invalid(name, "has an `owner` column that is not text")),
            None => columns.push(Column::new(owner, Kind::Text, Fill::Automatic)),
        }
    }
    if columns.len() == 1 || !declared.hide.is_empty() {
        return Err(invalid(
            name,
            "needs `columns`, such as { title = \"text\" }, and has no use for `hide`",
        ));
    }
    let mut seen = HashSet::new();
    if let Some(twin) = columns
        .iter()
        .find(|column| column.name.is_empty() || !seen.insert(column.name.to_lowercase()))
    {
        return Err(invalid(
            name,
            format_args!(
                "has a column `{}` whose name is empty, or differs from another only by case",
                twin.name
            ),
        ));
    }
    let description = declared.description.clone();
    let owner = declared.owner.clone();
    let is_on_postgres = sql::is_postgres()?;
    if is_on_postgres
        && columns
            .iter()
            .map(|column| &*column.name)
            .chain([name])
            .any(|name| name.len() > MAX_POSTGRES_NAME)
    {
        return Err(invalid(
            name,
            format_args!("or one of its columns has a name longer than PostgreSQL's {MAX_POSTGRES_NAME} bytes"),
        ));
    }
    Ok(Collection {
        in_sql: quote(&if is_on_postgres {
            name.to_ascii_lowercase()
        } else {
            name.into()
        }),
        is_declared: true,
        is_the_example: false,
        is_view: false,
        is_on_postgres,
        owner_kind: Kind::Text,
        name: String::new(),
        table: name.into(),
        description,
        columns,
        key: vec![0],
        owner,
        is_read_only: is_read_only || declared.read_only,
        references: Vec::new(),
        on_insert: OnInsert::Stores,
        time_columns: [].into(),
    })
}

fn column(name: &str, config: &ColumnConfig) -> Result<Column, String> {
    if (config.kind == Kind::Enum) == config.values.is_empty() {
        return Err("that must have `values` if it is an enum, and only then".into());
    }
    let fill = match (config.kind, &config.default) {
        (Kind::Created | Kind::Updated, _) => Fill::Automatic,
        (Kind::Uuid, Some(default)) if default == "new" => Fill::NewUuid,
        (_, Some(default)) => Fill::Default(default.clone()),
        (_, None) if config.required => Fill::Required,
        (_, None) => Fill::Optional,
    };
    let values = config.values.clone();
    let description = config.description.clone();
    let column = Column {
        values,
        description,
        is_nullable: !config.required,
        is_unique: config.unique,
        size: Size::Digits(MAX_DECIMAL_DIGITS),
        ..Column::new(name, config.kind, fill)
    };
    if let Fill::Default(default) = &column.fill {
        column
            .to_cell(default)
            .map_err(|error| format!("whose default does not fit: {error}"))?;
    }
    Ok(column)
}

/// Brings the tables in line with the config: all of it, or none.
pub fn migrate(collections: &[Collection]) -> Result<()> {
    sql::migrate("collections", &MIGRATIONS)?;
    sql::transaction(|| {
        for collection in collections {
            Migration {
                collection,
                table: &collection.in_sql,
            }
            .run()?;
        }
        Ok(())
    })
}

struct Migration<'a> {
    collection: &'a Collection,
    table: &'a str,
}

impl Migration<'_> {
    fn refuse<T>(&self, column: &str, problem: &str) -> Result<T> {
        Err(Error::new(
            "WOULD_LOSE_DATA",
            format!(
                "nothing was changed, because `{column}` of the collection `{}` {problem}",
                self.collection.table
            ),
        ))
    }

    fn has_rows(&self, condition: &str, params: impl sql::Params) -> Result<bool> {
        Ok(sql::first::<i64>(
            &format!("SELECT 1 FROM {} WHERE {condition} LIMIT 1", self.table),
            params,
        )?
        .is_some())
    }

    fn index(&self, purpose: &str, column: &str) -> String {
        let name = format!("_{purpose} {} {}", self.table, self.collection.quote(column));
        // PostgreSQL would cut a long name short, and two indexes could then have the same name.
        quote(&if self.collection.is_on_postgres && name.len() > MAX_POSTGRES_NAME {
            format!("_{purpose} {:x}", hash(&name))
        } else {
            name
        })
    }

    /// What must hold of a column's values. They are checked only when this changes.
    fn rules(&self, column: &Column) -> String {
        let is_owner = self.collection.owner.as_ref() == Some(&column.name);
        json!({ "required": !column.is_nullable, "values": column.values, "unique": column.is_unique.then_some([&self.collection.owner]), "owner": is_owner }).to_string()
    }

    fn run(&self) -> Result<()> {
        let collection = self.collection;
        let table = &self.table;
        let id = &self.collection.columns[0];
        let key = collection.table.to_lowercase();
        let stored: Vec<(String, String, String)> =
            sql::all("SELECT name, type, rules FROM _columns WHERE collection = $1", (&key,))?;
        let find = |column: &Column| stored.iter().find(|(name, ..)| name.eq_ignore_ascii_case(&column.name));
        let is_current = |column: &Column| {
            find(column).is_some_and(|(_, kind, rules)| *kind == column.kind.name() && *rules == self.rules(column))
        };
        if stored.len() == collection.columns.len() && collection.columns.iter().all(is_current) {
            return Ok(());
        }
        if !stored.is_empty() && find(id).is_some_and(|(_, kind, _)| *kind != id.kind.name()) {
            return self.refuse("id", "cannot change its type; declare a new collection");
        }
        if stored.is_empty() {
            // AUTOINCREMENT, so that a deleted row's id never comes to mean another row.
            let id_type = match (id.kind, collection.is_on_postgres) {
                (Kind::Uuid, is_on_postgres) => &format!("{} PRIMARY KEY NOT NULL", id.kind.sql_type(is_on_postgres)),
                (_, true) => "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
                (_, false) => "INTEGER PRIMARY KEY AUTOINCREMENT",
            };
            sql::execute(&format!("CREATE TABLE {table} (id {id_type})"), ())?;
        }
        let mut kept = HashSet::new();
        for (name, ..) in &stored {
            for purpose in ["unique", "owner"] {
                sql::execute(&format!("DROP INDEX IF EXISTS {}", self.index(purpose, name)), ())?;
            }
        }
        for (name, kind, _) in stored.iter().filter(|(name, ..)| name != "id") {
            let now = collection
                .columns
                .iter()
                .find(|column| column.name.eq_ignore_ascii_case(name));
            let still_fits = |column: &Column| {
                column.kind.name() == *kind
                    || matches!(
                        (column.kind, &**kind),
                        (Kind::Text | Kind::Enum, "text" | "enum" | "date" | "uuid")
                    )
            };
            match now {
                Some(column) if still_fits(column) => {
                    kept.insert(&column.name);
                }
                _ if !self.has_rows(&format!("{} IS NOT NULL", collection.quote(name)), ())? => {
                    sql::execute(
                        &format!("ALTER TABLE {table} DROP COLUMN {}", collection.quote(name)),
                        (),
                    )?;
                }
                Some(_) => {
                    return self.refuse(
                        name,
                        &format!(
                            "holds {kind} values, which a new type would lose; keep its type, and add another column"
                        ),
                    );
                }
                None => {
                    return self.refuse(
                        name,
                        "holds data, which removing it would lose; put it back in the config",
                    );
                }
            }
        }
        for column in collection.columns[1..]
            .iter()
            .filter(|column| !kept.contains(&column.name))
        {
            sql::execute(
                &format!(
                    "ALTER TABLE {table} ADD COLUMN {} {}",
                    collection.quote(&column.name),
                    column.kind.sql_type(collection.is_on_postgres)
                ),
                (),
            )?;
            self.fill_existing_rows(column)?;
        }
        for column in &collection.columns[1..] {
            self.enforce(column)?;
        }
        sql::execute("DELETE FROM _columns WHERE collection = $1", (&key,))?;
        for column in &collection.columns {
            sql::execute(
                "INSERT INTO _columns VALUES ($1, $2, $3, $4)",
                (&key, &column.name, column.kind.name(), self.rules(column)),
            )?;
        }
        Ok(())
    }

    fn fill_existing_rows(&self, column: &Column) -> Result<()> {
        let table = self.table;
        let name = self.collection.quote(&column.name);
        match &column.fill {
            Fill::Default(default) => {
                sql::execute(
                    &format!("UPDATE {table} SET {name} = $1 WHERE {name} IS NULL"),
                    (column.to_cell(default)?,),
                )?;
            }
            Fill::NewUuid if self.collection.is_on_postgres => {
                sql::execute(
                    &format!("UPDATE {table} SET {name} = gen_random_uuid() WHERE {name} IS NULL"),
                    (),
                )?;
            }
            Fill::NewUuid => {
                let random = |bytes: u8| format!("hex(randomblob({bytes}))");
                let uuid = format!(
                    "lower({} || '-' || {} || '-4' || substr({1}, 2) || '-a' || substr({1}, 2) || '-' || {})",
                    random(4),
                    random(2),
                    random(6)
                );
                sql::execute(&format!("UPDATE {table} SET {name} = {uuid} WHERE {name} IS NULL"), ())?;
            }
            _ => {}
        }
        Ok(())
    }

    fn enforce(&self, column: &Column) -> Result<()> {
        let table = self.table;
        let name = self.collection.quote(&column.name);
        let owner = self.collection.owner.as_ref();
        let has_gaps = || self.has_rows(&format!("{name} IS NULL"), ());
        if owner == Some(&column.name) {
            if has_gaps()? {
                return self.refuse(&column.name, "is empty in some rows, which nobody could then see; first add it as a text column with a `default`");
            }
            sql::execute(
                &format!(
                    "CREATE INDEX {} ON {table} ({name}, id)",
                    self.index("owner", &column.name)
                ),
                (),
            )?;
        } else if !column.is_nullable && column.fill != Fill::Automatic {
            self.fill_existing_rows(column)?;
            if has_gaps()? {
                return self.refuse(&column.name, "is required, and empty in some rows; give it a `default`");
            }
        }
        let places: Vec<String> = (1..=column.values.len()).map(|number| format!("${number}")).collect();
        if column.kind == Kind::Enum
            && self.has_rows(
                &format!("{name} NOT IN ({})", places.join(", ")),
                column.values.iter().cloned().map(Cell::Text).collect::<Vec<_>>(),
            )?
        {
            return self.refuse(&column.name, "holds a value that is no longer among its `values`");
        }
        if column.is_unique {
            // Values are unique for each owner, or a clash would tell one caller what another has stored.
            let within = owner
                .filter(|owner| **owner != column.name)
                .map_or_else(String::new, |owner| format!("{}, ", self.collection.quote(owner)));
            // As text, 1.5 and 1.50 would differ.
            let name = match (column.kind, self.collection.is_on_postgres) {
                (Kind::Decimal, false) => {
                    format!("CASE WHEN {name} LIKE '%.%' THEN rtrim(rtrim({name}, '0'), '.') ELSE {name} END")
                }
                _ => name,
            };
            match sql::execute(
                &format!(
                    "CREATE UNIQUE INDEX {} ON {table} ({within}{name})",
                    self.index("unique", &column.name)
                ),
                (),
            ) {
                Err(error) if error.code() == "SQL_UNIQUE" => {
                    return self.refuse(&column.name, "cannot be unique, since rows repeat a value");
                }
                created => created?,
            };
        }
        Ok(())
    }
}

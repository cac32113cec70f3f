//! Collections found in another application's database, whose schema is only read.

pub mod postgres;
mod sqlite;

use std::rc::Rc;

use toolyard_sdk::{Result, Value, sql};

use crate::collection::{Cast, Collection, Column, Fill, OnInsert, Reference};
use crate::config::{CollectionConfig, Config, invalid};
use crate::kind::Kind;
use crate::privacy::{self, Doubt, is_auth_table, is_secret_column, mentions};
use crate::sample::TimeColumn;

/// In `tables`, this stands for every table that is not named, read-only.
const ALL: &str = "*";

pub struct Table {
    /// With its schema, if that is not the role's own.
    name: String,
    bare_name: String,
    in_sql: String,
    shape: Shape,
    /// Or why it is withheld.
    fields: Result<Vec<Field>, String>,
    /// If not, it matters only for what a view could show of it.
    is_offered: bool,
    is_writable: bool,
    foreign_keys: Vec<ForeignKey>,
    on_insert: OnInsert,
}

struct ForeignKey {
    columns: Vec<String>,
    parent: String,
    /// Empty for the parent's key.
    parent_columns: Vec<String>,
}

enum Shape {
    Table,
    /// With its SQL.
    View(String),
}

struct Field {
    column: Column,
    /// From 1, or 0 if it is no part of the key.
    key_place: usize,
    is_generated: bool,
    is_readable: bool,
}

/// Differs whenever the schema does.
pub fn version() -> Result<i64> {
    if sql::is_postgres()? { postgres::version() } else { sqlite::version() }
}

/// A table, and what of it must not be shown.
struct Found<'a> {
    table: Table,
    config: &'a CollectionConfig,
    fields: Vec<Field>,
    hidden: Vec<String>,
    /// Why all of it is withheld.
    withheld: Option<String>,
    doubt: Option<Doubt>,
    is_named: bool,
}

fn has_name(names: &[String], name: &str) -> bool {
    names.iter().any(|listed| listed.eq_ignore_ascii_case(name))
}

pub fn collections(config: &Config, notes: &mut Vec<String>) -> Result<Vec<Collection>> {
    let tables = if sql::is_postgres()? { postgres::tables() } else { sqlite::tables() }?;
    let names: Vec<String> = tables.iter().map(|table| table.name.clone()).collect();
    let (bare_names, is_empty): (Vec<String>, _) =
        (tables.iter().map(|table| table.bare_name.clone()).collect(), !tables.iter().any(|table| table.is_offered));
    let named = config.tables.as_deref().unwrap_or_default();
    // A misspelt name would leave its table without the owner or the limits that were meant for it.
    if let Some(unknown) = config
        .collections
        .iter()
        .flat_map(|all| all.keys())
        .chain(named.iter().filter(|name| *name != ALL))
        .find(|name| !has_name(&names, name))
    {
        return Err(invalid(unknown, "is not a table of this database, and nothing is added to an existing database"));
    }
    if is_empty {
        notes.push("the database that `sql` names has no tables that may be read; check its path or URL".into());
    }
    let unconfigured = CollectionConfig::default();
    let config_of = |table: &Table| {
        config
            .collections
            .iter()
            .flatten()
            .find(|(name, _)| name.eq_ignore_ascii_case(&table.name))
            .map_or(&unconfigured, |(_, config)| config)
    };
    let names: Vec<&str> = bare_names.iter().map(String::as_str).collect();
    let found = |table: Table| Found::new(config_of(&table), has_name(named, &table.name), table, &names);
    let mut all = tables.into_iter().map(found).collect::<Result<Vec<_>>>()?;
    judge_views(&mut all);
    let time_columns: Rc<[TimeColumn]> = all.iter().flat_map(Found::time_columns).collect();
    all.retain(|found| found.table.is_offered);
    if named.is_empty() && !is_empty {
        notes.push(advice(&all));
    }

    let (mut collections, mut foreign_keys) = (Vec::new(), Vec::new());
    for mut found in all.into_iter().filter(|found| found.is_named || has_name(named, ALL)) {
        let name = &found.table.name;
        match (&found.withheld, found.doubt.filter(|_| !found.is_named)) {
            (Some(why), _) => notes.push(format!("`{name}` is withheld, because {why}")),
            (_, Some(doubt)) => {
                let what = if doubt == Doubt::Credentials { "credentials" } else { "permissions" };
                notes
                    .push(format!("`{name}` is withheld, because it may hold {what}; name it in `tables` to serve it"));
            }
            (None, None) => {
                let unasked = found.hidden.iter().filter(|column| !has_name(&found.config.hide, column));
                notes.extend(unasked.map(|column| format!("the column `{column}` of `{name}` is withheld, because it looks secret or may be made from one that is; list it under `expose` to serve it")));
                foreign_keys.push(std::mem::take(&mut found.table.foreign_keys));
                collections.push(found.into_collection(config.read_only, time_columns.clone())?);
            }
        }
    }
    for (child, keys) in foreign_keys.iter().enumerate() {
        collections[child].references = keys.iter().filter_map(|key| key.among(&collections, child)).collect();
    }
    Ok(collections)
}

/// A view may show whatever its tables hold, and those may be views too.
fn judge_views(all: &mut [Found]) {
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for index in 0..all.len() {
            let view = &all[index];
            let withheld = view.withheld.clone().or_else(|| view.leak(all));
            let doubt = view.doubt.or_else(|| view.sources(all).find_map(|source| source.doubt));
            has_changed |= (&withheld, doubt) != (&view.withheld, view.doubt);
            (all[index].withheld, all[index].doubt) = (withheld, doubt);
        }
    }
}

/// What to put in the config, when it names no table.
fn advice(all: &[Found]) -> String {
    let (plain, doubtful): (Vec<_>, Vec<_>) = all
        .iter()
        .filter(|found| found.withheld.is_none())
        .partition(|found| found.doubt.is_none() && found.hidden.is_empty());
    let list = |tables: &[&Found]| {
        tables.iter().map(|found| Value::from(&*found.table.name).to_string()).collect::<Vec<_>>().join(", ")
    };
    let mut advice = format!(
        "no table of this database is served until the plugin's `config` in toolyard.toml names it. \
         \"{ALL}\" serves them read-only. To serve these, for writing too, add: tables = [{}]",
        list(&plain)
    );
    if !doubtful.is_empty() {
        advice += &format!(" # Doubtful, since they may hold credentials or permissions: {}", list(&doubtful));
    }
    advice
}

/// SQLite's names ignore case, and PostgreSQL may have two that differ in nothing else.
fn position<'a>(mut names: impl Iterator<Item = &'a String>, wanted: &str) -> Result<Option<usize>> {
    let ignores_case = !sql::is_postgres()?;
    Ok(names.position(|name| name == wanted || ignores_case && name.eq_ignore_ascii_case(wanted)))
}

impl ForeignKey {
    /// None if any part of it is withheld, since a join would show that part.
    fn among(&self, collections: &[Collection], child: usize) -> Option<Reference> {
        let parent = position(collections.iter().map(|other| &other.table), &self.parent).ok()??;
        let indexes = |table: usize, names: &[String]| -> Option<Vec<usize>> {
            let known = collections[table].columns.iter().map(|column| &column.name);
            names.iter().map(|name| position(known.clone(), name).ok()?).collect()
        };
        let own = indexes(child, &self.columns)?;
        let others = match self.parent_columns.is_empty() {
            true => collections[parent].key.clone(),
            false => indexes(parent, &self.parent_columns)?,
        };
        (own.len() == others.len()).then(|| Reference { parent, columns: own.into_iter().zip(others).collect() })
    }
}

impl<'a> Found<'a> {
    fn new(config: &'a CollectionConfig, is_named: bool, mut table: Table, all: &[&str]) -> Result<Self> {
        let fields = std::mem::replace(&mut table.fields, Ok(Vec::new()));
        let columns = fields.iter().flatten().map(|field| (&*field.column.name, field.column.kind));
        let is_plain = privacy::is_plain_accounts_table(&table.bare_name, columns);
        let fields =
            if is_auth_table(&table.bare_name, all) && !is_plain { Err("it is an auth table".into()) } else { fields };
        let holds_credentials = privacy::doubt_about(&table.bare_name) == Some(Doubt::Credentials);
        // A view can take a secret out of JSON by its name.
        let names_a_secret = matches!(&table.shape, Shape::View(sql) if sql.split('\'').skip(1).step_by(2).any(|text| is_secret_column(text, Kind::Text)));
        let doubt =
            privacy::doubt_about(&table.bare_name).or((is_plain || names_a_secret).then_some(Doubt::Credentials));
        let (withheld, fields) = (fields.as_ref().err().cloned(), fields.unwrap_or_default());
        let named: Vec<String> = fields.iter().map(|field| field.column.name.clone()).collect();
        if let Some(unknown) = config
            .hide
            .iter()
            .chain(&config.expose)
            .chain(&config.owner)
            .find(|name| withheld.is_none() && !has_name(&named, name))
        {
            return Err(invalid(
                &table.name,
                format_args!("names the column `{unknown}`, which the table does not have"),
            ));
        }
        if !config.columns.is_empty() {
            return Err(invalid(&table.name, "has `columns`, but those of an existing database are its own"));
        }
        let is_hidden = |field: &&Field| {
            has_name(&config.hide, &field.column.name)
                || (is_secret_column(&field.column.name, field.column.kind)
                    || holds_credentials && privacy::is_credential_column(&field.column.name))
                    && !has_name(&config.expose, &field.column.name)
        };
        // A generated column could be made from a hidden one.
        let has_hidden = fields.iter().any(|field| is_hidden(&field));
        let is_hidden = |field: &&Field| {
            is_hidden(field) || has_hidden && field.is_generated && !has_name(&config.expose, &field.column.name)
        };
        let hidden: Vec<String> = fields.iter().filter(is_hidden).map(|field| field.column.name.clone()).collect();
        let withheld = withheld.or((hidden.len() == fields.len()).then(|| "all of its columns look secret".into()));
        Ok(Self { table, config, fields, hidden, withheld, doubt, is_named })
    }

    fn time_columns(&self) -> impl Iterator<Item = TimeColumn> {
        let columns =
            self.fields.iter().map(|field| &field.column).filter(|_| matches!(self.table.shape, Shape::Table));
        let is_for_times = |column: &&Column| {
            column.kind.is_stored_time()
                || matches!(column.kind, Kind::Integer | Kind::Text) && column.is_time_by_name()
        };
        let table_in_sql = &self.table.in_sql;
        columns.filter(is_for_times).map(|Column { name, kind, .. }| TimeColumn {
            table_in_sql: table_in_sql.clone(),
            name: name.clone(),
            kind: *kind,
        })
    }

    /// What this reads from, if it is a view.
    fn sources<'s>(&'s self, all: &'s [Self]) -> impl Iterator<Item = &'s Self> {
        let is_read =
            |source: &&Self| matches!(&self.table.shape, Shape::View(sql) if mentions(sql, &source.table.bare_name));
        all.iter().filter(|source| source.table.name != self.table.name).filter(is_read)
    }

    /// What this view could show that its tables do not.
    fn leak(&self, all: &[Self]) -> Option<String> {
        let Shape::View(sql) = &self.table.shape else { return None };
        self.sources(all).find_map(|source| {
            // `*` can bring a column in under another name, through a list of names or a UNION.
            let takes_all = sql.to_lowercase().replace(' ', "").replace("count(*)", "").contains('*');
            let reason = match () {
                () if source.withheld.is_some() => "which is withheld",
                () if source.hidden.iter().any(|column| takes_all || mentions(sql, column)) => {
                    "and may show its withheld columns"
                }
                () if source.config.owner.is_some() && self.config.owner.is_none() => {
                    "whose rows have owners; give it an `owner` too"
                }
                () => return None,
            };
            Some(format!("it is a view onto `{}`, {reason}", source.table.name))
        })
    }

    fn into_collection(self, is_read_only: bool, time_columns: Rc<[TimeColumn]>) -> Result<Collection> {
        let Self { table, config, mut fields, hidden, is_named, .. } = self;
        for Field { column, .. } in &mut fields {
            let may_be_json = matches!(column.kind, Kind::Json | Kind::Array | Kind::Text | Kind::Any | Kind::Blob);
            column.may_hold_secrets = may_be_json && !has_name(&config.expose, &column.name);
        }
        let key_size = fields.iter().filter(|field| field.key_place > 0).count();
        let is_owner = |field: &&mut Field| {
            config.owner.as_ref().is_some_and(|owner| field.column.name.eq_ignore_ascii_case(owner))
        };
        let owner = fields.iter_mut().find(is_owner).map(|Field { column, .. }| {
            column.fill = Fill::Automatic;
            (column.name.clone(), if column.cast == Cast::UuidAsHex { Kind::Text } else { column.kind })
        });
        fields.retain(|field| field.is_readable && !hidden.contains(&field.column.name));
        let key: Option<Vec<usize>> =
            (1..=key_size).map(|place| fields.iter().position(|field| field.key_place == place)).collect();
        Ok(Collection {
            name: String::new(),
            table: table.name,
            in_sql: table.in_sql,
            is_declared: false,
            is_view: matches!(table.shape, Shape::View(_)),
            is_on_postgres: sql::is_postgres()?,
            description: config.description.clone(),
            columns: fields.into_iter().map(|field| field.column).collect(),
            key: key.unwrap_or_default(),
            owner_kind: owner.as_ref().map_or(Kind::Text, |(_, kind)| *kind),
            owner: owner.map(|(name, _)| name),
            is_read_only: is_read_only || config.read_only || !table.is_writable || !is_named,
            references: Vec::new(),
            on_insert: table.on_insert,
            time_columns,
        })
    }
}

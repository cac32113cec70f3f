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
    /// The table's name, with its schema if that is not the role's own.
    name: String,
    bare_name: String,
    in_sql: String,
    shape: Shape,
    /// The table's columns, or why the table is withheld.
    fields: Result<Vec<Field>, String>,
    /// Whether the table can be served. Any other matters only for what a view could show of it.
    is_offered: bool,
    is_writable: bool,
    foreign_keys: Vec<ForeignKey>,
    on_insert: OnInsert,
}

struct ForeignKey {
    columns: Vec<String>,
    parent: String,
    /// Empty if the foreign key refers to the parent's primary key.
    parent_columns: Vec<String>,
}

enum Shape {
    Table,
    /// A view, with its SQL.
    View(String),
}

struct Field {
    column: Column,
    /// The column's place in the key, from 1, or 0 if it is no part of the key.
    key_place: usize,
    is_generated: bool,
    is_readable: bool,
}

/// A number that changes whenever the schema does.
pub fn version() -> Result<i64> {
    if sql::is_postgres()? {
        postgres::version()
    } else {
        sqlite::version()
    }
}

/// A table, and what of it must not be shown.
struct Candidate<'a> {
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
    let tables = if sql::is_postgres()? {
        postgres::tables()
    } else {
        sqlite::tables()
    }?;
    let names: Vec<String> = tables.iter().map(|table| table.name.clone()).collect();
    let bare_names: Vec<String> = tables.iter().map(|table| table.bare_name.clone()).collect();
    let is_empty = !tables.iter().any(|table| table.is_offered);
    let named = config.tables.as_deref().unwrap_or_default();
    // A misspelt name would leave its table without the owner or the limits that were meant for it.
    let configured = config.collections.iter().flat_map(|all| all.keys());
    let listed = named.iter().filter(|name| *name != ALL);
    if let Some(unknown) = configured.chain(listed).find(|name| !has_name(&names, name)) {
        return Err(invalid(
            unknown,
            "is not a table of this database, and nothing is added to an existing database",
        ));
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
    let candidate = |table: Table| Candidate::new(config_of(&table), has_name(named, &table.name), table, &names);
    let mut all = tables.into_iter().map(candidate).collect::<Result<Vec<_>>>()?;
    propagate_to_views(&mut all);
    let time_columns: Rc<[TimeColumn]> = all.iter().flat_map(Candidate::time_columns).collect();
    all.retain(|candidate| candidate.table.is_offered);
    if named.is_empty() && !is_empty {
        notes.push(advice(&all));
    }

    let mut collections = Vec::new();
    let mut foreign_keys = Vec::new();
    for mut candidate in all
        .into_iter()
        .filter(|candidate| candidate.is_named || has_name(named, ALL))
    {
        let name = &candidate.table.name;
        match (&candidate.withheld, candidate.doubt.filter(|_| !candidate.is_named)) {
            (Some(why), _) => notes.push(format!("`{name}` is withheld, because {why}")),
            (_, Some(doubt)) => {
                let what = if doubt == Doubt::Credentials {
                    "credentials"
                } else {
                    "permissions"
                };
                notes.push(format!(
                    "`{name}` is withheld, because it may hold {what}; name it in `tables` to serve it"
                ));
            }
            (None, None) => {
                let unasked = candidate
                    .hidden
                    .iter()
                    .filter(|column| !has_name(&candidate.config.hide, column));
                notes.extend(unasked.map(|column| format!("the column `{column}` of `{name}` is withheld, because it looks secret or may be made from one that is; list it under `expose` to serve it")));
                foreign_keys.push(std::mem::take(&mut candidate.table.foreign_keys));
                collections.push(candidate.into_collection(config.read_only, time_columns.clone())?);
            }
        }
    }
    for (child, keys) in foreign_keys.iter().enumerate() {
        collections[child].references = keys.iter().filter_map(|key| key.among(&collections, child)).collect();
    }
    Ok(collections)
}

/// Passes what is withheld or doubtful on to views. Views may read other views, so this repeats until nothing changes.
fn propagate_to_views(all: &mut [Candidate]) {
    let mut has_changed = true;
    while has_changed {
        has_changed = false;
        for index in 0..all.len() {
            let view = &all[index];
            let withheld = view.withheld.clone().or_else(|| view.leak(all));
            let doubt = view.doubt.or_else(|| view.sources(all).find_map(|source| source.doubt));
            has_changed |= (&withheld, doubt) != (&view.withheld, view.doubt);
            all[index].withheld = withheld;
            all[index].doubt = doubt;
        }
    }
}

/// What to put in the config, when it names no table.
fn advice(all: &[Candidate]) -> String {
    let (plain, doubtful): (Vec<_>, Vec<_>) = all
        .iter()
        .filter(|candidate| candidate.withheld.is_none())
        .partition(|candidate| candidate.doubt.is_none() && candidate.hidden.is_empty());
    let list = |tables: &[&Candidate]| {
        tables
            .iter()
            .map(|candidate| Value::from(&*candidate.table.name).to_string())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let mut advice = format!(
        "no table of this database is served until the plugin's `config` in toolyard.toml names it. \
         \"{ALL}\" serves them read-only. To serve these, for writing too, add: tables = [{}]",
        list(&plain)
    );
    if !doubtful.is_empty() {
        advice += &format!(
            " # Doubtful, since they may hold credentials or permissions: {}",
            list(&doubtful)
        );
    }
    advice
}

/// SQLite's names ignore case, and PostgreSQL may have two that differ in nothing else.
fn position<'a>(mut names: impl Iterator<Item = &'a String>, wanted: &str) -> Result<Option<usize>> {
    let ignores_case = !sql::is_postgres()?;
    Ok(names.position(|name| name == wanted || ignores_case && name.eq_ignore_ascii_case(wanted)))
}

impl ForeignKey {
    /// Finds the key's columns among the collections. It gives `None` if any is withheld, since a join would show it.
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
        (own.len() == others.len()).then(|| Reference {
            parent,
            columns: own.into_iter().zip(others).collect(),
        })
    }
}

impl<'a> Candidate<'a> {
    fn new(config: &'a CollectionConfig, is_named: bool, mut table: Table, all: &[&str]) -> Result<Self> {
        let fields = std::mem::replace(&mut table.fields, Ok(Vec::new()));
        let columns = fields
            .iter()
            .flatten()
            .map(|field| (&*field.column.name, field.column.kind));
        let is_plain = privacy::is_plain_accounts_table(&table.bare_name, columns);
        let fields = if is_auth_table(&table.bare_name, all) && !is_plain {
            Err("it is an auth table".into())
        } else {
            fields
        };
        let holds_credentials = privacy::doubt_about(&table.bare_name) == Some(Doubt::Credentials);
        // A view can take a secret out of JSON by its name.
        let names_a_secret = matches!(&table.shape, Shape::View(sql) if sql.split('\'').skip(1).step_by(2).any(|text| is_secret_column(text, Kind::Text)));
        let doubt =
            privacy::doubt_about(&table.bare_name).or((is_plain || names_a_secret).then_some(Doubt::Credentials));
        let withheld = fields.as_ref().err().cloned();
        let fields = fields.unwrap_or_default();
        let named: Vec<String> = fields.iter().map(|field| field.column.name.clone()).collect();
        let mut configured = config.hide.iter().chain(&config.expose).chain(&config.owner);
        if withheld.is_none()
            && let Some(unknown) = configured.find(|name| !has_name(&named, name))
        {
            return Err(invalid(
                &table.name,
                format_args!("names the column `{unknown}`, which the table does not have"),
            ));
        }
        if !config.columns.is_empty() {
            return Err(invalid(
                &table.name,
                "has `columns`, but those of an existing database are its own",
            ));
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
        let hidden: Vec<String> = fields
            .iter()
            .filter(is_hidden)
            .map(|field| field.column.name.clone())
            .collect();
        let withheld = withheld.or((hidden.len() == fields.len()).then(|| "all of its columns look secret".into()));
        Ok(Self {
            table,
            config,
            fields,
            hidden,
            withheld,
            doubt,
            is_named,
        })
    }

    fn time_columns(&self) -> impl Iterator<Item = TimeColumn> {
        let columns = self
            .fields
            .iter()
            .map(|field| &field.column)
            .filter(|_| matches!(self.table.shape, Shape::Table));
        let is_for_times = |column: &&Column| {
            column.kind.is_stored_time()
                || matches!(column.kind, Kind::Integer | Kind::Text) && column.is_time_by_name()
        };
        let table_in_sql = &self.table.in_sql;
        columns
            .filter(is_for_times)
            .map(|Column { name, kind, .. }| TimeColumn {
                table_in_sql: table_in_sql.clone(),
                name: name.clone(),
                kind: *kind,
            })
    }

    /// The tables that this one reads from, if it is a view.
    fn sources<'s>(&'s self, all: &'s [Self]) -> impl Iterator<Item = &'s Self> {
        let is_read =
            |source: &&Self| matches!(&self.table.shape, Shape::View(sql) if mentions(sql, &source.table.bare_name));
        all.iter()
            .filter(|source| source.table.name != self.table.name)
            .filter(is_read)
    }

    /// What this view could show that its tables do not.
    fn leak(&self, all: &[Self]) -> Option<String> {
        let Shape::View(sql) = &self.table.shape else {
            return None;
        };
        self.sources(all).find_map(|source| {
            // `*` can bring a column in under another name, through a list of names or a UNION.
            let takes_all = sql
                .to_lowercase()
                .replace(' ', "")
                .replace("count(*)", "")
                .contains('*');
            let reason = if source.withheld.is_some() {
                "which is withheld"
            } else if source.hidden.iter().any(|column| takes_all || mentions(sql, column)) {
                "and may show its withheld columns"
            } else if source.config.owner.is_some() && self.config.owner.is_none() {
                "whose rows have owners; give it an `owner` too"
            } else {
                return None;
            };
            Some(format!("it is a view onto `{}`, {reason}", source.table.name))
        })
    }

    fn into_collection(self, is_read_only: bool, time_columns: Rc<[TimeColumn]>) -> Result<Collection> {
        let Self {
            table,
            config,
            mut fields,
            hidden,
            is_named,
            ..
        } = self;
        for Field { column, .. } in &mut fields {
            let may_be_json = matches!(
                column.kind,
                Kind::Json | Kind::Array | Kind::Text | Kind::Any | Kind::Blob
            );
            column.may_hold_secrets = may_be_json && !has_name(&config.expose, &column.name);
        }
        let key_size = fields.iter().filter(|field| field.key_place > 0).count();
        let is_owner = |field: &&mut Field| {
            config
                .owner
                .as_ref()
                .is_some_and(|owner| field.column.name.eq_ignore_ascii_case(owner))
        };
        let mut owner = None;
        let mut owner_kind = Kind::Text;
        if let Some(Field { column, .. }) = fields.iter_mut().find(is_owner) {
            column.fill = Fill::Automatic;
            owner = Some(column.name.clone());
            owner_kind = if column.cast == Cast::UuidAsHex {
                Kind::Text
            } else {
                column.kind
            };
        }
        fields.retain(|field| field.is_readable && !hidden.contains(&field.column.name));
        let key: Option<Vec<usize>> = (1..=key_size)
            .map(|place| fields.iter().position(|field| field.key_place == place))
            .collect();
        Ok(Collection {
            name: String::new(),
            table: table.name,
            in_sql: table.in_sql,
            is_declared: false,
            is_the_example: false,
            is_view: matches!(table.shape, Shape::View(_)),
            is_on_postgres: sql::is_postgres()?,
            description: config.description.clone(),
            columns: fields.into_iter().map(|field| field.column).collect(),
            key: key.unwrap_or_default(),
            owner_kind,
            owner,
            is_read_only: is_read_only || config.read_only || !table.is_writable || !is_named,
            references: Vec::new(),
            on_insert: table.on_insert,
            time_columns,
        })
    }
}

//! Collections found in another application's database, whose schema is only read.

pub mod postgres;
mod sqlite;

use toolyard_sdk::{Result, sql};

use crate::collection::{Collection, Column, Fill};
use crate::config::{CollectionConfig, Config, invalid};
use crate::kind::Kind;
use crate::privacy::{is_auth_table, is_secret_column, mentions};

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
}

fn has_name(names: &[String], name: &str) -> bool {
    names.iter().any(|listed| listed.eq_ignore_ascii_case(name))
}

pub fn collections(config: &Config, notes: &mut Vec<String>) -> Result<Vec<Collection>> {
    let tables = if sql::is_postgres()? { postgres::tables() } else { sqlite::tables() }?;
    let names: Vec<String> = tables.iter().map(|table| table.name.clone()).collect();
    let (bare_names, is_empty): (Vec<String>, _) =
        (tables.iter().map(|table| table.bare_name.clone()).collect(), !tables.iter().any(|table| table.is_offered));
    // A misspelt name would leave its table without the owner or the limits that were meant for it.
    if let Some(unknown) = config
        .collections
        .iter()
        .flat_map(|all| all.keys())
        .chain(config.tables.iter().flatten())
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
    let mut all =
        tables.into_iter().map(|table| Found::new(config_of(&table), table, &names)).collect::<Result<Vec<_>>>()?;
    while let Some((index, why)) = all
        .iter()
        .enumerate()
        .filter(|(_, view)| view.withheld.is_none())
        .find_map(|(index, view)| Some((index, view.leak(&all)?)))
    {
        all[index].withheld = Some(why);
    }

    let mut collections = Vec::new();
    for found in all.into_iter().filter(|found| {
        found.table.is_offered && config.tables.as_ref().is_none_or(|only| has_name(only, &found.table.name))
    }) {
        let name = &found.table.name;
        match &found.withheld {
            Some(why) => notes.push(format!("`{name}` is withheld, because {why}")),
            None => {
                let unasked = found.hidden.iter().filter(|column| !has_name(&found.config.hide, column));
                notes.extend(unasked.map(|column| format!("the column `{column}` of `{name}` is withheld, because it looks secret or may be made from one that is; list it under `expose` to serve it")));
                collections.push(found.into_collection(config.read_only)?);
            }
        }
    }
    Ok(collections)
}

impl<'a> Found<'a> {
    fn new(config: &'a CollectionConfig, mut table: Table, all: &[&str]) -> Result<Self> {
        let fields = std::mem::replace(&mut table.fields, Ok(Vec::new()));
        let fields = if is_auth_table(&table.bare_name, all) { Err("it is an auth table".into()) } else { fields };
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
                || is_secret_column(&field.column.name, field.column.kind)
                    && !has_name(&config.expose, &field.column.name)
        };
        // A generated column could be made from a hidden one.
        let has_hidden = fields.iter().any(|field| is_hidden(&field));
        let is_hidden = |field: &&Field| {
            is_hidden(field) || has_hidden && field.is_generated && !has_name(&config.expose, &field.column.name)
        };
        let hidden: Vec<String> = fields.iter().filter(is_hidden).map(|field| field.column.name.clone()).collect();
        let withheld = withheld.or((hidden.len() == fields.len()).then(|| "all of its columns look secret".into()));
        Ok(Self { table, config, fields, hidden, withheld })
    }

    /// What this view could show that its tables do not.
    fn leak(&self, all: &[Self]) -> Option<String> {
        let Shape::View(sql) = &self.table.shape else { return None };
        all.iter()
            .filter(|source| source.table.name != self.table.name && mentions(sql, &source.table.bare_name))
            .find_map(|source| {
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

    fn into_collection(self, is_read_only: bool) -> Result<Collection> {
        let Self { table, config, mut fields, hidden, .. } = self;
        let key_size = fields.iter().filter(|field| field.key_place > 0).count();
        let is_owner = |field: &&mut Field| {
            config.owner.as_ref().is_some_and(|owner| field.column.name.eq_ignore_ascii_case(owner))
        };
        let owner = fields.iter_mut().find(is_owner).map(|Field { column, .. }| {
            column.fill = Fill::Automatic;
            (column.name.clone(), column.kind)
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
            is_read_only: is_read_only || config.read_only || !table.is_writable,
        })
    }
}

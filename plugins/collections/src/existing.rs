//! Collections found in another application's database, whose schema is only read.

use toolyard_sdk::{Result, data, sql};

use crate::collection::{Collection, Column, Fill};
use crate::config::{CollectionConfig, Config, invalid};
use crate::kind::Kind;
use crate::privacy::{is_auth_table, is_secret_column, mentions};

#[data]
struct Table {
    name: String,
    kind: String,
    has_no_rowid: bool,
    sql: String,
}

#[data]
struct Field {
    name: String,
    declared: String,
    not_null: bool,
    has_default: bool,
    key_place: usize,
    /// 2 and 3 are generated columns.
    hidden: u8,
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
    let tables: Vec<Table> = sql::all(
        "SELECT list.name, list.type AS kind, list.wr AS has_no_rowid, coalesce(schema.sql, '') AS sql
         FROM pragma_table_list AS list JOIN sqlite_schema AS schema ON schema.name = list.name AND schema.type IN ('table', 'view')
         WHERE list.schema = 'main' AND substr(list.name, 1, 7) <> 'sqlite_' ORDER BY list.name",
        (),
    )?;
    let names: Vec<String> = tables.iter().map(|table| table.name.clone()).collect();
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
    if names.is_empty() {
        notes.push("the database that `sql` names has no tables; check its path".into());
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
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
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
        found.table.kind != "shadow" && config.tables.as_ref().is_none_or(|only| has_name(only, &found.table.name))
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
    fn new(config: &'a CollectionConfig, table: Table, all: &[&str]) -> Result<Self> {
        const FIELDS: &str = r#"SELECT name, type AS declared, "notnull" AS not_null, dflt_value IS NOT NULL AS has_default, pk AS key_place, hidden FROM pragma_table_xinfo($1)"#;
        let fields = match &*table.kind {
            _ if is_auth_table(&table.name, all) => Err("it is an auth table".into()),
            "virtual" | "shadow" => Err("it is a virtual table, which may index any other".into()),
            _ => sql::all::<Field>(FIELDS, (&table.name,)).map_err(|error| format!("it cannot be read: {error}")),
        };
        let (withheld, fields) = (fields.as_ref().err().cloned(), fields.unwrap_or_default());
        let named: Vec<String> = fields.iter().map(|field| field.name.clone()).collect();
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
            has_name(&config.hide, &field.name)
                || is_secret_column(&field.name, Kind::of_declared(&field.declared))
                    && !has_name(&config.expose, &field.name)
        };
        // A generated column could be made from a hidden one.
        let has_hidden = fields.iter().any(|field| is_hidden(&field));
        let is_hidden = |field: &&Field| {
            is_hidden(field) || has_hidden && field.hidden > 1 && !has_name(&config.expose, &field.name)
        };
        let hidden: Vec<String> = fields.iter().filter(is_hidden).map(|field| field.name.clone()).collect();
        let withheld = withheld.or((hidden.len() == fields.len()).then(|| "all of its columns look secret".into()));
        Ok(Self { table, config, fields, hidden, withheld })
    }

    /// What this view could show that its tables do not.
    fn leak(&self, all: &[Self]) -> Option<String> {
        let sql = Some(&self.table.sql).filter(|_| self.table.kind == "view")?;
        all.iter().filter(|source| source.table.name != self.table.name && mentions(sql, &source.table.name)).find_map(
            |source| {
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
            },
        )
    }

    fn into_collection(self, is_read_only: bool) -> Result<Collection> {
        let Self { table, config, mut fields, hidden, .. } = self;
        let key_size = fields.iter().filter(|field| field.key_place > 0).count();
        let owner = config
            .owner
            .as_ref()
            .and_then(|owner| fields.iter().find(|field| field.name.eq_ignore_ascii_case(owner)))
            .map(|field| field.name.clone());
        fields.retain(|field| !hidden.contains(&field.name));
        let column = |field: &Field| {
            let is_rowid = field.key_place > 0
                && key_size == 1
                && !table.has_no_rowid
                && field.declared.eq_ignore_ascii_case("INTEGER");
            // SQLite would take a NULL in a key, and that row could never be addressed.
            let is_nullable = !field.not_null && field.key_place == 0;
            let fill = match () {
                () if field.hidden > 1 || owner.as_ref() == Some(&field.name) => Fill::Automatic,
                () if is_nullable || field.has_default || is_rowid => Fill::Optional,
                () => Fill::Required,
            };
            Column { is_nullable, ..Column::new(&field.name, Kind::of_declared(&field.declared), fill) }
        };
        let key: Option<Vec<usize>> =
            (1..=key_size).map(|place| fields.iter().position(|field| field.key_place == place)).collect();
        let (columns, description) = (fields.iter().map(column).collect(), config.description.clone());
        Ok(Collection {
            name: String::new(),
            table: table.name,
            description,
            columns,
            key: key.unwrap_or_default(),
            owner,
            is_read_only: is_read_only || config.read_only,
        })
    }
}

//! An application's tables as tools: five for each collection, and one for questions across them.

mod collection;
mod config;
mod constraints;
mod contains;
mod decimal;
mod declared;
mod existing;
mod filter;
mod json_secrets;
mod kind;
mod operand;
mod privacy;
mod query;
mod row;
mod rows;
mod sample;
mod storing;
mod time;
mod time_sql;
mod tools;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use collection::Collection;
use config::Config;
use toolyard_sdk::{DynamicTools, Error, Result, ToolList, ToolOutput, Wants, log, sql};

/// How soon the tools follow a change to another application's schema.
const SCHEMA_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// How long a PostgreSQL table is assumed to be unchanged, since checking reads the whole catalog.
const TABLE_TTL: Duration = Duration::from_secs(1);

struct Schema {
    collections: Vec<Collection>,
    /// What is withheld, and why.
    notes: Vec<String>,
    /// The schema version of another application's database. Declared collections have none, as only the config
    /// changes them.
    version: Option<i64>,
    checked: Cell<Instant>,
}

thread_local!(static SCHEMA: RefCell<Option<Rc<Schema>>> = const { RefCell::new(None) });

/// The collections as they are now.
fn current_schema() -> Result<Rc<Schema>> {
    if let Some(schema) = SCHEMA.with_borrow(Clone::clone)
        && (schema.version.is_none() || schema.version == Some(existing::version()?))
    {
        schema.checked.set(Instant::now());
        return Ok(schema);
    }
    let config = toolyard_sdk::config::<Config>()?;
    let mut notes = Vec::new();
    let declares_columns = config
        .collections
        .iter()
        .flatten()
        .any(|(_, collection)| !collection.columns.is_empty());
    let is_declared =
        sql::database()?.own || declares_columns && sql::is_postgres()? && existing::postgres::is_free_to_use()?;
    let version = if is_declared { None } else { Some(existing::version()?) };
    let mut collections = if version.is_none() {
        declared::collections(&config, &mut notes)?
    } else {
        existing::collections(&config, &mut notes)?
    };
    collection::name_tools(&mut collections);
    // Only new notes are logged here. `init` logs those of the first reading.
    if let Some(before) = SCHEMA.with_borrow(Clone::clone) {
        for note in notes.iter().filter(|note| !before.notes.contains(note)) {
            log::warn(note);
        }
    }
    let schema = Rc::new(Schema {
        collections,
        notes,
        version,
        checked: Instant::now().into(),
    });
    SCHEMA.set(Some(schema.clone()));
    Ok(schema)
}

fn init() -> Result<()> {
    let schema = current_schema()?;
    for note in &schema.notes {
        log::warn(note);
    }
    if schema.version.is_none() {
        declared::migrate(&schema.collections)
    } else {
        Ok(())
    }
}

fn list() -> Result<ToolList> {
    let schema = current_schema()?;
    let query = (!schema.collections.is_empty()).then(|| query::describe(&schema.collections));
    Ok(ToolList {
        tools: schema
            .collections
            .iter()
            .flat_map(tools::describe)
            .chain(query)
            .collect(),
        refresh: schema.version.map(|_| SCHEMA_CHECK_INTERVAL),
    })
}

fn call(tool: &str, arguments: &str) -> Result<ToolOutput> {
    // A view that was redefined to show passwords must not be served from memory.
    let is_fresh = |schema: &Rc<Schema>| {
        tool != query::NAME
            && schema.version.is_some()
            && schema.checked.get().elapsed() < TABLE_TTL
            && schema
                .find(tool)
                .is_some_and(|(_, collection)| collection.is_on_postgres && !collection.is_view)
    };
    let Some(recent) = SCHEMA.with_borrow(Clone::clone).filter(is_fresh) else {
        return run(&*current_schema()?, tool, arguments);
    };
    match run(&recent, tool, arguments) {
        // Nothing was written, and the table may have changed.
        Err(error) if matches!(error.code(), "INVALID_ARGUMENTS" | "SQL_ERROR") => {
            let now = current_schema()?;
            if now.version == recent.version {
                Err(error)
            } else {
                run(&now, tool, arguments)
            }
        }
        result => result,
    }
}

impl Schema {
    /// A tool's verb, and its collection.
    fn find<'a>(&self, tool: &'a str) -> Option<(&'a str, &Collection)> {
        let (verb, name) = tool.split_once('_')?;
        Some((
            verb,
            self.collections.iter().find(|collection| collection.name == name)?,
        ))
    }
}

#[derive(toolyard_sdk::serde::Deserialize)]
#[serde(crate = "toolyard_sdk::serde")]
struct Arguments<'a> {
    #[serde(default)]
    id: toolyard_sdk::Value,
    #[serde(default, borrow)]
    fields: rows::Fields<'a>,
}

fn run(schema: &Schema, tool: &str, arguments: &str) -> Result<ToolOutput> {
    if tool == query::NAME {
        return query::run(&schema.collections, &serde_json::from_str(arguments)?);
    }
    let gone = || Error::not_found(format!("{tool} no longer exists; list the tools again"));
    let (verb, collection) = schema.find(tool).ok_or_else(gone)?;
    let Arguments { id, fields } = serde_json::from_str(arguments)?;
    match verb {
        "list" => rows::list(collection, &serde_json::from_str(arguments)?),
        _ if collection.key.is_empty() => Err(gone()),
        "get" => rows::get(collection, &id),
        _ if collection.is_read_only => Err(gone()),
        "create" => rows::create(collection, &fields),
        "update" => rows::update(collection, &id, &fields),
        "delete" => rows::delete(collection, &id),
        _ => Err(gone()),
    }
}

toolyard_sdk::plugin! {
    dynamic_tools: DynamicTools { list, call },
    init: init,
    wants: Wants::new().sql(),
}

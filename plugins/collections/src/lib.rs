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
const SCHEMA_CHECK: Duration = Duration::from_secs(5);

/// How long a table of PostgreSQL's is taken to be as it was. Finding out reads all of its catalog.
const TABLE_TRUST: Duration = Duration::from_secs(1);

struct Known {
    collections: Vec<Collection>,
    /// What is withheld, and why.
    notes: Vec<String>,
    /// Another application's schema version. Ours changes only with the config.
    version: Option<i64>,
    checked: Cell<Instant>,
}

thread_local!(static KNOWN: RefCell<Option<Rc<Known>>> = const { RefCell::new(None) });

/// The collections as they are now.
fn known() -> Result<Rc<Known>> {
    if let Some(known) = KNOWN.with_borrow(Clone::clone)
        && (known.version.is_none() || known.version == Some(existing::version()?))
    {
        known.checked.set(Instant::now());
        return Ok(known);
    }
    let (config, mut notes) = (toolyard_sdk::config::<Config>()?, Vec::new());
    let declares_columns = config.collections.iter().flatten().any(|(_, collection)| !collection.columns.is_empty());
    let is_declared =
        sql::database()?.own || declares_columns && sql::is_postgres()? && existing::postgres::is_free_to_use()?;
    let version = (!is_declared).then(existing::version).transpose()?;
    let mut collections = if version.is_none() {
        declared::collections(&config, &mut notes)?
    } else {
        existing::collections(&config, &mut notes)?
    };
    collection::name_tools(&mut collections);
    // `init` has logged what was withheld at the start.
    KNOWN.with_borrow(|before| {
        notes
            .iter()
            .filter(|note| before.as_ref().is_some_and(|before| !before.notes.contains(note)))
            .for_each(log::warn)
    });
    let known = Rc::new(Known { collections, notes, version, checked: Instant::now().into() });
    KNOWN.set(Some(known.clone()));
    Ok(known)
}

fn init() -> Result<()> {
    let known = known()?;
    known.notes.iter().for_each(log::warn);
    if known.version.is_none() { declared::migrate(&known.collections) } else { Ok(()) }
}

fn list() -> Result<ToolList> {
    let known = known()?;
    let query = (!known.collections.is_empty()).then(|| query::describe(&known.collections));
    Ok(ToolList {
        tools: known.collections.iter().flat_map(tools::describe).chain(query).collect(),
        refresh: known.version.map(|_| SCHEMA_CHECK),
    })
}

fn call(tool: &str, arguments: &str) -> Result<ToolOutput> {
    // A view that was redefined to show passwords must not be served from memory.
    let is_trusted = |known: &Rc<Known>| {
        tool != query::NAME
            && known.version.is_some()
            && known.checked.get().elapsed() < TABLE_TRUST
            && known.find(tool).is_some_and(|(_, collection)| collection.is_on_postgres && !collection.is_view)
    };
    let Some(recent) = KNOWN.with_borrow(Clone::clone).filter(is_trusted) else {
        return run(&*known()?, tool, arguments);
    };
    run(&recent, tool, arguments).or_else(|error| match error.code() {
        // Nothing was written, and the table may have changed.
        "INVALID_ARGUMENTS" | "SQL_ERROR" => Some(known()?)
            .filter(|now| now.version != recent.version)
            .map_or(Err(error), |now| run(&now, tool, arguments)),
        _ => Err(error),
    })
}

impl Known {
    /// A tool's verb, and its collection.
    fn find<'a>(&self, tool: &'a str) -> Option<(&'a str, &Collection)> {
        let (verb, name) = tool.split_once('_')?;
        Some((verb, self.collections.iter().find(|collection| collection.name == name)?))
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

fn run(known: &Known, tool: &str, arguments: &str) -> Result<ToolOutput> {
    if tool == query::NAME {
        return query::run(&known.collections, &serde_json::from_str(arguments)?);
    }
    let gone = || Error::not_found(format!("{tool} no longer exists; list the tools again"));
    let ((verb, collection), Arguments { id, fields }) =
        (known.find(tool).ok_or_else(gone)?, serde_json::from_str(arguments)?);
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

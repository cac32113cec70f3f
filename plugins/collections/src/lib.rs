//! An application's tables as tools: five for each collection.

mod collection;
mod config;
mod constraints;
mod declared;
mod existing;
mod filter;
mod kind;
mod privacy;
mod rows;
mod tools;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use collection::Collection;
use config::Config;
use toolyard_sdk::{DynamicTools, Error, Result, ToolList, ToolOutput, Wants, log, serde_json, sql};

/// How soon the tools follow a change to another application's schema.
const SCHEMA_CHECK: Duration = Duration::from_secs(5);

struct Known {
    collections: Vec<Collection>,
    /// What is withheld, and why.
    notes: Vec<String>,
    /// Another application's schema version. Ours changes only with the config.
    version: Option<i64>,
}

fn schema_version() -> Result<i64> {
    sql::one("PRAGMA schema_version", ())
}

/// The collections as they are now. A view redefined to show passwords must not be served from memory.
fn known() -> Result<Rc<Known>> {
    thread_local!(static KNOWN: RefCell<Option<Rc<Known>>> = const { RefCell::new(None) });
    if let Some(known) = KNOWN.with_borrow(Clone::clone)
        && (known.version.is_none() || known.version == Some(schema_version()?))
    {
        return Ok(known);
    }
    let (config, mut notes) = (toolyard_sdk::config::<Config>()?, Vec::new());
    let version = (!sql::database()?.own).then(schema_version).transpose()?;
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
    let known = Rc::new(Known { collections, notes, version });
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
    Ok(ToolList {
        tools: known.collections.iter().flat_map(tools::describe).collect(),
        refresh: known.version.map(|_| SCHEMA_CHECK),
    })
}

fn call(tool: &str, arguments: &str) -> Result<ToolOutput> {
    let (known, gone) = (known()?, || Error::not_found(format!("{tool} no longer exists; list the tools again")));
    let (verb, name) = tool.split_once('_').ok_or_else(gone)?;
    let collection = known.collections.iter().find(|collection| collection.name == name).ok_or_else(gone)?;
    let arguments: toolyard_sdk::Value = serde_json::from_str(arguments)?;
    match verb {
        "list" => rows::list(collection, &arguments),
        _ if collection.key.is_empty() => Err(gone()),
        "get" => rows::get(collection, &arguments["id"]),
        _ if collection.is_read_only => Err(gone()),
        "create" => rows::create(collection, &arguments["fields"]),
        "update" => rows::update(collection, &arguments["id"], &arguments["fields"]),
        "delete" => rows::delete(collection, &arguments["id"]),
        _ => Err(gone()),
    }
}

toolyard_sdk::plugin! {
    dynamic_tools: DynamicTools { list, call },
    init: init,
    wants: Wants::new().sql(),
}

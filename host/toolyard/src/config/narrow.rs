//! Bringing an older config in line with what has been taken away since.

use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, TableLike};

use super::comments::keep_comments;
use super::edit::{plugin_table, remove, set};
use super::{Config, GRANT_KEYS};
use crate::error::Error;

/// The settings that restrict callers or plugins. Where the newer config has one, its value is kept.
const PLUGIN_RESTRICTIONS: [&str; 6] = ["enabled", "tools", "read_only", "approve", "approval", "record"];
const HOST_RESTRICTIONS: [&str; 6] = ["admin_tools", "approve", "approval", "record", "log_calls", "sources"];

/// The text of `older`, with no grant that `newer` lacks and with the restrictions of `newer`. Also
/// names each setting that this changed.
pub(crate) fn keep_revocations(older: &str, newer: &str) -> Result<(String, Vec<String>), Error> {
    let then = Config::parse(older, "the backup's toolyard.toml")?;
    let now = Config::parse(newer, "toolyard.toml")?;
    let mut document: DocumentMut = older.parse().expect("it has just parsed");
    let newer: DocumentMut = newer.parse().expect("it has just parsed");
    let mut changed = Vec::new();

    // `[http]` can let callers in, and `[journal]` can delete entries, so they count even where they have been removed.
    for key in HOST_RESTRICTIONS
        .into_iter()
        .filter(|key| now.written.contains_key(*key))
        .chain(["http", "journal"])
    {
        if then.written.get(key) != now.written.get(key) {
            copy(document.as_table_mut(), key, newer.get(key));
            changed.push(format!("`{key}` is as it was before the restore"));
        }
    }
    let added_since = now.plugins.keys().filter(|name| !then.plugins.contains_key(*name));
    for name in then.plugins.keys().chain(added_since) {
        let before = then.written_for(name);
        let after = now.written_for(name);
        let newer_item = |key| newer.get("plugins")?.get(&**name)?.get(key);
        for key in PLUGIN_RESTRICTIONS {
            if after.get(key).is_some_and(|value| before.get(key) != Some(value)) {
                copy(plugin_table(&mut document, name), key, newer_item(key));
                changed.push(format!("`plugins.{name}.{key}` is as it was before the restore"));
            }
        }
        for key in GRANT_KEYS.into_iter().filter(|key| before.get(*key) != after.get(*key)) {
            let was_revoked = match (before.get(key), after.get(key)) {
                // A bundled plugin has some grants unless the config says otherwise.
                (None, Some(value)) if is_nothing(value) || key == "calls" => {
                    copy(plugin_table(&mut document, name), key, newer_item(key));
                    true
                }
                (Some(granted), left) => narrow(plugin_table(&mut document, name), key, granted, left),
                _ => false,
            };
            if was_revoked {
                changed.push(format!("what was revoked of `plugins.{name}.{key}` stays revoked"));
            }
        }
    }
    Ok((keep_comments(older, document.to_string(), ""), changed))
}

fn is_nothing(grant: &Value) -> bool {
    *grant == false || grant.as_array().is_some_and(Vec::is_empty) || grant.as_object().is_some_and(Map::is_empty)
}

/// Copies an item as an inline value, since a table would keep the position that it had in the other file.
fn copy(table: &mut dyn TableLike, key: &str, item: Option<&Item>) {
    table.remove(key);
    if let Some(Ok(mut value)) = item.cloned().map(Item::into_value) {
        value.decor_mut().clear();
        set(table, key, value);
    }
}

/// Takes from one grant whatever is not `left` of it, and says whether there was any such thing.
fn narrow(table: &mut dyn TableLike, key: &str, granted: &Value, left: Option<&Value>) -> bool {
    match granted {
        _ if is_nothing(granted) => false,
        Value::Array(items) => {
            let is_left = |item| left.and_then(Value::as_array).is_some_and(|left| left.contains(item));
            let mut stays = items.iter().map(is_left);
            match table.get_mut(key) {
                Some(Item::ArrayOfTables(tables)) => tables.retain(|_| stays.next() == Some(true)),
                Some(Item::Value(toml_edit::Value::Array(array))) => {
                    remove(array, |_| stays.next() != Some(true));
                }
                _ => {}
            }
            !items.iter().all(is_left)
        }
        Value::Object(secrets) if key == "secrets" => {
            let gone: Vec<_> = secrets
                .keys()
                .filter(|name| left.and_then(|left| left.get(name)) != secrets.get(*name))
                .collect();
            if let Some(bindings) = table.get_mut(key).and_then(Item::as_table_like_mut) {
                for name in &gone {
                    bindings.remove(name);
                }
            }
            !gone.is_empty()
        }
        _ => {
            table.remove(key);
            // Without the key, a bundled plugin would have its default again.
            if left.is_some() && key != "workspace" {
                set(table, key, false);
            }
            true
        }
    }
}

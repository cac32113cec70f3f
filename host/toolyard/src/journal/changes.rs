//! Journals changes to keys, grants, config and plugins, however they were made.
//!
//! The home keeps what was last recorded. Whichever process next sees something else records the
//! difference, so an edit by hand is found too, and several hosts record it once between them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::Writer;
use crate::catalog::Catalog;
use crate::config::{Config, GRANT_KEYS, hide_password};
use crate::document::Document;
use crate::{Error, Home};

const VERSION: u32 = 1;
const SECTIONS: [&str; 5] = ["key", "switch", "grants", "config", "plugin"];
/// How many of those a cluster shares.
const SHARED: usize = 2;

type Section = BTreeMap<String, Value>;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
struct Recorded {
    version: u32,
    /// Keeps the hashes of private settings from being guessed.
    salt: String,
    /// The journal that holds these, so that one started anew gets them again.
    journal: Option<String>,
    sections: BTreeMap<String, Section>,
}

impl Home {
    /// Journals whatever has changed in the keys and the config.
    pub(crate) fn record_changes(&self) -> Result<(), Error> {
        // The change itself has been made. The next process that can will record it.
        let recorded = Writer::start(self.journal()).and_then(|writer| record(self, &writer, None));
        recorded.inspect_err(|error| tracing::warn!("the change is not in the journal yet: {error}")).or(Ok(()))
    }
}

/// What a cluster shares is recorded once for all of it, and the rest by each home.
fn keepers(home: &Home) -> Result<Vec<(Home, &'static [&'static str])>, Error> {
    Ok(match home.cluster()? {
        Some(_) => vec![(home.clone(), &SECTIONS[..SHARED]), (home.with_cluster(None), &SECTIONS[SHARED..])],
        None => vec![(home.clone(), &SECTIONS)],
    })
}

fn parse(text: Option<String>) -> Option<Recorded> {
    serde_json::from_str(&text?).ok()
}

/// Journals whatever has changed. With a catalog, that includes the plugins' code. This blocks.
pub(crate) fn record(home: &Home, writer: &Writer, catalog: Option<&Catalog>) -> Result<(), Error> {
    // Each try that failed would leave the same entries in the queue once more.
    if writer.is_failing() {
        writer.sync_blocking()?;
    }
    keepers(home)?.iter().try_for_each(|(keeper, sections)| {
        keeper.edit(Document::Recorded, |text| Ok((record_sections(home, writer, catalog, sections, parse(text))?, ())))
    })
}

/// Returns what to keep as recorded, if that has changed.
fn record_sections(
    home: &Home,
    writer: &Writer,
    catalog: Option<&Catalog>,
    sections: &[&str],
    mut stored: Option<Recorded>,
) -> Result<Option<String>, Error> {
    let journal = home.journal().identity()?;
    let in_another_journal = stored.take_if(|stored| stored.journal != journal);
    let mut before = stored.unwrap_or_else(|| Recorded {
        version: VERSION,
        salt: hex::encode(rand::random::<[u8; 16]>()),
        ..Recorded::default()
    });
    let mut now = before.clone();
    // A file that cannot be read has not taken effect, and the host reports it elsewhere.
    if sections.contains(&"key")
        && let Ok(keys) = home.keys()
    {
        let describe = |key: &crate::Key| {
            let mut described = key.describe();
            described.as_object_mut().map(|members| members.shift_remove("lastUsed"));
            described["fingerprint"] = fingerprint(&before.salt, &json!(key.hash));
            (key.id.clone(), described)
        };
        now.sections.insert("key".into(), keys.iter().map(describe).collect());
    }
    if let Ok(config) = Config::read(home)
        && !(config.is_blank() && catalog.is_some_and(|catalog| catalog.has_settings))
    {
        let (grants, settings) = describe_config(home, &config, &before.salt);
        now.sections.extend([("grants".into(), grants), ("config".into(), settings)]);
    }
    if sections.contains(&"switch")
        && let Ok(switches) = home.switches()
    {
        now.sections.insert(
            "switch".into(),
            switches.servers.into_iter().map(|(name, switch)| (name, json!(switch))).collect(),
        );
    }
    if let Some(catalog) = catalog {
        let plugins = now.sections.entry("plugin".into()).or_default();
        plugins.retain(|name, _| catalog.is_planned(name));
        plugins.extend(
            catalog
                .servers
                .values()
                .filter_map(|server| Some((server.name().to_string(), json!({ "digest": server.digest()? })))),
        );
    }
    now.sections.retain(|section, _| sections.contains(&&**section));
    // A journal that starts anew gets all that is in force, and also what has gone since the last one.
    for (section, mut items) in in_another_journal.into_iter().flat_map(|recorded| recorded.sections) {
        items.retain(|name, _| now.sections.get(&section).is_some_and(|now| !now.contains_key(name)));
        before.sections.insert(section, items);
    }
    if append_differences(writer, &before, &now) == 0 {
        return Ok(None);
    }
    writer.sync_blocking()?;
    now.journal = home.journal().identity()?;
    Ok(Some(json!(now).to_string()))
}

/// Tells a cluster what the journal that was copied into it has recorded, so that no key is added twice.
pub(crate) fn carry_over(from: &Home, to: &Home) -> Result<(), Error> {
    let Some(mut recorded) = parse(from.read(Document::Recorded)?) else { return Ok(()) };
    recorded.journal = to.journal().identity()?;
    recorded.sections.retain(|section, _| SECTIONS[..SHARED].contains(&&**section));
    to.read_or_make(Document::Recorded, || Ok(json!(recorded).to_string())).map(drop)
}

/// Journals everything that is in force, as `key_current` and so on.
pub(super) fn record_afresh(home: &Home, writer: &Writer) -> Result<(), Error> {
    record(home, writer, None)?;
    let mut recorded = Recorded::default();
    for (keeper, _) in keepers(home)? {
        recorded.sections.extend(parse(keeper.read(Document::Recorded)?).unwrap_or_default().sections);
    }
    for (section, items) in &recorded.sections {
        items.iter().for_each(|(name, value)| append(writer, section, "current", name, value));
    }
    writer.sync_blocking()
}

fn append(writer: &Writer, section: &str, change: &str, name: &str, value: &Value) {
    let name = if section == "key" { value["name"].as_str().unwrap_or(name) } else { name };
    writer.append(&format!("{section}_{change}"), |entry| {
        _ = entry.value("name", name).value(if change == "removed" { "was" } else { "now" }, value)
    });
}

fn append_differences(writer: &Writer, before: &Recorded, now: &Recorded) -> usize {
    let (empty, mut count) = (Section::new(), 0);
    for (section, items) in &now.sections {
        let old = before.sections.get(section).unwrap_or(&empty);
        let removed =
            old.iter().filter(|(name, _)| !items.contains_key(*name)).map(|(name, value)| ("removed", name, value));
        let changed = items.iter().filter(|(name, value)| old.get(*name) != Some(value));
        for (change, name, value) in removed
            .chain(changed.map(|(name, value)| (if old.contains_key(name) { "changed" } else { "added" }, name, value)))
        {
            append(writer, section, change, name, value);
            count += 1;
        }
    }
    count
}

fn fingerprint(salt: &str, value: &Value) -> Value {
    json!(hex::encode(&Sha256::digest(format!("{salt}{value}"))[..8]))
}

/// Each plugin's grants, and the other settings. What may be private is given by fingerprint.
fn describe_config(home: &Home, config: &Config, salt: &str) -> (Section, Section) {
    let hide = |value: Option<&mut Value>| {
        value.into_iter().for_each(|value| *value = json!({ "fingerprint": fingerprint(salt, value) }))
    };
    let mut host = config.written.clone();
    host.shift_remove("plugins");
    hide_password(host.get_mut("cluster").and_then(|cluster| cluster.get_mut("database")));
    hide(host.get_mut("network").and_then(|network| network.get_mut("proxy")));
    let (mut grants, mut settings) = (Section::new(), Section::from([("host".into(), host.into())]));
    for name in config.plugins.keys() {
        let (mut granted, mut rest): (Map<_, _>, Map<_, _>) =
            config.written_for(name).into_iter().partition(|(key, _)| GRANT_KEYS.contains(&key.as_str()));
        hide(rest.get_mut("config"));
        hide_password(granted.get_mut("sql"));
        for (secret, binding) in granted.get_mut("secrets").and_then(Value::as_object_mut).into_iter().flatten() {
            if let Ok(stored) = home.secret_file(name, secret).metadata().and_then(|metadata| metadata.modified()) {
                binding["stored"] = json!(jiff::Timestamp::try_from(stored).ok());
            }
        }
        grants.insert(name.to_string(), granted.into());
        settings.insert(format!("plugins.{name}"), rest.into());
    }
    [&mut grants, &mut settings].into_iter().for_each(|section| section.retain(|_, value| *value != json!({})));
    (grants, settings)
}

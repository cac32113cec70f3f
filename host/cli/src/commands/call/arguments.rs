//! A call's arguments, from the command line.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use toolyard::{Caller, Host};

pub enum Given {
    Json(String),
    Pairs(Vec<(String, Box<RawValue>)>),
}

/// A value as it was typed, so that no number loses digits.
#[derive(serde::Serialize)]
#[serde(untagged)]
enum Tree {
    Leaf(Box<RawValue>),
    Object(IndexMap<String, Tree>),
}

/// `name=value` is sent as a string, which the host reads as the type that the schema asks for.
fn pair(word: &str) -> Result<(String, Box<RawValue>)> {
    let (name, value) = word
        .split_once('=')
        .with_context(|| format!("`{word}` is not name=value; put a JSON object in single quotes"))?;
    // The host never takes a string for an approval.
    if word == "approved=true" {
        return Ok((name.into(), to_raw_value(&true)?));
    }
    let Some(name) = name.strip_suffix(':') else {
        return Ok((name.into(), to_raw_value(value)?));
    };
    let json = RawValue::from_string(value.into()).with_context(|| format!("what follows `{name}:=` is not JSON"))?;
    Ok((name.into(), json))
}

/// A dot leads into an object, unless the schema has a property with that dot in its name.
fn insert(members: &mut IndexMap<String, Tree>, schema: &Value, name: &str, value: Box<RawValue>) -> Result<()> {
    let properties = &schema["properties"];
    let Some((outer, inner)) = name.split_once('.').filter(|_| properties.get(name).is_none()) else {
        ensure!(
            members.insert(name.into(), Tree::Leaf(value)).is_none(),
            "`{name}` is given twice"
        );
        return Ok(());
    };
    match members.entry(outer.into()).or_insert(Tree::Object(IndexMap::new())) {
        Tree::Object(members) => insert(members, &properties[outer], inner, value),
        Tree::Leaf(_) => bail!("`{outer}` is given twice"),
    }
}

impl Given {
    pub fn read(words: &[String]) -> Result<Self> {
        let is_a_pair = |word: &str| {
            word.split_once('=')
                .is_some_and(|(name, _)| !name.contains(['{', '[', '"']))
        };
        let json = match words {
            [dash] if dash == "-" => std::io::read_to_string(std::io::stdin()).context("stdin could not be read")?,
            [json] if !is_a_pair(json) => json.clone(),
            [] => "{}".into(),
            pairs => return Ok(Self::Pairs(pairs.iter().map(|word| pair(word)).collect::<Result<_>>()?)),
        };
        Ok(Self::Json(json.trim_start_matches('\u{feff}').into()))
    }

    pub async fn into_json(self, host: &Host, caller: &Caller, tool: &str) -> Result<String> {
        let pairs = match self {
            Self::Json(json) => return Ok(json),
            Self::Pairs(pairs) => pairs,
        };
        let definition = host.describe_tool(caller, tool).await.unwrap_or_default();
        let schema = &definition["inputSchema"];
        let mut members = IndexMap::new();
        for (name, value) in pairs {
            insert(&mut members, schema, &name, value)?;
        }
        Ok(serde_json::to_string(&members)?)
    }
}

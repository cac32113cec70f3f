//! The entries of the Skills extension.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::json::excerpt;

/// What the URI of a skill ends in.
pub const MAIN_FILE: &str = "/SKILL.md";

/// A folder of instructions for an agent.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Skill {
    /// The URI of its `SKILL.md`.
    pub uri: String,
    /// The YAML at the start of that file.
    pub frontmatter: Map<String, Value>,
    /// Its files.
    pub resources: Files,
    /// The members that the host gives no meaning to.
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

/// A skill's files.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Files {
    /// They are made as they are read.
    Dynamic,
    /// They are these.
    #[serde(untagged)]
    Listed(Vec<File>),
}

/// One file of a skill.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct File {
    /// Its URI as a resource.
    pub uri: String,
    /// `sha256:` and the hash of its bytes.
    pub digest: String,
    /// How many bytes it has.
    pub size: u64,
}

impl Skill {
    /// Reads an entry, or says what a client would refuse it for.
    pub fn read(entry: &Value) -> Result<Self, String> {
        let skill = Self::deserialize(entry).map_err(|error| error.to_string())?;
        skill.check()?;
        Ok(skill)
    }

    /// Says what a client would refuse it for.
    pub fn check(&self) -> Result<(), String> {
        let text = |key| self.frontmatter.get(key).and_then(Value::as_str);
        let (name, description) = text("name")
            .zip(text("description"))
            .ok_or("its frontmatter needs a `name` and a `description`")?;
        if name.len() > 64 || !name.split('-').all(is_a_word) {
            return Err("its `name` must be at most 64 small letters and digits, with single hyphens between".into());
        }
        // Clients in JavaScript count as UTF-16 does.
        if description.trim().is_empty() || description.encode_utf16().count() > 1024 {
            return Err("its `description` must be 1 to 1,024 characters".into());
        }
        let holds_texts = |table: &Value| {
            table
                .as_object()
                .is_some_and(|table| table.values().all(Value::is_string))
        };
        if !self.frontmatter.get("metadata").is_none_or(holds_texts) {
            return Err("its `metadata` must map names to texts; put a number such as 1.0 in quotes".into());
        }
        let is_short = |text: &str| (1..=500).contains(&text.encode_utf16().count());
        if self.frontmatter.contains_key("compatibility") && !text("compatibility").is_some_and(is_short) {
            return Err("its `compatibility` must be a text of 1 to 500 characters".into());
        }
        if !self.uri.ends_with(&format!("/{name}{MAIN_FILE}")) {
            return Err(format!("its URI must end in its name and {MAIN_FILE}"));
        }
        self.check_files()
    }

    fn check_files(&self) -> Result<(), String> {
        let mut uris = HashSet::new();
        for file in self.files() {
            let path = file.uri.strip_prefix(self.folder()).unwrap_or_default();
            let problem = if path.split('/').any(|part| ["", ".", ".."].contains(&part)) {
                "is outside its folder"
            } else if file.uri.contains(['?', '#']) {
                "has a query or a fragment"
            } else if !is_a_digest(&file.digest) {
                "has a `digest` that is not a SHA-256"
            } else if !uris.insert(&file.uri) {
                "is listed twice"
            } else {
                continue;
            };
            return Err(format!("its file {} {problem}", excerpt(&file.uri, 200)));
        }
        if self.resources != Files::Dynamic && !uris.contains(&self.uri) {
            return Err("its files do not include its SKILL.md".into());
        }
        Ok(())
    }

    /// The URI of its folder, with a slash at the end.
    pub fn folder(&self) -> &str {
        self.uri.strip_suffix(&MAIN_FILE[1..]).unwrap_or(&self.uri)
    }

    /// Its files, as far as they are known.
    pub fn files(&self) -> &[File] {
        match &self.resources {
            Files::Listed(files) => files,
            Files::Dynamic => &[],
        }
    }
}

fn is_a_word(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
}

fn is_a_digest(text: &str) -> bool {
    let hex = text.strip_prefix("sha256:").unwrap_or_default();
    hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// What is directly inside `directory`, as resources by their URIs.
pub fn children<'a>(directory: &str, files: impl Iterator<Item = &'a File>) -> BTreeMap<String, Value> {
    let mut children = BTreeMap::new();
    for file in files {
        let Some(inside) = file.uri.strip_prefix(directory).and_then(|rest| rest.strip_prefix('/')) else {
            continue;
        };
        let (uri, child) = match inside.split_once('/') {
            Some((name, _)) => {
                let uri = format!("{directory}/{name}");
                let child = json!({ "uri": uri, "name": name, "mimeType": "inode/directory" });
                (uri, child)
            }
            None => {
                let child = json!({ "uri": file.uri, "name": inside, "size": file.size });
                (file.uri.clone(), child)
            }
        };
        children.insert(uri, child);
    }
    children
}

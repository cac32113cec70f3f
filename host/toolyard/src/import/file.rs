//! Finding the servers in a client's file, and changing one while every other byte stays. All of this blocks.

use std::ops::Range;
use std::path::{Path, PathBuf};

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde::Serialize;
use serde_json::{Map, Value};
use toml_edit::ser::ValueSerializer;
use toml_edit::{DocumentMut, Item};
use toolyard_disk as disk;
use toolyard_disk::AtPath;

use crate::error::Error;

const BOM: &str = "\u{feff}";
/// Claude Code's file also holds its history, and grows to many megabytes.
const MAX_BYTES: u64 = 128 << 20;

/// One server in a client's file.
#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    /// The keys that lead to it, of which the last is its name.
    pub keys: Vec<String>,
    pub settings: Map<String, Value>,
    /// A list elsewhere in the file switches it off.
    pub is_excluded: bool,
}

impl Entry {
    pub fn name(&self) -> &str {
        self.keys.last().map_or("", |name| name)
    }

    pub fn get(&self, key: &str) -> &Value {
        self.settings.get(key).unwrap_or(&Value::Null)
    }

    /// The folder of the project that Claude Code keeps it for.
    pub fn project(&self) -> Option<PathBuf> {
        (self.keys[0] == "projects").then(|| self.keys[1].clone().into())
    }

    pub fn starts_toolyard(&self) -> bool {
        let arguments = self.get("args").as_array().map_or(&[][..], Vec::as_slice);
        let has = |word: &str| arguments.iter().any(|argument| argument == word);
        let is_named_so = self
            .get("command")
            .as_str()
            .is_some_and(|command| Path::new(command).file_stem() == Some("toolyard".as_ref()));
        has("serve") && (is_named_so || has("--home") && has("--only"))
    }
}

#[derive(Clone)]
pub(super) struct ConfigText {
    path: PathBuf,
    text: String,
}

impl ConfigText {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let unusable = |problem: &str| Error::invalid_value(format!("{} {problem}", path.display()));
        let metadata = path.metadata().at(path)?;
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err(unusable(&format!("is not a file of at most {} MiB", MAX_BYTES >> 20)));
        }
        let text = String::from_utf8(disk::read(path).at(path)?);
        let text = text.map_err(|_| unusable("is in another encoding, such as UTF-16; save it as UTF-8"))?;
        Ok(Self {
            path: path.into(),
            text,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        self.text.as_bytes()
    }

    /// Keeps the file's mode.
    pub fn save(&self) -> Result<(), Error> {
        let permissions = self.path.metadata().at(&self.path)?.permissions();
        disk::replace(&self.path, self.bytes()).at(&self.path)?;
        Ok(std::fs::set_permissions(&self.path, permissions).at(&self.path)?)
    }

    fn is_toml(&self) -> bool {
        self.path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    }

    /// The text after any byte-order mark.
    fn body(&self) -> &str {
        self.text.trim_start_matches(BOM)
    }

    fn invalid(&self, offset: usize, problem: impl std::fmt::Display) -> Error {
        Error::Config {
            file: self.path.display().to_string(),
            line: 1 + memchr::memchr_iter(b'\n', &self.body().as_bytes()[..offset.min(self.body().len())]).count(),
            problem: problem.to_string(),
        }
    }

    fn json(&self) -> Result<Option<ast::Value<'_>>, Error> {
        let parsed = jsonc_parser::parse_to_ast(self.body(), &Default::default(), &Default::default());
        Ok(parsed
            .map_err(|error| self.invalid(error.range().start, error.kind()))?
            .value)
    }

    /// The parser's own message would quote the line, which may hold a token.
    fn toml(&self) -> Result<DocumentMut, Error> {
        let parsed = self.body().parse::<DocumentMut>();
        parsed.map_err(|error| self.invalid(error.span().map_or(0, |span| span.start), error.message()))
    }

    pub fn entries(&self) -> Result<Vec<Entry>, Error> {
        let root: Value = if self.is_toml() {
            toml_edit::de::from_document(self.toml()?).map_err(|error| self.invalid(0, error.message()))?
        } else {
            self.json()?.map(Value::from).unwrap_or_default()
        };
        let mut places = vec![
            vec!["mcpServers"],
            vec!["servers"],
            vec!["mcp", "servers"],
            vec!["mcp_servers"],
        ];
        let projects = root["projects"].as_object().into_iter().flatten();
        places.extend(projects.map(|(project, _)| vec!["projects", project, "mcpServers"]));
        let mut entries = Vec::new();
        for place in places {
            let servers = place.iter().fold(&root, |value, key| &value[key]);
            let owner = place[..place.len() - 1].iter().fold(&root, |value, key| &value[key]);
            let lists = [&owner["disabledMcpServers"], &root["mcp"]["excluded"]];
            let excluded: Vec<&Value> = lists.into_iter().filter_map(Value::as_array).flatten().collect();
            for (name, server) in servers.as_object().into_iter().flatten() {
                let is_excluded = excluded.iter().any(|listed| *listed == name);
                let keys = place.iter().copied().chain([&**name]).map(String::from).collect();
                entries.push(Entry {
                    keys,
                    is_excluded,
                    settings: server.as_object().cloned().unwrap_or_default(),
                });
            }
        }
        Ok(entries)
    }

    /// Where an entry is in a JSON file. Of two members with one name, the last counts.
    fn range_of(&self, entry: &Entry) -> Result<Range<usize>, Error> {
        let root = self.json()?;
        let mut value = root.as_ref();
        for key in &entry.keys {
            let members = value
                .and_then(ast::Value::as_object)
                .map_or(&[][..], |object| &object.properties);
            value = members
                .iter()
                .rfind(|member| member.name.as_str() == key)
                .map(|member| &member.value);
        }
        let range = value
            .ok_or_else(|| self.invalid(0, format!("`{}` is no longer there", entry.name())))?
            .range();
        let skipped = self.text.len() - self.body().len();
        Ok(skipped + range.start..skipped + range.end)
    }

    fn with_line_ends(&self, text: &str) -> String {
        if self.text.contains("\r\n") {
            text.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            text.into()
        }
    }

    fn edit_toml(&mut self, entry: &Entry, edit: impl FnOnce(&mut Item) -> Result<(), Error>) -> Result<(), Error> {
        let mut document = self.toml()?;
        edit(
            entry
                .keys
                .iter()
                .fold(document.as_item_mut(), |item, key| &mut item[key]),
        )?;
        let mark = &self.text[..self.text.len() - self.body().len()];
        self.text = format!("{mark}{}", self.with_line_ends(&document.to_string()));
        Ok(())
    }

    /// Gives an entry these settings. The comments inside it go, since they often hold an older token.
    pub fn replace(&mut self, entry: &Entry, settings: &Map<String, Value>) -> Result<(), Error> {
        if self.is_toml() {
            return self.edit_toml(entry, |item| {
                let Some(table) = item.as_table_like_mut() else {
                    return Ok(());
                };
                table.clear();
                for (key, value) in settings {
                    table.insert(
                        key,
                        Item::Value(value.serialize(ValueSerializer::new()).map_err(Error::invalid_value)?),
                    );
                }
                Ok(())
            });
        }
        let range = self.range_of(entry)?;
        let line = self.text[..range.start].rsplit('\n').next().unwrap_or_default();
        let indent = &line[..line.len() - line.trim_start_matches([' ', '\t']).len()];
        let new = format!("{:#}", Value::from(settings.clone())).replace('\n', &format!("\n{indent}"));
        self.text.replace_range(range, &self.with_line_ends(&new));
        Ok(())
    }

    /// Becomes `backup`, if the two differ in nothing but the `moved` entries. That keeps even the order of TOML's tables.
    pub fn revert_to(&mut self, backup: &Self, moved: &[Entry]) -> Result<bool, Error> {
        let mut redone = backup.clone();
        for entry in moved {
            redone.replace(entry, &entry.settings)?;
        }
        let is_untouched = redone.text == self.text;
        if is_untouched {
            self.text.clone_from(&backup.text);
        }
        Ok(is_untouched)
    }

    /// Puts an entry back as it is written in `backup`.
    pub fn restore(&mut self, entry: &Entry, backup: &Self) -> Result<(), Error> {
        if self.is_toml() {
            let before = backup.toml()?;
            let mut old = entry.keys.iter().fold(before.as_item(), |item, key| &item[key]).clone();
            return self.edit_toml(entry, |item| {
                place_at(&mut old, item.as_table().and_then(toml_edit::Table::position));
                *item = old;
                Ok(())
            });
        }
        let old = &backup.text[backup.range_of(entry)?];
        self.text.replace_range(self.range_of(entry)?, old);
        Ok(())
    }
}

/// A table remembers its place in the file that it came from.
fn place_at(item: &mut Item, position: Option<isize>) {
    if let Some(table) = item.as_table_mut() {
        table.set_position(position);
        for (_, inner) in table.iter_mut() {
            place_at(inner, position);
        }
    }
}

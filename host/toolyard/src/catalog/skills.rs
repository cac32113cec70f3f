//! Skills. A server lists its own, and a plugin's are made from its resources.

use std::collections::btree_map::Entry;
use std::sync::Arc;

use base64::prelude::*;
use serde_json::{Map, Value};
use toolyard_protocol::json::excerpt;
use toolyard_protocol::listing::Kind;
use toolyard_protocol::skills::{File, Files, MAIN_FILE, Skill};
use toolyard_sandbox::{Call, Reply, digest};

use super::server::parse_answer;
use super::{Catalog, Item, Runtime, Server};
use crate::caller::Caller;
use crate::error::Error;
use crate::name::PluginName;
use crate::scope::Scope;

/// Every client must take a skill up to these limits, and need not take a larger one.
const MAX_FILES: usize = 512;
const MAX_BYTES: u64 = 16 << 20;
const MAX_FRONTMATTER_BYTES: usize = 64 << 10;

fn withheld(plugin: &str, uri: &str, problem: &str) -> String {
    format!(
        "the skill {} of {plugin} is withheld: {}",
        excerpt(uri, 200),
        excerpt(problem, 500)
    )
}

pub(super) fn of_server(plugin: &str, entries: &[Value], warnings: &mut Vec<String>) -> Vec<Arc<Skill>> {
    let mut skills = Vec::new();
    for entry in entries {
        match Skill::read(entry) {
            Ok(skill) => skills.push(Arc::new(skill)),
            Err(problem) => warnings.push(withheld(plugin, entry["uri"].as_str().unwrap_or_default(), &problem)),
        }
    }
    skills
}

/// A skill for each resource at `skill://…/SKILL.md`, whose files are the resources in its folder.
pub(super) async fn among(
    items: &[Arc<Item>],
    runtime: &Runtime,
    call: &Call,
    warnings: &mut Vec<String>,
) -> Vec<Arc<Skill>> {
    let resources = items.iter().filter(|item| item.kind == Kind::Resource);
    let resources: Vec<(&str, &Item)> = resources.filter_map(|item| Some((item.uri()?, &**item))).collect();
    let mut skills = Vec::new();
    for (uri, _) in &resources {
        if uri.starts_with("skill://") && uri.ends_with(MAIN_FILE) {
            match describe(uri, &resources, runtime, call).await {
                Ok(skill) => skills.push(Arc::new(skill)),
                Err(problem) => warnings.push(withheld(&runtime.plan.name, uri, &problem)),
            }
        }
    }
    skills
}

async fn describe(uri: &str, resources: &[(&str, &Item)], runtime: &Runtime, call: &Call) -> Result<Skill, String> {
    let mut skill = Skill {
        uri: uri.into(),
        frontmatter: Map::new(),
        resources: Files::Dynamic,
        others: Map::new(),
    };
    let folder = skill.folder().to_owned();
    let mut files = Vec::new();
    let mut total = 0;
    for (file, item) in resources.iter().filter(|(file, _)| file.starts_with(&folder)) {
        let bytes = read(runtime, call, item, file).await;
        let bytes = bytes.map_err(|problem| format!("{file} cannot be read: {problem}"))?;
        total += bytes.len() as u64;
        if files.len() == MAX_FILES || total > MAX_BYTES {
            return Err(format!("it has more than {MAX_FILES} files or {} MiB", MAX_BYTES >> 20));
        }
        if *file == uri {
            skill.frontmatter = frontmatter_of(&String::from_utf8_lossy(&bytes))?;
        }
        files.push(File {
            uri: file.to_string(),
            digest: digest(&bytes),
            size: bytes.len() as u64,
        });
    }
    skill.resources = Files::Listed(files);
    skill.check()?;
    Ok(skill)
}

async fn read(runtime: &Runtime, call: &Call, item: &Item, uri: &str) -> Result<Vec<u8>, String> {
    let nobody = Arc::new(Caller::anonymous(Scope::all()));
    let outcome = runtime
        .request(&nobody, call.clone(), Kind::Resource, &item.own_name, uri)
        .await;
    let Reply::Done(json) = outcome.result.map_err(|failure| failure.message)? else {
        return Err("it asks a question".into());
    };
    let result = parse_answer(&json).map_err(|failure| failure.message)?;
    let contents = &result["contents"][0];
    match (contents["text"].as_str(), contents["blob"].as_str()) {
        (Some(text), _) => Ok(text.into()),
        (None, Some(blob)) => BASE64_STANDARD.decode(blob).map_err(|error| error.to_string()),
        (None, None) => Err("it has no contents".into()),
    }
}

/// The YAML between the two lines of `---` that a file starts with.
fn frontmatter_of(text: &str) -> Result<Map<String, Value>, String> {
    let is_a_fence = |line: &&str| line.trim_end() == "---";
    let mut lines = text.trim_start_matches('\u{feff}').lines();
    if !lines.next().is_some_and(|line| is_a_fence(&line)) || !lines.clone().any(|line| is_a_fence(&line)) {
        return Err("it does not start with frontmatter between two lines of `---`".into());
    }
    let yaml: String = lines
        .take_while(|line| !is_a_fence(line))
        .flat_map(|line| [line, "\n"])
        .collect();
    if yaml.len() > MAX_FRONTMATTER_BYTES {
        return Err(format!(
            "its frontmatter is larger than {} KiB",
            MAX_FRONTMATTER_BYTES >> 10
        ));
    }
    // The empty line stands for the first `---`, so that an error gives the line in the file.
    parse_yaml(&format!("\n{yaml}")).map_err(|error| format!("its frontmatter cannot be read: {error}"))
}

#[cfg(feature = "skills")]
fn parse_yaml(yaml: &str) -> Result<Map<String, Value>, Error> {
    // Clients compare it with what their own parser reads, and in YAML 1.2 `no` is a text.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(yaml, options).map_err(Error::invalid_value)
}

#[cfg(not(feature = "skills"))]
fn parse_yaml(_: &str) -> Result<Map<String, Value>, Error> {
    Err(Error::MissingFeature("skills"))
}

impl Catalog {
    /// Takes in a plugin's skills, but for those whose URI is taken.
    pub(super) fn add_skills(&mut self, server: &Server) {
        for skill in &server.skills {
            match self.skills.entry(skill.uri.clone()) {
                Entry::Vacant(place) => _ = place.insert((server.name().clone(), skill.clone())),
                Entry::Occupied(first) => {
                    let problem = format!("{} has listed one with that URI already", first.get().0);
                    let warning = withheld(server.name(), &skill.uri, &problem);
                    self.warnings.push((Some(server.name().clone()), warning));
                }
            }
        }
    }

    /// Whether the caller may read every file of a plugin's skill. Its entry names them all, so it is shown whole or not.
    pub fn shows_skill(&self, plugin: &PluginName, skill: &Skill, caller: &Caller) -> bool {
        let files = skill.files().iter().map(|file| &file.uri);
        files.chain([&skill.uri]).all(|uri| {
            let item = self.resource_for(uri, caller);
            item.is_some_and(|item| item.server() == plugin && item.is_visible_to(caller))
        })
    }

    pub fn skills_for<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a Arc<Skill>> {
        let shown = self
            .skills
            .values()
            .filter(|(plugin, skill)| self.shows_skill(plugin, skill, caller));
        shown.map(|(_, skill)| skill)
    }
}

#[cfg(all(test, feature = "skills"))]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn frontmatter_is_read_however_the_file_was_saved() {
        let clean = "---\nname: a\ndescription: >\n  b\n  c\nmetadata: {on: no, n: 1}\n---\n# A\n---\n";
        let expected = json!({ "name": "a", "description": "b c\n", "metadata": { "on": "no", "n": 1 } });
        for text in [clean.into(), format!("\u{feff}{}", clean.replace('\n', "\r\n"))] {
            assert_eq!(Value::from(frontmatter_of(&text).unwrap()), expected);
        }
        for text in ["# A", "---\nname: a", "---\n- a\n---", "---\nname: [\n---"] {
            assert!(frontmatter_of(text).is_err(), "{text}");
        }
    }
}

//! Finding the server of a resource that is in no list: one behind a link, a tool's page, or a skill's file.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use toolyard_protocol::listing::Kind;
use toolyard_protocol::skills::Skill;

use super::item::COVERS;
use super::{Catalog, Item, Runtime, template};
use crate::caller::Caller;

/// With a plugin's prefix, the name by which filters and scopes know these resources.
const NAME: &str = "other-resources";

pub(super) struct Unlisted {
    /// It covers all that the server lists, so that a denied resource cannot be read by another spelling of its URI.
    item: Arc<Item>,
    /// What the URIs of its tools' pages and of its skills start with.
    claims: Vec<String>,
    /// The schemes of the URIs that it lists.
    schemes: HashSet<String>,
}

fn scheme_of(uri: &str) -> &str {
    uri.split_once(':').map_or("", |(scheme, _)| scheme)
}

impl Unlisted {
    pub fn names_among(definitions: &[(Kind, Value)]) -> Vec<Value> {
        let resources = definitions
            .iter()
            .filter(|(kind, _)| kind.topic() == Kind::Resource.topic());
        resources.map(|(_, resource)| resource["name"].clone()).collect()
    }

    /// Gives `None` if the operator's filter leaves such resources out.
    pub fn new(
        runtime: &Arc<Runtime>,
        listed: Vec<Value>,
        items: &[Arc<Item>],
        skills: &[Arc<Skill>],
    ) -> Option<Arc<Self>> {
        runtime.proxy()?;
        let definition = json!({ "name": NAME, "uriTemplate": "{+uri}", "_meta": { COVERS: listed } });
        let pages = items.iter().filter_map(|item| item.page());
        Some(Arc::new(Self {
            item: Arc::new(Item::new(Kind::Template, &definition, runtime, &mut Vec::new())?),
            claims: pages
                .chain(skills.iter().map(|skill| skill.folder()))
                .map(Into::into)
                .collect(),
            schemes: items
                .iter()
                .filter_map(|item| item.uri())
                .map(|uri| scheme_of(uri).into())
                .collect(),
        }))
    }

    fn claims(&self, uri: &str) -> bool {
        self.claims.iter().any(|claim| uri.starts_with(claim))
            || self.item.runtime.proxy().is_some_and(|proxy| proxy.has_linked(uri))
    }
}

impl Catalog {
    /// For each server whose unlisted resources the caller may read, the item that stands for them.
    pub fn unlisted_for<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a Arc<Item>> {
        self.unlisted(caller).map(|unlisted| &unlisted.item)
    }

    fn unlisted<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a Arc<Unlisted>> {
        let serving = self.servers.values().filter(|server| server.problem.is_none());
        let unlisted = serving.filter_map(|server| server.unlisted.as_ref());
        unlisted.filter(|unlisted| unlisted.item.is_visible_to(caller))
    }

    /// The item that `uri` belongs to, which the caller may yet be unable to see.
    ///
    /// A URI can be private, so it is never shown to one server after another to see whose it is.
    pub fn resource_for<'a>(&'a self, uri: &str, caller: &'a Caller) -> Option<&'a Arc<Item>> {
        if let Some(item) = self.resource(uri) {
            return Some(item);
        }
        if uri.len() > template::MAX_URI_BYTES {
            return None;
        }
        let mut servers: Vec<_> = self.unlisted(caller).collect();
        if let Some(server) = servers.iter().find(|server| server.claims(uri)) {
            return Some(&server.item);
        }
        if servers.len() > 1 {
            servers.retain(|server| server.schemes.contains(scheme_of(uri)));
        }
        match servers[..] {
            [only] => Some(&only.item),
            _ => None,
        }
    }
}

//! Finding the server of a resource that is in no list: one behind a link, a tool's page, or a skill's file.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};
use toolyard_protocol::listing::Kind;
use toolyard_protocol::skills::Skill;

use super::item::COVERS;
use super::{Catalog, Item, Runtime, template};
use crate::caller::Caller;
use crate::servers::Party;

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
            item: Arc::new(Item::new(
                Kind::Template,
                &definition,
                runtime,
                &mut Default::default(),
            )?),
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
            || self
                .item
                .runtime
                .proxy()
                .is_some_and(|proxy| proxy.has_linked(uri, None))
    }
}

impl Catalog {
    /// The resources or prompts that servers list for this party alone.
    pub async fn own_items(&self, kind: Kind, party: &Party) -> Vec<Item> {
        let caller = &party.caller;
        let runtimes: Vec<&Arc<Runtime>> = match kind {
            Kind::Resource => self.unlisted(caller).map(|unlisted| &unlisted.item.runtime).collect(),
            Kind::Prompt => {
                let theirs = self.servers.values().filter(|server| caller.has_server(server.name()));
                theirs.filter_map(|server| server.serving()).collect()
            }
            Kind::Tool | Kind::Template => return Vec::new(),
        };
        let lists = join_all(runtimes.into_iter().map(|runtime| runtime.own_items(kind, party))).await;
        let is_everyones = |item: &Item| match item.uri() {
            Some(uri) => self.listed(uri).is_some(),
            None => self.items[kind as usize].contains_key(&item.name),
        };
        let items = lists.into_iter().flatten();
        items
            .filter(|item| item.is_visible_to(caller) && !is_everyones(item))
            .collect()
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
            // A link leads to the server that gave it to this caller, although another's template covers it too.
            let mut linking = self.unlisted(caller).filter(|server| {
                let proxy = server.item.runtime.proxy().filter(|_| item.kind == Kind::Template);
                proxy.is_some_and(|proxy| proxy.has_linked(uri, Some(caller)))
            });
            let other = linking.next().filter(|server| server.item.server() != item.server());
            return Some(other.map_or(item, |server| &server.item));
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

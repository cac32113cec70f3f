//! The three methods of the Skills extension. A skill's files are read as any resource is.

use serde_json::{Map, Value, json};
use toolyard_client::Request;
use toolyard_protocol::json::{check_bounds, excerpt};
use toolyard_protocol::result::{self, Caching};
use toolyard_protocol::skills::{self, Skill};
use toolyard_protocol::{Method, RpcError, listing};

use super::requests::ask_server;
use crate::link::RequestContext;

/// A plugin can be replaced at any time, and what is shown depends on the caller.
const CACHING: Caching = Caching {
    ttl_ms: 1000,
    public: false,
};

/// `skills/list`.
pub(crate) async fn list_skills(context: RequestContext<'_>, cursor: Option<&str>) -> Result<Vec<u8>, RpcError> {
    let catalog = context.host.catalog.listable().await;
    let skills = catalog.skills_for(&context.link.caller);
    let entries: Vec<(&str, String)> = skills.map(|skill| (&*skill.uri, json!(**skill).to_string())).collect();
    let entries = entries.iter().map(|(uri, entry)| (*uri, &**entry));
    listing::page("skills", entries, cursor, context.revision, CACHING)
}

/// What the server that `uri` belongs to answers, if the caller may ask it. A server may have skills that it does not list.
async fn ask_its_server(context: RequestContext<'_>, uri: &str, method: Method, params: Value) -> Option<Value> {
    let caller = &context.link.caller;
    let item = context.host.catalog.listable().await.resource_for(uri, caller)?.clone();
    if !item.is_visible_to(caller) {
        return None;
    }
    let result = ask_server(context, &item, Request::new(method, params)).await.ok()?;
    check_bounds(&result).ok()?;
    serde_json::from_str(&result).ok()
}

/// `skills/get`.
pub(crate) async fn get_skill(context: RequestContext<'_>, uri: &str) -> Result<Vec<u8>, RpcError> {
    // A client asks when a file no longer matches its entry, so a server's fresh answer comes before its list.
    let fresh = ask_its_server(context, uri, Method::GetSkill, json!({ "uri": uri })).await;
    let catalog = context.host.catalog.listable().await;
    let caller = &context.link.caller;
    let plugin = catalog.resource_for(uri, caller).map(|item| item.server());
    let fresh = fresh
        .and_then(|result| Skill::read(&result["skill"]).ok())
        .filter(|skill| skill.uri == uri && plugin.is_some_and(|plugin| catalog.shows_skill(plugin, skill, caller)));
    let listed = catalog.skills_for(caller).find(|skill| skill.uri == uri);
    let skill = fresh.as_ref().or(listed.map(|skill| &**skill));
    let skill = skill.ok_or_else(|| RpcError::invalid_params(format!("Unknown skill: {}", excerpt(uri, 200))))?;
    let members = Map::from_iter([("skill".into(), json!(skill))]);
    Ok(result::complete(&members, context.revision, Some(CACHING)))
}

/// `resources/directory/read`.
pub(crate) async fn read_directory(
    context: RequestContext<'_>,
    uri: &str,
    cursor: Option<&str>,
) -> Result<Vec<u8>, RpcError> {
    let caller = &context.link.caller;
    let catalog = context.host.catalog.listable().await;
    let files = catalog.skills_for(caller).flat_map(|skill| skill.files());
    let files = files.filter(|file| uri.contains("://") && file.uri.starts_with(uri));
    let mut children = skills::children(uri, files);
    for (uri, child) in &mut children {
        if let Some(kind) = catalog.listed(uri).and_then(|item| item.definition.get("mimeType")) {
            child["mimeType"] = kind.clone();
        }
    }
    if !children.is_empty() {
        let entries: Vec<_> = children
            .iter()
            .map(|(uri, child)| (&**uri, child.to_string()))
            .collect();
        let entries = entries.iter().map(|(uri, entry)| (*uri, &**entry));
        return listing::page("resources", entries, cursor, context.revision, CACHING);
    }
    let mut params = json!({ "uri": uri });
    if let Some(cursor) = cursor {
        params["cursor"] = cursor.into();
    }
    let mut members = match ask_its_server(context, &format!("{uri}/"), Method::ReadDirectory, params).await {
        Some(Value::Object(members)) if members.get("resources").is_some_and(Value::is_array) => members,
        _ => {
            return Err(RpcError::invalid_params(format!(
                "Unknown directory: {}",
                excerpt(uri, 200)
            )));
        }
    };
    members.retain(|key, _| key == "resources" || key == "nextCursor");
    Ok(result::complete(&members, context.revision, Some(CACHING)))
}

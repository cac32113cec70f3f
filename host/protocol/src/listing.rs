//! Lists of tools, resources, templates and prompts.

use serde_json::{Map, Value};

use crate::json::ObjectWriter;
use crate::result::{Caching, finish};
use crate::{Revision, RpcError};

/// Large, because some clients read only the first page.
const PAGE_SIZE: usize = 1000;

/// What a list holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Tools.
    Tool,
    /// Resources with a fixed URI.
    Resource,
    /// Resource templates.
    Template,
    /// Prompts.
    Prompt,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Tool, Self::Resource, Self::Template, Self::Prompt];

    /// The member of a list result that holds the items.
    pub fn member(self) -> &'static str {
        match self {
            Self::Tool => "tools",
            Self::Resource => "resources",
            Self::Template => "resourceTemplates",
            Self::Prompt => "prompts",
        }
    }

    /// What one item is called in a message.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Resource => "resource",
            Self::Template => "resource template",
            Self::Prompt => "prompt",
        }
    }

    /// The word in this kind's `list_changed` notification.
    pub fn topic(self) -> &'static str {
        if self == Self::Template {
            Self::Resource.member()
        } else {
            self.member()
        }
    }
}

/// One item's definition, without what `revision` cannot carry.
pub fn definition_for(kind: Kind, definition: &Map<String, Value>, revision: Revision) -> String {
    let mut item = definition.clone();
    if revision < Revision::V2025_11 {
        item.shift_remove("icons");
    }
    if !revision.is_stateless()
        && item
            .get("outputSchema")
            .is_some_and(|schema| schema["type"] != "object")
    {
        item.shift_remove("outputSchema");
    }
    if revision < Revision::V2025_06 {
        item.shift_remove("outputSchema");
        item.shift_remove("_meta");
        if let (Some(title), Kind::Tool) = (item.shift_remove("title"), kind)
            && let Value::Object(annotations) = item.entry("annotations").or_insert(Map::new().into())
        {
            annotations.entry("title").or_insert(title);
        }
    }
    if revision < Revision::V2025_03 && kind == Kind::Tool {
        item.shift_remove("annotations");
    }
    Value::Object(item).to_string()
}

/// The page of `items`, each a name and a definition, that starts at `cursor`. `member` holds them in the result.
///
/// A cursor names the first item of its page, so a change elsewhere in the list skips nothing.
pub fn page<'a>(
    member: &str,
    items: impl Iterator<Item = (&'a str, &'a str)>,
    cursor: Option<&str>,
    revision: Revision,
    caching: Caching,
) -> Result<Vec<u8>, RpcError> {
    let mut items = items.skip_while(|(name, _)| cursor.is_some_and(|cursor| cursor != *name));
    let page: Vec<&str> = items
        .by_ref()
        .take(PAGE_SIZE)
        .map(|(_, definition)| definition)
        .collect();
    if cursor.is_some() && page.is_empty() {
        return Err(RpcError::invalid_params(
            "`cursor` is unknown or out of date; list again without it",
        ));
    }
    let mut out = Vec::new();
    let mut result = ObjectWriter::new(&mut out);
    result
        .raw(member, format!("[{}]", page.join(",")))
        .optional("nextCursor", items.next().map(|(name, _)| name));
    finish(result, revision, Some(caching), &[]);
    Ok(out)
}

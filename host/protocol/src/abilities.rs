//! What a client says that it can do.

use serde_json::{Value, json};

/// The extension by which a call becomes a task.
pub const TASKS: &str = "io.modelcontextprotocol/tasks";
/// The extension by which a server publishes skills.
pub const SKILLS: &str = "io.modelcontextprotocol/skills";
/// The extension by which a tool has a page of its own: MCP Apps.
pub const APPS: &str = "io.modelcontextprotocol/ui";

/// The capabilities of a client that the host can pass on to a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Abilities {
    /// It can have a person fill in a form.
    pub forms: bool,
    /// It can send a person to a URL.
    pub urls: bool,
    /// It lends its model.
    pub sampling: bool,
    /// Its model can be given tools.
    pub sampling_tools: bool,
    /// It can name its folders.
    pub roots: bool,
    /// It can show a tool's page.
    pub apps: bool,
}

impl Abilities {
    /// A server that is told of all these offers all that it has.
    pub const ALL: Self = Self {
        forms: true,
        urls: true,
        sampling: true,
        sampling_tools: true,
        roots: true,
        apps: true,
    };

    /// Reads a client's `capabilities`.
    pub fn read(capabilities: &Value) -> Self {
        let modes = capabilities["elicitation"].as_object();
        Self {
            forms: modes.is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url")),
            urls: modes.is_some_and(|modes| modes.contains_key("url")),
            sampling: capabilities["sampling"].is_object(),
            sampling_tools: capabilities["sampling"]["tools"].is_object(),
            roots: capabilities["roots"].is_object(),
            apps: capabilities["extensions"][APPS].is_object(),
        }
    }

    /// The same as a client's `capabilities`.
    pub fn to_json(self) -> Value {
        let mut capabilities = json!({});
        // An empty object means forms in every revision, and some older servers take nothing else.
        match (self.forms, self.urls) {
            (true, true) => capabilities["elicitation"] = json!({ "form": {}, "url": {} }),
            (true, false) => capabilities["elicitation"] = json!({}),
            (false, true) => capabilities["elicitation"] = json!({ "url": {} }),
            (false, false) => {}
        }
        if self.sampling {
            capabilities["sampling"] = json!({});
        }
        if self.sampling_tools {
            capabilities["sampling"]["tools"] = json!({});
        }
        if self.roots {
            capabilities["roots"] = json!({});
        }
        if self.apps {
            capabilities["extensions"][APPS] = json!({ "mimeTypes": ["text/html;profile=mcp-app"] });
        }
        capabilities
    }

    /// Whether a server could ask this client anything.
    pub fn can_be_asked(self) -> bool {
        self.forms || self.urls || self.sampling || self.roots
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_set_of_abilities_is_read_back_as_it_was_written() {
        for bits in 0..64_u8 {
            let [forms, urls, sampling, tools, roots, apps] = [0, 1, 2, 3, 4, 5].map(|bit| bits >> bit & 1 == 1);
            let abilities = Abilities {
                forms,
                urls,
                sampling,
                sampling_tools: sampling && tools,
                roots,
                apps,
            };
            assert_eq!(Abilities::read(&abilities.to_json()), abilities);
        }
    }
}

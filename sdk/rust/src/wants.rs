use serde_json::{Map, Value, json};

/// What a plugin would like to be granted. `toolyard inspect` shows it, and it grants nothing.
///
/// ```
/// toolyard_sdk::Wants::new().net("api.example.com").secret("token");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Wants(pub(crate) Map<String, Value>);

/// A secret, and where in a request it goes. The fields are those of `toolyard secret set`.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct BoundSecret {
    /// Its name.
    pub name: String,
    /// The origins that get it.
    pub to: Vec<String>,
    /// The header that it goes in. By default it is a bearer token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// The query parameter that it goes in, in place of a header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// What is put there, with `{}` for the secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
}

impl Wants {
    /// Nothing.
    pub fn new() -> Self {
        Self::default()
    }

    fn add(mut self, key: &str, item: Value) -> Self {
        if let Value::Array(items) = self.0.entry(key).or_insert(json!([])) {
            items.push(item);
        }
        self
    }

    fn flag(mut self, key: &str) -> Self {
        self.0.insert(key.into(), true.into());
        self
    }

    /// A folder to read, which the plugin expects at this path.
    pub fn dir(self, guest: &str) -> Self {
        self.add("dirs", json!({ "guest": guest }))
    }

    /// A folder to read and write, which the plugin expects at this path.
    pub fn writable_dir(self, guest: &str) -> Self {
        self.add("dirs", json!({ "guest": guest, "write": true }))
    }

    /// Any folder that the operator chooses, wherever the plugin sees it.
    pub fn any_dir(self) -> Self {
        self.add("dirs", json!({}))
    }

    /// A host or an origin.
    pub fn net(self, host: &str) -> Self {
        self.add("net", host.into())
    }

    /// A secret for the host to add to its requests.
    pub fn secret(self, name: &str) -> Self {
        self.add("secrets", name.into())
    }

    /// The same, so that the operator is shown the whole command.
    pub fn bound_secret(self, secret: BoundSecret) -> Self {
        self.add("secrets", json!(secret))
    }

    /// A key of its `config` table that it cannot do without.
    pub fn setting(self, key: &str) -> Self {
        self.add("config", key.into())
    }

    /// Calling other plugins' tools.
    pub fn calls(self) -> Self {
        self.add("calls", "*".into())
    }

    /// A database.
    pub fn sql(self) -> Self {
        self.flag("sql")
    }

    /// The client's model.
    pub fn sampling(self) -> Self {
        self.flag("sampling")
    }
}

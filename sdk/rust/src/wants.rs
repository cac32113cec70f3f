use serde_json::{Map, Value, json};

/// What a plugin would like to be granted. `toolyard inspect` shows it, and it grants nothing.
///
/// ```
/// toolyard_sdk::Wants::new().net("api.example.com").secret("token");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Wants(pub(crate) Map<String, Value>);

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

    /// A host or an origin.
    pub fn net(self, host: &str) -> Self {
        self.add("net", host.into())
    }

    /// A secret for the host to add to its requests.
    pub fn secret(self, name: &str) -> Self {
        self.add("secrets", name.into())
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

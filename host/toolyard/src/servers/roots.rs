//! What a server is told of a client's folders: only those that it was granted.

use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};
use url::Url;

/// A plugin's folders, each as the operator named it, where it really is, and where the server sees it.
#[derive(Default)]
pub(crate) struct Roots(pub Vec<[PathBuf; 3]>);

fn root_at(path: &Path) -> Option<Value> {
    let uri = Url::from_file_path(path.components().collect::<PathBuf>()).ok()?;
    Some(json!({ "uri": uri }))
}

impl Roots {
    /// The answer to a server that asks outside any call.
    pub fn granted(&self) -> Value {
        let roots: Vec<Value> = self.0.iter().filter_map(|[.., guest]| root_at(guest)).collect();
        json!({ "roots": roots })
    }

    /// The parts of a client's answer that lie within the grants. No path of the client's is looked up on this machine.
    pub fn narrow(&self, answer: &Value) -> Value {
        let mut roots: Vec<Value> = Vec::new();
        for root in answer["roots"].as_array().into_iter().flatten() {
            let path = root["uri"].as_str().and_then(|uri| Url::parse(uri).ok());
            let path = path
                .filter(|uri| uri.scheme() == "file")
                .and_then(|uri| uri.to_file_path().ok());
            let Some(path) = path.filter(|path| path.components().all(|part| part != Component::ParentDir)) else {
                continue;
            };
            for [named, real, guest] in &self.0 {
                let inside = [named, real].into_iter().find_map(|host| path.strip_prefix(host).ok());
                let told = match inside {
                    Some(inside) => root_at(&guest.join(inside)).map(|mut told| {
                        if root["name"].is_string() {
                            told["name"] = root["name"].clone();
                        }
                        told
                    }),
                    None if named.starts_with(&path) || real.starts_with(&path) => root_at(guest),
                    None => None,
                };
                roots.extend(told.filter(|told| roots.iter().all(|other| other["uri"] != told["uri"])));
            }
        }
        json!({ "roots": roots })
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_root_is_cut_down_to_the_grants() {
        let roots = Roots(vec![["/link/notes", "/real/notes", "/notes"].map(PathBuf::from)]);
        for (uri, expected) in [
            ("file:///link/notes", json!([{ "uri": "file:///notes", "name": "n" }])),
            (
                "file:///real/notes/a%20b/",
                json!([{ "uri": "file:///notes/a%20b", "name": "n" }]),
            ),
            ("file:///real", json!([{ "uri": "file:///notes" }])),
            ("file:///real/notes-private", json!([])),
            ("file:///real/notes/../private", json!([])),
            ("file:///real/notes/..%2Fprivate", json!([])),
            ("https://localhost/real/notes", json!([])),
        ] {
            let answer = json!({ "roots": [{ "uri": uri, "name": "n", "_meta": { "path": "/real" } }] });
            assert_eq!(roots.narrow(&answer)["roots"], expected, "{uri}");
        }
    }
}

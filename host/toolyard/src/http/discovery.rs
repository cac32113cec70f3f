//! The documents by which OAuth clients find out how to sign in.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{Answer, HttpRequest, Refused, body};
use crate::access::HttpAuth;

pub(super) fn document(request: &HttpRequest) -> Answer {
    let path = request.head.uri.path();
    let document = path
        .strip_prefix("/.well-known/")
        .filter(|_| request.head.method == Method::GET)
        .and_then(|name| find(&request.auth, name))
        .ok_or_else(Refused::unknown_path)?;
    Ok(body::json(StatusCode::OK, document.to_string()))
}

fn find(auth: &HttpAuth, path: &str) -> Option<Value> {
    let (name, rest) = path.find('/').map_or((path, ""), |slash| path.split_at(slash));
    // RFC 8414 and RFC 9728 put a site's own path after the document's name.
    let rests = [Some(rest), rest.strip_prefix(auth.config.site_path())];
    let is_for = |wanted| rests.contains(&Some(wanted));
    match name {
        "oauth-protected-resource" if is_for("") || is_for("/mcp") => auth.resource_metadata(),
        "oauth-authorization-server" if is_for("") => auth.issuer_metadata(),
        "openid-configuration" if is_for("") => auth.issuer_metadata().map(as_openid_configuration),
        "jwks.json" if is_for("") => auth.issuer_metadata().map(|_| json!({ "keys": [] })),
        _ => None,
    }
}

/// This is the only document that clients look for below a site's own path, which may be all that a proxy passes on.
/// They refuse it without these members, although the host issues no ID tokens.
fn as_openid_configuration(mut metadata: Value) -> Value {
    let site = metadata["issuer"].as_str().unwrap_or_default();
    metadata["jwks_uri"] = format!("{site}/.well-known/jwks.json").into();
    metadata["subject_types_supported"] = json!(["public"]);
    metadata["id_token_signing_alg_values_supported"] = json!([]);
    metadata
}

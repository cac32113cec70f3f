//! Who a client is. A registered client's id is its own signed description, so registering stores
//! nothing and no number of registrations can fill anything.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolyard_net::loopback::is_loopback;
use url::Url;

use super::{Denied, Issuer, denied};

const AUDIENCE: &str = "client";
const MAX_REDIRECTS: usize = 10;
const MAX_REDIRECT_BYTES: usize = 2000;
const MAX_NAME_CHARACTERS: usize = 100;
/// These schemes run or read something in the browser. All others name a site or an app.
const BANNED_SCHEMES: [&str; 9] = [
    "javascript",
    "data",
    "vbscript",
    "file",
    "blob",
    "about",
    "ftp",
    "ws",
    "wss",
];

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Client {
    /// The name that the client gives itself, which nobody has checked.
    pub client_name: Option<String>,
    redirect_uris: Vec<String>,
}

/// Whether a URL has no fragment and no login. A login could be made to look like the URL's host.
fn is_plain(url: &Url) -> bool {
    url.fragment().is_none() && url.username().is_empty() && url.password().is_none()
}

impl Client {
    pub(super) fn read(metadata: &Value) -> Result<Self, Denied> {
        let mut client =
            Self::deserialize(metadata).map_err(|error| Denied("invalid_client_metadata", error.to_string()))?;
        client.client_name = client.client_name.map(|name| {
            name.chars()
                .filter(|character| character.is_alphanumeric() || character.is_ascii_graphic() || *character == ' ')
                .take(MAX_NAME_CHARACTERS)
                .collect()
        });
        let is_safe = |url: Url| {
            is_plain(&url) && !BANNED_SCHEMES.contains(&url.scheme()) && (url.scheme() != "http" || is_loopback(&url))
        };
        let uris = &client.redirect_uris;
        let are_valid = (1..=MAX_REDIRECTS).contains(&uris.len())
            && uris.concat().len() <= MAX_REDIRECT_BYTES
            && uris.iter().all(|uri| Url::parse(uri).is_ok_and(is_safe));
        if !are_valid {
            return Err(Denied(
                "invalid_redirect_uri",
                format!(
                    "`redirect_uris` holds 1 to {MAX_REDIRECTS} URIs, of {MAX_REDIRECT_BYTES} bytes in all: https, http on loopback, or an app's own scheme"
                ),
            ));
        }
        Ok(client)
    }

    /// The redirect, if it is exactly one that the client gave. One on loopback may have any port,
    /// since a desktop client cannot know which will be free (RFC 8252, section 7.3).
    pub fn redirect(&self, uri: &str) -> Option<Url> {
        let url = Url::parse(uri).ok()?;
        let may_differ_in_port = url.scheme() == "http" && is_loopback(&url) && url.as_str() == uri;
        let matches_but_for_port =
            |given: &str| Url::parse(given).is_ok_and(|mut given| given.set_port(url.port()).is_ok() && given == url);
        let is_registered = self
            .redirect_uris
            .iter()
            .any(|given| given == uri || may_differ_in_port && matches_but_for_port(given));
        is_registered.then_some(url)
    }
}

impl Issuer {
    /// Dynamic registration (RFC 7591).
    pub fn register(&self, metadata: &Value) -> Result<Value, Denied> {
        let mut registered = json!(Client::read(metadata)?);
        if let Some(members) = registered.as_object_mut() {
            members.retain(|_, value| !value.is_null());
        }
        let mut claims = registered.clone();
        claims["aud"] = AUDIENCE.into();
        claims["jti"] = hex::encode(rand::random::<[u8; 8]>()).into();
        registered["client_id"] = self.sign(&claims).into();
        registered["token_endpoint_auth_method"] = "none".into();
        registered["grant_types"] = json!(["authorization_code", "refresh_token"]);
        registered["response_types"] = json!(["code"]);
        Ok(registered)
    }

    /// The client with this id: one that registered, or the URL of a metadata document.
    pub async fn client(&self, id: &str) -> Result<Client, Denied> {
        let url = Url::parse(id)
            .ok()
            .filter(|url| url.scheme() == "https" && url.path() != "/" && is_plain(url));
        let Some((url, documents)) = url.zip(self.documents.as_ref()) else {
            return self
                .open(id, AUDIENCE)
                .ok_or_else(|| denied("invalid_client", "this client is not registered here"));
        };
        documents.client(id, &url, &self.refusals).await
    }
}

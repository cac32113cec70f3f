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

#[derive(Deserialize, Serialize)]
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
    fn read(metadata: &Value) -> Result<Self, Denied> {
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

    /// The redirect, if it is exactly one that the client gave. One on loopback that was given
    /// with no port takes any, since a desktop client cannot know which will be free (RFC 8252).
    pub fn redirect(&self, uri: &str) -> Option<Url> {
        let url = Url::parse(uri).ok()?;
        let mut without_port =
            Some(url.clone()).filter(|url| url.scheme() == "http" && is_loopback(url) && url.as_str() == uri);
        if let Some(url) = &mut without_port {
            _ = url.set_port(None);
        }
        let is_registered = self
            .redirect_uris
            .iter()
            .any(|given| given == uri || without_port.as_ref().is_some_and(|url| url.as_str() == given));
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
        let Some(url) = Url::parse(id)
            .ok()
            .filter(|url| url.scheme() == "https" && url.path() != "/" && is_plain(url))
        else {
            return self
                .open(id, AUDIENCE)
                .ok_or_else(|| denied("invalid_client", "this client is not registered here"));
        };
        // An anonymous caller chose the URL, so only a host that is itself on loopback may fetch it from loopback.
        let is_all_local = is_loopback(&url) && Url::parse(&self.site).is_ok_and(|site| is_loopback(&site));
        let fetched = if is_all_local {
            self.network.get(&url).await
        } else {
            self.network.get_public(&url).await
        };
        let document = fetched
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok())
            .filter(|document| document["client_id"] == id);
        Client::read(&document.ok_or_else(|| {
            denied(
                "invalid_client",
                "the client's metadata document could not be fetched, or is not this client's",
            )
        })?)
    }
}

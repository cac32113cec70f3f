use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use indexmap::IndexMap;
use ipnet::IpNet;
use serde::{Deserialize, Deserializer};
use url::Url;

use crate::error::Error;
use crate::rate::Rate;
use crate::scope::{Scope, ToolFilter};

/// `[http]`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HttpConfig {
    pub public_url: Option<WebUrl>,
    pub allowed_origins: Vec<Origin>,
    pub anonymous: Option<AnonymousConfig>,
    pub auth: Auth,
    pub oauth: Option<OAuthConfig>,
    pub tls: Option<TlsConfig>,
    #[serde(deserialize_with = "addresses_or_ranges")]
    pub trusted_proxies: Vec<IpNet>,
    pub dashboard: bool,
    /// How long a client may take over a request's headers, and again over its body.
    #[serde(deserialize_with = "toolyard_sandbox::parse_duration")]
    pub request_time: Duration,
    /// How long a connection stays open between requests.
    #[serde(deserialize_with = "toolyard_sandbox::parse_duration")]
    pub idle_time: Duration,
}

impl Default for HttpConfig {
    fn default() -> Self {
        Self {
            public_url: None,
            allowed_origins: Vec::new(),
            anonymous: None,
            auth: Auth::Keys,
            oauth: None,
            tls: None,
            trusted_proxies: Vec::new(),
            dashboard: true,
            request_time: Duration::from_secs(30),
            // Load balancers keep a connection for 60 s, and fail a request that they send just as we close it.
            idle_time: Duration::from_secs(75),
        }
    }
}

impl HttpConfig {
    /// The scope of each kind of caller that has no key, with where it is written.
    pub fn scopes(&self) -> impl Iterator<Item = (String, Scope)> {
        let anonymous = self.anonymous.iter().map(|anonymous| Scope {
            servers: anonymous.servers.clone(),
            tools: anonymous.tools.clone(),
        });
        let of_scopes = self.oauth.iter().flat_map(|oauth| &oauth.scopes);
        let of_roles = self.oauth.iter().flat_map(|oauth| &oauth.roles);
        anonymous
            .map(|scope| ("`http.anonymous`".to_owned(), scope))
            .chain(of_scopes.map(|(name, scope)| (format!("the OAuth scope `{name}`"), scope.clone())))
            .chain(of_roles.map(|(name, scope)| (format!("the OAuth role `{name}`"), scope.clone())))
    }

    /// Whether both let in the same callers without a key, with the same scopes.
    pub fn admits_as(&self, other: &Self) -> bool {
        (
            &self.anonymous,
            self.auth,
            &self.oauth,
            self.oauth.as_ref().and(self.site()),
        ) == (
            &other.anonymous,
            other.auth,
            &other.oauth,
            other.oauth.as_ref().and(other.site()),
        )
    }

    /// The public URL, without `/mcp` or a trailing slash.
    pub fn site(&self) -> Option<&str> {
        self.public_url
            .as_ref()
            .map(|url| url.0.as_str().trim_end_matches('/').trim_end_matches("/mcp"))
    }

    /// The path that a proxy in front takes off each request, such as `/tools`. It is usually empty.
    pub fn site_path(&self) -> &str {
        let path = self.public_url.as_ref().map_or("", |url| url.0.path());
        path.trim_end_matches('/').trim_end_matches("/mcp")
    }

    /// The public URL without `/mcp`, or else the address that a request with these headers was sent to.
    pub fn site_for(&self, headers: &http::HeaderMap) -> Option<String> {
        if let Some(site) = self.site() {
            return Some(site.into());
        }
        let host: http::uri::Authority = headers.get(http::header::HOST)?.as_bytes().try_into().ok()?;
        Some(format!(
            "{}://{host}",
            if self.tls.is_some() { "https" } else { "http" }
        ))
    }
}

fn addresses_or_ranges<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
    let parse = |text: &String| {
        let range = text
            .trim()
            .parse()
            .or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        range
            .map_err(|_| serde::de::Error::custom(format!("`{text}` is not an address, or a range such as 10.0.0.0/8")))
    };
    Vec::<String>::deserialize(deserializer)?.iter().map(parse).collect()
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TlsConfig {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Auth {
    Keys,
    /// Callers are anonymous here, and their `Authorization` header is for another service.
    Forward,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AnonymousConfig {
    #[serde(default)]
    pub servers: Vec<String>,
    #[serde(default)]
    pub tools: ToolFilter,
    pub rate: Option<Rate>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OAuthConfig {
    /// The issuer is kept as text, since a token's `iss` must equal it exactly.
    pub issuer: String,
    pub audience: Option<String>,
    #[serde(default)]
    pub scopes: IndexMap<String, Scope>,
    #[serde(default)]
    pub roles: IndexMap<String, Scope>,
    pub ask_for: Option<Vec<String>>,
    pub rate: Option<Rate>,
    /// Whether clients may name themselves by a URL, which the host must then be able to fetch.
    pub client_documents: Option<bool>,
}

impl OAuthConfig {
    /// The scopes that clients are told to ask the provider for.
    pub fn scopes_to_ask_for(&self) -> Vec<&str> {
        match &self.ask_for {
            Some(scopes) => scopes.iter().map(String::as_str).collect(),
            None => self.scopes.keys().map(String::as_str).take(1).collect(),
        }
    }
}

/// An `http` or `https` URL.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct WebUrl(pub Url);

impl TryFrom<String> for WebUrl {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let url = Url::parse(&text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self)
            .ok_or_else(|| Error::invalid_value(format!("`{text}` is not a URL such as https://app.example.com")))
    }
}

/// An origin, as a browser writes it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Origin(pub String);

impl FromStr for Origin {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // `Url::origin` is not used, since it gives no origin for a scheme such as `vscode-webview`.
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| url.has_host() && matches!(url.path(), "" | "/") && !text.contains('*'));
        let origin = url.map(|url| Self(url[..url::Position::AfterPort].to_owned()));
        origin.ok_or_else(|| Error::invalid_value(format!("`{text}` is not an origin such as https://app.example.com")))
    }
}

impl TryFrom<String> for Origin {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

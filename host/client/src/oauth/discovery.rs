//! From a server's refusal to the issuer of its tokens: RFC 9728, RFC 8414 and OpenID's discovery.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolyard_protocol::json::excerpt;
use toolyard_sandbox::Outbound;
use url::Url;

use super::Error;
use super::web::{document, secure_url};

/// What a server's `WWW-Authenticate` header says of bearer tokens.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Challenge {
    /// Where the server's metadata is.
    pub metadata: Option<String>,
    /// The scopes that the request needs.
    pub scopes: Vec<String>,
}

impl Challenge {
    /// A header that cannot be read says nothing.
    pub fn parse(header: &str) -> Self {
        let challenges = http_auth::ChallengeParser::new(header).map_while(Result::ok);
        let mut found = Self::default();
        for challenge in challenges.filter(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) {
            for (name, value) in &challenge.params {
                match &*name.to_lowercase() {
                    "resource_metadata" => found.metadata = Some(value.to_unescaped()),
                    "scope" => found.scopes = value.to_unescaped().split_whitespace().map(Into::into).collect(),
                    _ => {}
                }
            }
        }
        found
    }
}

/// An authorization server, as its metadata describes it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Issuer {
    /// Its identifier.
    pub issuer: String,
    pub(super) authorization_endpoint: Option<String>,
    pub(super) token_endpoint: String,
    pub(super) registration_endpoint: Option<String>,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(super) code_challenge_methods_supported: Option<Vec<String>>,
    pub(super) authorization_response_iss_parameter_supported: Option<bool>,
    client_id_metadata_document_supported: Option<bool>,
    #[serde(skip_serializing)]
    pub(super) scopes_supported: Option<Vec<String>>,
}

impl Issuer {
    /// Whether a client may go by the URL of a document that describes it.
    pub fn reads_client_documents(&self) -> bool {
        self.client_id_metadata_document_supported == Some(true)
    }
}

/// How to get a token for one server.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Discovery {
    /// What the server calls itself, which its tokens are bound to.
    pub(super) resource: String,
    /// Who issues them.
    pub issuer: Issuer,
    /// The scopes to ask for unless the operator says otherwise.
    #[serde(skip)]
    pub scopes: Vec<String>,
    /// Every address that signing in may use.
    #[serde(skip)]
    pub urls: Vec<Url>,
}

/// Finds the issuer of the server at `url`.
pub async fn discover(outbound: &Outbound, url: &Url, challenge: &Challenge) -> Result<Discovery, Error> {
    let url = secure_url(url.as_str())?;
    let named = challenge.metadata.as_deref().map(secure_url).transpose()?;
    let usual = [url.path(), ""].map(|path| well_known(&url, "oauth-protected-resource", path));
    let places = named.into_iter().chain(usual).collect();
    let mut urls = Vec::new();
    let metadata = first_document(outbound, places, &mut urls).await?;
    let resource = match metadata["resource"].as_str() {
        Some(resource) if is_within(&url, resource) => resource.to_owned(),
        Some(resource) => {
            let resource = excerpt(resource, 200);
            let problem = format!("the server wants a token for `{resource}`, which is not its own address");
            return Err(Error::Invalid(problem));
        }
        None => url[..url::Position::AfterPath].trim_end_matches('/').to_owned(),
    };
    let issuer = match metadata["authorization_servers"][0].as_str() {
        Some(issuer) => read_issuer(outbound, issuer, &mut urls).await?,
        // In 2025-03-26, a server is its own issuer.
        None => read_issuer(outbound, &url.origin().ascii_serialization(), &mut urls).await?,
    };
    let endpoints = [
        Some(&issuer.token_endpoint),
        issuer.authorization_endpoint.as_ref(),
        issuer.registration_endpoint.as_ref(),
        issuer.revocation_endpoint.as_ref(),
    ];
    for endpoint in endpoints.into_iter().flatten() {
        urls.push(secure_url(endpoint)?);
    }
    let scopes = if challenge.scopes.is_empty() {
        Vec::deserialize(&metadata["scopes_supported"]).unwrap_or_default()
    } else {
        challenge.scopes.clone()
    };
    Ok(Discovery {
        resource,
        issuer,
        scopes,
        urls,
    })
}

fn well_known(base: &Url, name: &str, path: &str) -> Url {
    let mut url = base.clone();
    url.set_query(None);
    url.set_fragment(None);
    url.set_path(&format!("/.well-known/{name}{}", path.trim_end_matches('/')));
    url
}

/// Gives null if none of the places has one. Adds the place that did to `used`.
async fn first_document(outbound: &Outbound, places: Vec<Url>, used: &mut Vec<Url>) -> Result<Value, Error> {
    let mut tried = Vec::new();
    for place in places {
        if tried.contains(&place) {
            continue;
        }
        if let Some(found) = document(outbound, place.clone()).await? {
            used.push(place);
            return Ok(found);
        }
        tried.push(place);
    }
    Ok(Value::Null)
}

/// Whether `resource` names the server at `url`. A token for anything else could be passed on to that by the server.
fn is_within(url: &Url, resource: &str) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    Url::parse(resource)
        .is_ok_and(|resource| resource.origin() == url.origin() && folder(url).starts_with(&folder(&resource)))
}

async fn read_issuer(outbound: &Outbound, name: &str, used: &mut Vec<Url>) -> Result<Issuer, Error> {
    let base = secure_url(name)?;
    let path = base.path().trim_end_matches('/');
    let mut appended = base.clone();
    appended.set_path(&format!("{path}/.well-known/openid-configuration"));
    let places = vec![
        well_known(&base, "oauth-authorization-server", path),
        well_known(&base, "openid-configuration", path),
        appended,
    ];
    let metadata = first_document(outbound, places, used).await?;
    if metadata.is_null() {
        return Err(Error::NotOffered);
    }
    let issuer = Issuer::deserialize(metadata)
        .map_err(|error| Error::Invalid(format!("the issuer's metadata is not valid: {error}")))?;
    // Many servers add a slash to a bare origin, which leads to the same metadata.
    if issuer.issuer.trim_end_matches('/') != name.trim_end_matches('/') {
        return Err(Error::Invalid(format!(
            "the metadata of `{}` is that of another issuer, `{}`",
            excerpt(name, 200),
            excerpt(&issuer.issuer, 200)
        )));
    }
    Ok(issuer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bearer_challenge_counts() {
        let header = r#"Basic realm="a", scope="no", bearer error="x", Scope="a  b", resource_metadata="https://e/m""#;
        let expected = Challenge {
            metadata: Some("https://e/m".into()),
            scopes: vec!["a".into(), "b".into()],
        };
        assert_eq!(Challenge::parse(header), expected);
        assert_eq!(Challenge::parse("\"\0"), Challenge::default());
    }

    #[test]
    fn a_resource_is_the_server_or_lies_above_it() {
        let url = Url::parse("https://example.com/team/mcp?a=1").unwrap();
        for (resource, expected) in [
            ("https://example.com/team/mcp", true),
            ("https://EXAMPLE.com/team/mcp/", true),
            ("https://example.com", true),
            ("https://example.com/tea", false),
            ("https://example.com/team/mcp/more", false),
            ("https://example.com:8443/team/mcp", false),
            ("https://example.com.evil.example/team/mcp", false),
            ("urn:example", false),
        ] {
            assert_eq!(is_within(&url, resource), expected, "{resource}");
        }
    }

    #[test]
    fn a_discovered_address_is_https_or_on_loopback() {
        for (url, expected) in [
            ("https://example.com/a", true),
            ("http://127.0.0.1:9/a", true),
            ("http://example.com/a", false),
            ("http://169.254.169.254/a", false),
            ("javascript:alert(1)", false),
            ("file:///etc/passwd", false),
        ] {
            assert_eq!(secure_url(url).is_ok(), expected, "{url}");
        }
    }
}

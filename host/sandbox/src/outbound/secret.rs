//! Putting secrets into requests, and refusing a request that has a placeholder where no secret goes.

use base64::prelude::*;
use globset::GlobSet;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, COOKIE, RANGE};
use http::{HeaderName, HeaderValue, Request};
use toolyard_net::NetGrant;
use url::{Url, form_urlencoded};

use super::Redactor;
use crate::Failure;
use crate::failure::shell_word;

/// A value that the host adds to a plugin's requests, and that the plugin never sees.
pub struct Secret {
    /// Its name in the config.
    pub name: String,
    /// What it holds.
    pub value: SecretValue,
    /// Where it goes.
    pub place: SecretPlace,
    /// What is put there, with `{}` for the secret.
    pub format: String,
    /// The origins that get it.
    pub to: Vec<NetGrant>,
    /// The paths that do not.
    pub except: GlobSet,
}

/// The one place in a request that a [`Secret`] goes.
pub enum SecretPlace {
    /// This header.
    Header(HeaderName),
    /// This parameter of the query.
    Query(String),
}

/// What a [`Secret`] holds.
pub enum SecretValue {
    /// This text.
    Known(String),
    /// Nothing; the text tells the operator how to supply it.
    Missing(String),
    /// The `Authorization` header of the client whose call this is.
    Forwarded,
    /// The token of whoever has signed in to a remote server, which comes with each request. There may be none.
    SignedIn,
}

/// What a program is given in place of the secret with this name.
pub fn placeholder(secret: &str) -> String {
    format!("toolyard-secret-{secret}-placeholder")
}

/// Adds the secrets that are bound to `url`, which is the request's.
pub(crate) fn attach<B>(
    plugin: &str,
    secrets: &[Secret],
    mut url: Url,
    forwarded: Option<&HeaderValue>,
    request: &mut Request<B>,
) -> Result<Redactor, Failure> {
    let mut redactor = Redactor::default();
    let is_declined = request.headers_mut().remove("toolyard-no-secrets").is_some();
    for secret in secrets {
        let value = match &secret.value {
            SecretValue::Known(value) => Ok(value.as_str()),
            SecretValue::Missing(remedy) => Err(remedy.as_str()),
            SecretValue::Forwarded => forwarded
                .and_then(|header| header.to_str().ok())
                .ok_or("send your credential in the Authorization header"),
            SecretValue::SignedIn => match forwarded.and_then(|header| header.to_str().ok()) {
                Some(header) => Ok(header),
                None => continue,
            },
        };
        if !secret.to.iter().any(|origin| origin.covers(&url)) {
            continue;
        }
        // An origin that has had the secret could echo it on any path, so it is redacted even where it is not sent.
        // A forwarded credential could be echoed without its scheme, so only its token is looked for.
        if let Ok(value) = value {
            let hidden = match value.split_once(' ') {
                Some((_, token)) if !matches!(secret.value, SecretValue::Known(_)) => token.trim(),
                _ => value,
            };
            redactor.hide(hidden);
            if matches!(secret.place, SecretPlace::Query(_)) {
                redactor.hide(&form_urlencoded::byte_serialize(hidden.as_bytes()).collect::<String>());
            }
        }
        if is_declined || spellings(url.path()).iter().any(|path| secret.except.is_match(path)) {
            continue;
        }
        let unauthorized = |problem: &str| {
            Failure::own(
                "UNAUTHORIZED",
                format!("the secret `{}` of {plugin} {problem}", secret.name),
            )
        };
        let value = value.map_err(|remedy| unauthorized(&format!("has no value; {remedy}")))?;
        let value = secret.format.replace("{}", value);
        match &secret.place {
            SecretPlace::Header(name) => {
                let value = if *name == COOKIE {
                    with_other_cookies(value, &secret.name, request)
                } else {
                    value
                };
                let mut header =
                    HeaderValue::try_from(value).map_err(|_| unauthorized("holds a character that no header can"))?;
                header.set_sensitive(true);
                if *name == AUTHORIZATION && !secret.format.starts_with("Basic") {
                    refuse_placeholders(plugin, secrets, &url, "a password", &basic_login(request))?;
                }
                request.headers_mut().insert(name.clone(), header);
            }
            SecretPlace::Query(name) => {
                set_parameter(&mut url, name, &value);
                *request.uri_mut() = url
                    .as_str()
                    .parse()
                    .map_err(|_| unauthorized("makes the URL too long"))?;
            }
        }
    }
    if redactor.hides_anything() {
        // Compressed or cut in pieces, an echo of the secret could not be recognised.
        request
            .headers_mut()
            .insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        request.headers_mut().remove(RANGE);
    }
    if !secrets.is_empty() {
        refuse_placeholders(plugin, secrets, &url, "the URL", url.as_str().as_bytes())?;
        refuse_placeholders(plugin, secrets, &url, "a password", &basic_login(request))?;
        for (name, value) in request.headers() {
            refuse_placeholders(
                plugin,
                secrets,
                &url,
                format_args!("the header {name}"),
                value.as_bytes(),
            )?;
        }
    }
    Ok(redactor)
}

/// All cookies share one header, so the request keeps those that the secret does not stand for.
fn with_other_cookies<B>(cookies: String, secret: &str, request: &Request<B>) -> String {
    let name_of = |cookie: &str| cookie.split('=').next().unwrap_or_default().trim().to_owned();
    let replaced: Vec<String> = cookies.split(';').map(name_of).collect();
    let sent = request
        .headers()
        .get_all(COOKIE)
        .iter()
        .filter_map(|header| header.to_str().ok());
    let others = sent
        .flat_map(|header| header.split(';'))
        .map(str::trim)
        .filter(|cookie| {
            !cookie.is_empty() && !replaced.contains(&name_of(cookie)) && !cookie.contains(&placeholder(secret))
        });
    Vec::from_iter([&*cookies].into_iter().chain(others)).join("; ")
}

/// Leaves the other parameters as they were written.
fn set_parameter(url: &mut Url, name: &str, value: &str) {
    let is_another = |pair: &&str| form_urlencoded::parse(pair.as_bytes()).any(|(key, _)| key != name);
    let others: Vec<&str> = url.query().unwrap_or_default().split('&').filter(is_another).collect();
    let others = others.join("&");
    url.set_query(Some(&others));
    url.query_pairs_mut().append_pair(name, value);
}

/// The user and password of HTTP's basic scheme, which are otherwise hidden by its encoding.
fn basic_login<B>(request: &Request<B>) -> Vec<u8> {
    let header = request.headers().get(AUTHORIZATION);
    let encoded = header.and_then(|header| header.as_bytes().strip_prefix(b"Basic "));
    encoded
        .and_then(|encoded| BASE64_STANDARD.decode(encoded).ok())
        .unwrap_or_default()
}

/// The host never swaps a placeholder for its secret, since a program could then send the secret anywhere.
pub(super) fn refuse_placeholders(
    plugin: &str,
    secrets: &[Secret],
    url: &Url,
    place: impl std::fmt::Display,
    bytes: &[u8],
) -> Result<(), Failure> {
    let is_there = |secret: &&Secret| memchr::memmem::find(bytes, placeholder(&secret.name).as_bytes()).is_some();
    let Some(Secret { name, .. }) = secrets.iter().find(is_there) else {
        return Ok(());
    };
    let origin = NetGrant::narrowest_for(url);
    let message = format!(
        "{plugin} may not send the placeholder of its secret `{name}` to {origin} in {place}; if the secret belongs \
         there, bind it with `toolyard secret set {plugin} {name} --to {}` and --header or --query, \
         or else let the program hold it with --hand-over",
        shell_word(&origin)
    );
    Err(Failure::new("PERMISSION_DENIED", message))
}

/// The path as written, and as a server may read it: decoded, and with its slashes tidied.
fn spellings(path: &str) -> [String; 3] {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let tidied = decoded
        .split('/')
        .filter(|segment| !segment.is_empty())
        .flat_map(|segment| ["/", segment])
        .collect();
    [path.into(), decoded.into(), tidied]
}

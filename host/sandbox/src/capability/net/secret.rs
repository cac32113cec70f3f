use bytes::Bytes;
use globset::GlobSet;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, RANGE};
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use toolyard_net::NetGrant;
use url::Url;

use crate::Failure;

/// A header that the host adds to a plugin's requests, and that the plugin never sees.
pub struct Secret {
    /// Its name in the config.
    pub name: String,
    /// What it holds.
    pub value: SecretValue,
    /// The header to set.
    pub header: HeaderName,
    /// The header's value, with `{}` for the secret.
    pub format: String,
    /// The origins that get it.
    pub to: Vec<NetGrant>,
    /// The paths that do not.
    pub except: GlobSet,
}

/// What a [`Secret`] holds.
pub enum SecretValue {
    /// This text.
    Known(String),
    /// Nothing; the text tells the operator how to supply it.
    Missing(String),
    /// The `Authorization` header of the client whose call this is.
    Forwarded,
}

/// Adds the secrets that are bound to `url`.
pub(super) fn attach(
    plugin: &str,
    secrets: &[Secret],
    url: &Url,
    forwarded: Option<&HeaderValue>,
    headers: &mut HeaderMap,
) -> Result<Redactor, Failure> {
    let mut redactor = Redactor::default();
    let is_declined = headers.remove("toolyard-no-secrets").is_some();
    for secret in secrets {
        let value = match &secret.value {
            SecretValue::Known(value) => Ok(value.as_str()),
            SecretValue::Missing(remedy) => Err(remedy.as_str()),
            SecretValue::Forwarded => forwarded
                .and_then(|header| header.to_str().ok())
                .ok_or("send your credential in the Authorization header"),
        };
        if !secret.to.iter().any(|origin| origin.covers(url)) {
            continue;
        }
        // An origin that has had the secret could echo it on any path, so it is redacted even where it is not sent.
        // A forwarded credential could be echoed without its scheme, so only its token is looked for.
        if let Ok(value) = value {
            let hidden = match value.split_once(' ') {
                Some((_, token)) if matches!(secret.value, SecretValue::Forwarded) => token.trim(),
                _ => value,
            };
            if !hidden.is_empty() {
                redactor.secrets.push(hidden.into());
            }
        }
        if is_declined || spellings(url.path()).iter().any(|path| secret.except.is_match(path)) {
            continue;
        }
        let unauthorized = |problem: &str| {
            Failure::new(
                "UNAUTHORIZED",
                format!("the secret `{}` of {plugin} {problem}", secret.name),
            )
        };
        let value = value.map_err(|remedy| unauthorized(&format!("has no value; {remedy}")))?;
        let mut header = HeaderValue::try_from(secret.format.replace("{}", value))
            .map_err(|_| unauthorized("holds a character that no header can"))?;
        header.set_sensitive(true);
        headers.insert(secret.header.clone(), header);
    }
    if !redactor.secrets.is_empty() {
        // Compressed or cut in pieces, an echo of the secret could not be recognised.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.remove(RANGE);
    }
    Ok(redactor)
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

/// Overwrites secrets that a server sends back, keeping every length.
#[derive(Default)]
pub(super) struct Redactor {
    secrets: Vec<Vec<u8>>,
    /// The end of the last chunk, where a secret may have begun.
    held: Vec<u8>,
}

impl Redactor {
    fn overwrite(&self, bytes: &mut [u8]) {
        for secret in &self.secrets {
            for start in memchr::memmem::find_iter(bytes, secret).collect::<Vec<_>>() {
                bytes[start..start + secret.len()].fill(b'*');
            }
        }
    }

    pub fn redact_head<B>(&self, response: &mut Response<B>) -> Result<(), Failure> {
        if self.secrets.is_empty() {
            return Ok(());
        }
        if response
            .headers()
            .get_all(CONTENT_ENCODING)
            .iter()
            .any(|encoding| encoding != "identity")
        {
            return Err(Failure::new(
                "PERMISSION_DENIED",
                "the server compressed its answer unasked, so the host could not check it for the secret",
            ));
        }
        for value in response.headers_mut().values_mut() {
            let mut bytes = value.as_bytes().to_vec();
            self.overwrite(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
        }
        Ok(())
    }

    pub fn redact_chunk(&mut self, chunk: Bytes) -> Bytes {
        if self.secrets.is_empty() {
            return chunk;
        }
        let mut bytes = std::mem::take(&mut self.held);
        bytes.extend_from_slice(&chunk);
        self.overwrite(&mut bytes);
        let begun = self
            .secrets
            .iter()
            .filter_map(|secret| {
                (1..secret.len())
                    .rev()
                    .find(|length| bytes.ends_with(&secret[..*length]))
            })
            .max();
        self.held = bytes.split_off(bytes.len() - begun.unwrap_or(0));
        bytes.into()
    }

    pub fn is_idle(&self) -> bool {
        self.held.is_empty()
    }

    pub fn finish(&mut self) -> Option<Bytes> {
        if self.is_idle() {
            return None;
        }
        Some(std::mem::take(&mut self.held).into())
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_secret_is_hidden_wherever_the_chunks_split() {
        let mut rng = StdRng::seed_from_u64(4);
        for _ in 0..2000 {
            let text: String = (0..12)
                .map(|_| *["abac", "ab", "a", "c", " "].choose(&mut rng).unwrap())
                .collect();
            let mut redactor = Redactor {
                secrets: vec![b"abac".to_vec()],
                held: Vec::new(),
            };
            let mut output: Vec<u8> = text
                .as_bytes()
                .chunks(rng.random_range(1..7))
                .flat_map(|chunk| redactor.redact_chunk(chunk.to_vec().into()))
                .collect();
            output.extend(redactor.finish().unwrap_or_default());
            assert_eq!(String::from_utf8(output).unwrap(), text.replace("abac", "****"));
        }
    }
}

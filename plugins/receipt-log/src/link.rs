//! Pages where a party shows its DID.

use std::io::Read;
use std::time::Duration;

use toolyard_sdk::{Error, Result, data, http};

const MAX_PAGE_BYTES: u64 = 2 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);

#[data]
pub struct Link {
    pub url: String,
    pub status: Status,
}

/// `unchecked` means that no network grant covers the page.
#[data]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Match,
    Mismatch,
    Unreachable,
    Unchecked,
}

/// Fetches the start of a page. A DID document is fetched without redirects, since its address is its proof.
pub fn fetch(url: &str, follows_redirects: bool) -> Result<Vec<u8>> {
    let request = http::get(url).timeout(TIMEOUT).without_secrets();
    let response = if follows_redirects {
        request
    } else {
        request.no_redirects()
    }
    .send()?;
    if !response.status.is_success() {
        return Err(format!("the server answered {}", response.status).into());
    }
    let mut page = Vec::new();
    response.take(MAX_PAGE_BYTES).read_to_end(&mut page)?;
    Ok(page)
}

/// Whether the page has this DID, and not merely a longer one that starts with it.
fn shows(page: &str, did: &str) -> bool {
    let goes_on = |rest: &str| {
        rest.trim_start_matches(['.', ':', '-', '_', '%'])
            .starts_with(|character: char| character.is_ascii_alphanumeric())
    };
    page.match_indices(did)
        .any(|(start, _)| !goes_on(&page[start + did.len()..]))
}

pub fn check(field: &str, url: String, did: &str) -> Result<Link> {
    if !http::Url::parse(&url).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
    }) {
        return Err(Error::invalid(format!(
            "`{field}` must be an http or https URL, with no user name"
        )));
    }
    let status = match fetch(&url, true) {
        Ok(page) if shows(&String::from_utf8_lossy(&page), did) => Status::Match,
        Ok(_) => Status::Mismatch,
        Err(error) if error.is_denial() => Status::Unchecked,
        Err(_) => Status::Unreachable,
    };
    Ok(Link { url, status })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_longer_did_is_not_a_match() {
        assert!(super::shows("I am did:web:example.com.", "did:web:example.com"));
        assert!(!super::shows(
            "did:web:example.com.au did:web:example.com:ada",
            "did:web:example.com"
        ));
    }
}

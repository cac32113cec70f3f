//! Where an installed plugin comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use oci_spec::distribution::Reference;
use url::Url;

use crate::config::{reader_in, registry_name, web_url};
use crate::error::Error;
use crate::name::PluginName;
use crate::servers::Sensitivity;

pub(crate) enum Location {
    Registry(Reference),
    File(PathBuf),
    /// What the bundled plugin with this name reads.
    Document(&'static str, Address),
}

pub(crate) enum Address {
    File(PathBuf),
    Url(Url),
}

impl Location {
    pub fn parse(text: &str, resolve: impl FnOnce(&Path) -> PathBuf) -> Result<Self, Error> {
        let invalid = || {
            Error::invalid_value("a plugin's source is a path, or oci://registry/name:tag with a name in lower case")
        };
        if let Some((reader, address)) = reader_in(text) {
            return Ok(Self::Document(reader, Address::parse(address, resolve)?));
        }
        let Some((scheme, rest)) = text.trim().split_once("://") else {
            return Ok(Self::File(resolve(Path::new(text))));
        };
        let (registry, rest) = rest
            .split_once('/')
            .filter(|_| scheme.eq_ignore_ascii_case("oci"))
            .ok_or_else(invalid)?;
        if registry.contains(['@', '?', '#', '\\']) || Url::parse(&format!("https://{registry}")).is_err() {
            return Err(invalid());
        }
        // The parser takes a registry with no dot in its name for a part of a name on Docker Hub.
        let registry = registry_name(registry);
        let parsed: Reference = format!(
            "{}/{rest}",
            if registry.contains('.') { &registry } else { "a.invalid" }
        )
        .parse()
        .map_err(|_| invalid())?;
        let repository = parsed.repository().to_owned();
        Ok(Self::Registry(match (parsed.tag(), parsed.digest()) {
            (Some(tag), Some(digest)) => {
                Reference::with_tag_and_digest(registry, repository, tag.into(), digest.into())
            }
            (None, Some(digest)) => Reference::with_digest(registry, repository, digest.into()),
            (tag, None) => Reference::with_tag(registry, repository, tag.unwrap_or("latest").into()),
        }))
    }

    /// The repository or the file, without a version.
    pub fn place(&self) -> String {
        match self {
            Self::Registry(reference) => format!("{}/{}", reference.registry(), reference.repository()),
            Self::File(_) | Self::Document(..) => self.to_string(),
        }
    }

    pub fn name(&self) -> Result<PluginName, Error> {
        match self {
            Self::Registry(reference) => reference.repository().rsplit('/').next().unwrap_or_default().parse(),
            Self::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().parse(),
            Self::Document(_, address) => address.name().parse(),
        }
    }
}

impl Address {
    fn parse(text: &str, resolve: impl FnOnce(&Path) -> PathBuf) -> Result<Self, Error> {
        match web_url(text) {
            Some(url) if Sensitivity::of("", url.as_str()) != Sensitivity::Plain => Err(Error::invalid_value(
                "that URL holds a credential; save the document as a file, and install that",
            )),
            Some(url) => Ok(Self::Url(url)),
            None if text.is_empty() || text.contains("://") => {
                Err(Error::invalid_value("a document is a file, or an http or https URL"))
            }
            None => Ok(Self::File(resolve(Path::new(text)))),
        }
    }

    /// The first word of the file's name that says something, or else of the host's: `github` for `api.github.com.json`.
    fn name(&self) -> String {
        const USUAL: [&str; 10] = [
            "",
            "api",
            "www",
            "openapi",
            "swagger",
            "spec",
            "docs",
            "api-docs",
            "schema",
            "localhost",
        ];
        let (path, host) = match self {
            Self::File(path) => (&**path, ""),
            Self::Url(url) => (Path::new(url.path()), url.domain().unwrap_or_default()),
        };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let mut words = stem.split('.').chain(host.split('.'));
        words
            .find(|word| !USUAL.contains(word))
            .unwrap_or("api")
            .replace(' ', "-")
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Registry(reference) => write!(formatter, "oci://{}", reference.whole()),
            Self::File(path) => path.display().fmt(formatter),
            Self::Document(reader, Address::File(path)) => write!(formatter, "{reader}:{}", path.display()),
            Self::Document(reader, Address::Url(url)) => write!(formatter, "{reader}:{url}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_keeps_the_registry_that_it_names() {
        for (text, whole) in [
            ("oci://registry/notes", Some("oci://registry/notes:latest")),
            (
                " OCI://Registry.Example:5000/team/notes:1.2 ",
                Some("oci://registry.example:5000/team/notes:1.2"),
            ),
            (
                "oci://index.docker.io/team/notes:1",
                Some("oci://docker.io/team/notes:1"),
            ),
            ("oci://[::1]:5000/notes:1", Some("oci://[::1]:5000/notes:1")),
            ("oci://notes", None),
            ("oci://ada:password@registry.example/notes", None),
            ("https://registry.example/notes", None),
        ] {
            assert_eq!(
                Location::parse(text, Path::to_owned)
                    .ok()
                    .map(|location| location.to_string())
                    .as_deref(),
                whole,
                "{text}"
            );
        }
    }
}

//! `npm:PKG@VERSION` and `pypi:PKG@VERSION`.

use std::fmt;

use crate::error::Error;
use crate::name::PluginName;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Registry {
    Npm,
    Pypi,
}

/// A published package, and which of its versions are wanted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PackageSpec {
    pub registry: Registry,
    pub name: String,
    /// A Python package's extras, with their brackets.
    pub extras: String,
    /// A version, a range or a tag.
    pub version: Option<String>,
}

/// Whether `text` is a name, and so could be taken for no flag, path or URL.
fn is_a_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}

impl PackageSpec {
    /// Gives `None` for a source of another kind.
    pub fn parse(source: &str) -> Option<Result<Self, Error>> {
        let (scheme, rest) = source.trim().split_once(':')?;
        let (registry, example) = match &*scheme.to_lowercase() {
            "npm" => (Registry::Npm, "npm:@scope/name or npm:name@1.2.3"),
            "pypi" => (Registry::Pypi, "pypi:name or pypi:name@1.2.3"),
            _ => return None,
        };
        let spec = Self::parse_in(registry, rest);
        Some(spec.ok_or_else(|| Error::invalid_value(format!("that is not a package such as {example}"))))
    }

    fn parse_in(registry: Registry, text: &str) -> Option<Self> {
        let end = text
            .char_indices()
            .skip(1)
            .find(|(_, character)| "@=<>~!".contains(*character));
        let (name, version) = text.split_at(end.map_or(text.len(), |(end, _)| end));
        let version = version
            .strip_prefix('@')
            .or(version.strip_prefix("=="))
            .unwrap_or(version);
        let (name, extras) = name.split_at(name.find('[').unwrap_or(name.len()));
        let name = match registry {
            Registry::Npm => {
                let is_valid = match name.strip_prefix('@') {
                    Some(scoped) => scoped
                        .split_once('/')
                        .is_some_and(|(scope, name)| is_a_name(scope) && is_a_name(name)),
                    None => is_a_name(name),
                };
                Some(name.to_owned()).filter(|_| is_valid && extras.is_empty())?
            }
            Registry::Pypi => {
                let listed = extras.strip_prefix('[').and_then(|extras| extras.strip_suffix(']'));
                let has_valid_extras = extras.is_empty() || listed?.split(',').all(is_a_name);
                Some(name.to_lowercase().replace(['_', '.'], "-")).filter(|_| is_a_name(name) && has_valid_extras)?
            }
        };
        // Anything else would be a path, a URL or an alias, which no registry vouches for.
        let is_a_version = version
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-.+^~*<>=!|, ".contains(character));
        let is_a_file = version.starts_with('.') || [".tgz", ".tar", ".gz"].iter().any(|end| version.ends_with(end));
        if !is_a_version || is_a_file {
            return None;
        }
        let version = Some(version.to_owned()).filter(|version| !version.is_empty() && version != "latest");
        Some(Self {
            registry,
            name,
            extras: extras.into(),
            version,
        })
    }

    pub fn is_from_npm(&self) -> bool {
        self.registry == Registry::Npm
    }

    pub fn is_same_package(&self, other: &Self) -> bool {
        self.registry == other.registry && self.name == other.name
    }

    /// Its name without an npm scope.
    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// What its plugin is called unless the operator says: `time` for `mcp-server-time`.
    pub fn plugin_name(&self) -> Result<PluginName, Error> {
        let words: Vec<&str> = self
            .short_name()
            .split(['-', '.'])
            .filter(|word| !["mcp", "server"].contains(word))
            .collect();
        let scope = self.name.trim_start_matches('@').split('/').next().unwrap_or_default();
        if words.is_empty() {
            scope.parse()
        } else {
            words.join("-").parse()
        }
    }
}

impl fmt::Display for PackageSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let scheme = if self.registry == Registry::Npm { "npm" } else { "pypi" };
        write!(formatter, "{scheme}:{}{}", self.name, self.extras)?;
        self.version
            .iter()
            .try_for_each(|version| write!(formatter, "@{version}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_has_one_spelling_and_a_short_name() {
        for (written, spelling, name) in [
            (
                "npm:@modelcontextprotocol/server-memory",
                "npm:@modelcontextprotocol/server-memory",
                "memory",
            ),
            ("NPM:@playwright/mcp@latest", "npm:@playwright/mcp", "playwright"),
            ("npm:notes-mcp@^1.2", "npm:notes-mcp@^1.2", "notes"),
            ("pypi:MCP_Server.Time==1.0", "pypi:mcp-server-time@1.0", "time"),
            (" pypi:notes[cli,web]>=2,<3 ", "pypi:notes[cli,web]@>=2,<3", "notes"),
        ] {
            let spec = PackageSpec::parse(written).unwrap().unwrap();
            assert_eq!((&*spec.to_string(), &*spec.plugin_name().unwrap()), (spelling, name));
            assert_eq!(PackageSpec::parse(spelling).unwrap().unwrap(), spec);
        }
    }

    #[test]
    fn what_is_not_from_a_registry_is_refused() {
        for source in [
            "npm:",
            "npm:--global",
            "npm:../x",
            "npm:user/repo",
            "npm:a@file:..",
            "npm:a@..",
            "npm:a@b.tgz",
            "npm:a@npm:b",
            "npm:a@github:user/repo",
            "pypi:-e",
            "pypi:a @ https://example.com/a.whl",
            "pypi:a[b",
            "pypi:a@1\n--index-url x",
        ] {
            assert!(PackageSpec::parse(source).unwrap().is_err(), "{source}");
        }
    }
}

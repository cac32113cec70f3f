//! Where a plugin's code comes from.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use toolyard_disk::Stamp;
use toolyard_store::blocking;

use crate::component::read_component;
use crate::config::RuntimeKind;
use crate::error::Error;
use crate::name::PluginName;
use crate::plugin::Contents;
use crate::servers::PackageSpec;

#[derive(Clone)]
pub(crate) enum Source {
    File(PathBuf, Option<Stamp>),
    Bundled(PluginName, Contents),
    /// An installed plugin, with the digest that the config pins.
    #[cfg(feature = "install")]
    Installed(Arc<crate::fetch::Fetcher>, Option<String>),
    /// A server that runs on this machine, as a process or as a component.
    Local(Executable, RuntimeKind),
    /// The config names something that cannot be there, for this reason.
    Unusable(String, String),
}

/// What a local server runs.
#[derive(Clone, PartialEq)]
pub(crate) enum Executable {
    Command(String),
    /// With the digest that the config pins.
    Package(PackageSpec, Option<String>),
}

impl Source {
    pub fn kind(&self) -> RuntimeKind {
        match self {
            Self::Local(_, kind) => *kind,
            Self::Bundled(_, Contents::Remote) => RuntimeKind::Remote,
            Self::Bundled(_, Contents::Native(_)) => RuntimeKind::Native,
            _ => RuntimeKind::Component,
        }
    }

    /// Whether it is an MCP server of its own. A component's file may turn out to be one too, once it is compiled.
    pub fn is_a_server(&self) -> bool {
        matches!(self, Self::Local(..) | Self::Bundled(_, Contents::Remote))
    }

    pub(super) fn at(path: PathBuf) -> Self {
        let stamp = Stamp::of(&path);
        Self::File(path, stamp)
    }

    /// A URL may hold a password, which is left out.
    pub(super) fn unusable(text: &str, why: &str) -> Self {
        Self::Unusable(text.rsplit('@').next().unwrap_or(text).into(), why.into())
    }

    /// Whether it can be updated: from its source, or by asking a process for its tools.
    pub fn is_installed(&self) -> bool {
        !matches!(self, Self::File(..) | Self::Bundled(..) | Self::Unusable(..))
    }

    pub fn pin(&self) -> Option<&String> {
        match self {
            #[cfg(feature = "install")]
            Self::Installed(_, pin) => pin.as_ref(),
            Self::Local(Executable::Package(_, pin), _) => pin.as_ref(),
            _ => None,
        }
    }

    pub fn file(&self) -> Option<&PathBuf> {
        if let Self::File(path, _) = self {
            Some(path)
        } else {
            None
        }
    }

    /// Whether code from `other` may stand in for this one's.
    pub(super) fn is_version_of(&self, other: &Self) -> bool {
        if self.kind() != other.kind() {
            return false;
        }
        match (self, other) {
            #[cfg(feature = "install")]
            (Self::Installed(fetcher, _), Self::Installed(other, _)) => {
                fetcher.location.place() == other.location.place() && fetcher.trusts_as(other)
            }
            (Self::Local(Executable::Package(spec, _), _), Self::Local(Executable::Package(other, _), _)) => {
                spec.is_same_package(other)
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other) && self.describe() == other.describe(),
        }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.is_version_of(other)
            && match (self, other) {
                (Self::File(_, stamp), Self::File(_, other)) => stamp == other,
                #[cfg(feature = "install")]
                (Self::Installed(_, pin), Self::Installed(_, other_pin)) => {
                    pin == other_pin && self.describe() == other.describe()
                }
                (Self::Local(executable, _), Self::Local(other, _)) => executable == other,
                _ => true,
            }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::File(path, _) => path.display().to_string(),
            Self::Bundled(name, _) => format!("builtin:{name}"),
            #[cfg(feature = "install")]
            Self::Installed(fetcher, _) => fetcher.location.to_string(),
            Self::Local(Executable::Package(spec, _), _) => spec.to_string(),
            Self::Local(Executable::Command(text), _) | Self::Unusable(text, _) => text.clone(),
        }
    }

    pub async fn read(&self) -> Result<Arc<Cow<'static, [u8]>>, Error> {
        let wasm = match self.clone() {
            Self::Bundled(_, Contents::Component(wasm, _)) => return Ok(wasm),
            Self::Bundled(..) | Self::Local(..) => Err(Error::NoComponent("it is not a component".into())),
            Self::File(path, None) if path.try_exists().is_ok() => {
                Err(Error::NoComponent("there is no such file".into()))
            }
            Self::File(path, _) => blocking(move || read_component(&path)).await,
            #[cfg(feature = "install")]
            Self::Installed(fetcher, pin) => fetcher.component(pin).await,
            Self::Unusable(_, why) => Err(Error::NoComponent(why)),
        };
        Ok(Arc::new(wasm?.into()))
    }
}

//! Where a plugin's code comes from.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use crate::blocking::blocking;
use crate::builder::Contents;
use crate::install::{Supply, read_component};
use crate::stamp::Stamp;
use crate::{Error, PluginName};

#[derive(Clone)]
pub(crate) enum Source {
    File(PathBuf, Option<Stamp>),
    Bundled(PluginName, Contents),
    /// With the digest that the config pins.
    Installed(Arc<Supply>, Option<String>),
    /// The config names something that cannot be there, for this reason.
    Unknown(String, String),
}

impl Source {
    pub(super) fn at(path: PathBuf) -> Self {
        let stamp = Stamp::of(&path);
        Self::File(path, stamp)
    }

    pub fn file(&self) -> Option<&PathBuf> {
        if let Self::File(path, _) = self { Some(path) } else { None }
    }

    /// Whether code from `other` may stand in for this one's.
    pub(super) fn is_version_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Installed(supply, _), Self::Installed(other, _)) => {
                supply.origin.place() == other.origin.place() && supply.trusts_as(other)
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other) && self.describe() == other.describe(),
        }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.is_version_of(other)
            && match (self, other) {
                (Self::File(_, stamp), Self::File(_, other)) => stamp == other,
                (Self::Installed(_, pin), Self::Installed(_, other_pin)) => {
                    pin == other_pin && self.describe() == other.describe()
                }
                _ => true,
            }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::File(path, _) => path.display().to_string(),
            Self::Bundled(name, _) => format!("builtin:{name}"),
            Self::Installed(supply, _) => supply.origin.to_string(),
            Self::Unknown(text, _) => text.clone(),
        }
    }

    pub async fn read(&self) -> Result<Arc<Cow<'static, [u8]>>, Error> {
        let wasm = match self.clone() {
            Self::Bundled(_, Contents::Component(wasm, _)) => return Ok(wasm),
            Self::Bundled(_, Contents::Native(_)) => Err(Error::Invalid("it is not a component".into())),
            Self::File(path, None) if path.try_exists().is_ok() => Err(Error::Invalid("there is no such file".into())),
            Self::File(path, _) => blocking(move || read_component(&path)).await,
            Self::Installed(supply, pin) => supply.component(pin).await,
            Self::Unknown(_, why) => Err(Error::Invalid(why)),
        };
        Ok(Arc::new(wasm?.into()))
    }
}

//! Fetching an installed plugin, and the copy of it that the home keeps.

use std::path::PathBuf;
use std::sync::Arc;

use oci_client::{Reference, RegistryOperation};
use serde::{Deserialize, Serialize};
use toolyard_sandbox::{Network, digest};
use url::Url;

use super::registry::{self, Registry};
use super::signature::{PublicKey, Signature};
use super::{Origin, Progress, quiet, read_component};
use crate::blocking::blocking;
use crate::config::Config;
use crate::error::AtPath;
use crate::home::resolve;
use crate::loopback::is_loopback;
use crate::{Error, Home, HostBuilder, PluginName, disk};

const VERSION: u32 = 1;

/// A component, with what ties it to its digest.
#[derive(Deserialize, Serialize)]
pub(super) struct Artifact {
    version: u32,
    /// The manifest's, or without one, the component's.
    pub digest: String,
    manifest: Option<String>,
    signature: Option<Signature>,
    #[serde(skip)]
    pub wasm: Vec<u8>,
}

/// All that is needed to get one plugin's code.
pub(crate) struct Supply {
    pub origin: Origin,
    name: PluginName,
    /// The key that it must be signed with, or why that cannot be read.
    key: Option<Result<PublicKey, String>>,
    home: Option<Home>,
    /// Whether a version that the config does not pin yet can be pinned there.
    has_config_file: bool,
    plain_http: bool,
    proxy: Option<Url>,
    network: Arc<Network>,
}

impl Supply {
    pub fn new(
        name: &PluginName,
        origin: Origin,
        options: &HostBuilder,
        config: &Config,
        network: &Arc<Network>,
    ) -> Self {
        let (place, home) = (origin.place(), options.home.clone());
        let read_key = |path: PathBuf| {
            let key = disk::read(&resolve(home.as_ref(), &path))
                .map_err(|error| error.to_string())
                .and_then(|pem| PublicKey::parse(&pem));
            key.map_err(|problem| format!("the `public_key` for {place} ({}) is not usable: {problem}", path.display()))
        };
        let is_local = || Url::parse(&format!("http://{place}")).is_ok_and(|url| is_loopback(&url));
        Self {
            key: config.source_setting(&place, |source| source.public_key.clone()).map(read_key),
            plain_http: config.source_setting(&place, |source| source.plain_http).unwrap_or_else(is_local),
            proxy: config.network.proxy.clone(),
            has_config_file: options.config.is_none(),
            name: name.clone(),
            network: network.clone(),
            origin,
            home,
        }
    }

    pub(super) fn require_key(&mut self, pem: &[u8]) -> Result<(), Error> {
        if matches!(self.origin, Origin::File(_)) {
            return Err(Error::Invalid("only a plugin from a registry has a signature to check".into()));
        }
        self.key = Some(Ok(
            PublicKey::parse(pem).map_err(|problem| Error::Invalid(format!("the key is not usable: {problem}")))?
        ));
        Ok(())
    }

    pub(super) fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub fn trusts_as(&self, other: &Self) -> bool {
        self.key == other.key
    }

    pub fn key(&self) -> Result<Option<&PublicKey>, Error> {
        self.key.as_ref().map(|key| key.as_ref().map_err(|problem| Error::Invalid(problem.clone()))).transpose()
    }

    pub(super) async fn registry(
        &self,
        reference: &Reference,
        operation: RegistryOperation,
    ) -> Result<Registry, Error> {
        let (reference, plain_http, proxy, network) =
            (reference.clone(), self.plain_http, self.proxy.clone(), self.network.clone());
        blocking(move || Registry::new(reference, operation, plain_http, proxy.as_ref(), &network)).await
    }

    /// The digest that the source has now.
    pub(super) async fn newest(&self) -> Result<String, Error> {
        match &self.origin {
            Origin::Registry(reference) => {
                Ok(digest(self.registry(reference, RegistryOperation::Pull).await?.manifest(None).await?.as_bytes()))
            }
            Origin::File(_) => Ok(self.fetch(None, &quiet()).await?.digest),
        }
    }

    /// Gets the version with this digest from the source, or else the newest, and checks it.
    pub(super) async fn fetch(&self, pin: Option<&str>, progress: &Progress) -> Result<Artifact, Error> {
        let artifact = match &self.origin {
            Origin::File(path) => {
                let path = path.clone();
                let (digest, wasm) = blocking(move || read_component(&path).map(|wasm| (digest(&wasm), wasm))).await?;
                Artifact { version: VERSION, digest, manifest: None, signature: None, wasm }
            }
            Origin::Registry(reference) => {
                let (key, registry) = (self.key()?, self.registry(reference, RegistryOperation::Pull).await?);
                let manifest = registry.manifest(pin).await?;
                let (digest, layer) = (digest(manifest.as_bytes()), registry::component_layer(&manifest)?);
                let signature = match key {
                    Some(key) => Some(registry.signature(&digest, key).await?),
                    None => None,
                };
                let wasm = registry.blob(&layer, super::MAX_COMPONENT_BYTES, progress).await?;
                Artifact { version: VERSION, digest, manifest: Some(manifest), signature, wasm }
            }
        };
        match pin.is_none_or(|pin| pin == artifact.digest) {
            true => Ok(artifact),
            false => Err(Error::Invalid(format!(
                "{} no longer has the `digest` in the config; `toolyard update {}` moves that along",
                self.origin, self.name
            ))),
        }
    }

    /// Named for the source too, so that a copy does not go on serving when the config names another.
    fn copy_of(&self, pin: &str) -> Option<PathBuf> {
        let name = digest(format!("{}@{pin}", self.origin.place()).as_bytes());
        Some(self.home.as_ref()?.installed(&self.name).join(&name["sha256:".len()..][..32]))
    }

    /// This blocks.
    pub(super) fn keep(&self, artifact: &Artifact) -> Result<(), Error> {
        let Some(path) = self.copy_of(&artifact.digest) else { return Ok(()) };
        let files = [("wasm", &artifact.wasm), ("json", &serde_json::json!(artifact).to_string().into_bytes())];
        files
            .iter()
            .try_for_each(|(extension, bytes)| disk::replace(&path.with_extension(extension), &bytes[..]).at(&path))
    }

    /// This blocks.
    pub(super) fn forget_all_but(&self, pin: &str) {
        let Some(kept) = self.copy_of(pin) else { return };
        kept.parent()
            .into_iter()
            .flat_map(disk::entries)
            .filter(|file| file.path().with_extension("") != kept)
            .for_each(|file| _ = std::fs::remove_file(file.path()));
    }

    /// The home's copy, if it is there and has the signature that is required. This blocks.
    fn kept(&self, pin: &str) -> Result<Option<Vec<u8>>, Error> {
        let Some(path) = self.copy_of(pin) else { return Ok(None) };
        let read = |extension| disk::unless_missing(std::fs::read(path.with_extension(extension))).at(&path);
        let Some((record, wasm)) = read("json")?.zip(read("wasm")?) else { return Ok(None) };
        let is_whole = |artifact: &Artifact| match &artifact.manifest {
            Some(manifest) => {
                digest(manifest.as_bytes()) == pin
                    && registry::component_layer(manifest).is_ok_and(|layer| layer.digest == digest(&wasm))
            }
            None => digest(&wasm) == pin,
        };
        let artifact = serde_json::from_slice(&record).ok().filter(is_whole).ok_or_else(|| {
            let folder = path.parent().unwrap_or(&path).display();
            Error::Invalid(format!(
                "the home's copy does not match the `digest` in the config, so it was altered \
                 or damaged; delete {folder} to have it fetched again"
            ))
        })?;
        let is_signed =
            self.key()?.is_none_or(|key| artifact.signature.is_some_and(|signature| signature.vouches_for(pin, key)));
        Ok(is_signed.then_some(wasm))
    }

    /// The component with this digest, from the home if it can be. With no digest, the newest is pinned.
    pub async fn component(self: &Arc<Self>, pin: Option<String>) -> Result<Vec<u8>, Error> {
        let (supply, wanted) = (self.clone(), pin.clone());
        if let Some(wasm) = blocking(move || wanted.map_or(Ok(None), |pin| supply.kept(&pin))).await? {
            return Ok(wasm);
        }
        let (artifact, supply) = (self.fetch(pin.as_deref(), &quiet()).await?, self.clone());
        blocking(move || {
            let unpinned = supply.home.as_ref().filter(|_| pin.is_none() && supply.has_config_file);
            let kept = supply.keep(&artifact).and_then(|()| {
                unpinned.map_or(Ok(()), |home| home.move_pin(&supply.name, &supply.origin, None, &artifact.digest))
            });
            _ = kept.inspect_err(|error| {
                tracing::warn!(
                    server = &*supply.name,
                    "{} will be fetched again at the next start: {error}",
                    supply.name
                )
            });
            Ok(artifact.wasm)
        })
        .await
    }
}

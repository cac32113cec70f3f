//! Fetching an installed plugin, and the copy of it that the home keeps.

mod docker_login;
mod lineage;
mod location;
mod manifest;
mod policy;
mod registry;
mod signature;

use std::path::PathBuf;
use std::sync::Arc;

use lineage::Lineage;
use location::Address;
pub(crate) use location::Location;
pub(crate) use manifest::Labels;
use manifest::Manifest;
use oci_spec::distribution::Reference;
pub(crate) use registry::Operation;
use registry::Registry;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use signature::{PublicKey, Signature};
use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_net::Network;
use toolyard_net::loopback::is_loopback;
use toolyard_sandbox::digest;
use toolyard_store::blocking;
use url::Url;

use crate::component::{MAX_COMPONENT_BYTES, read_component};
use crate::config::{Config, ConfigFile};
use crate::editor::ConfigEditor;
use crate::error::Error;
use crate::home::resolve;
use crate::name::PluginName;
use crate::settings::Settings;
use crate::storage::Storage;
use crate::token::short_digest;

/// Hears how many bytes of a download have come, out of how many.
pub(crate) type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

pub(crate) fn no_progress() -> Progress {
    Arc::new(|_, _| {})
}

const VERSION: u32 = 1;
const MAX_DOCUMENT_BYTES: usize = 64 << 20;

/// A component or a document, with what ties it to its digest.
#[derive(Deserialize, Serialize)]
pub(crate) struct Artifact {
    version: u32,
    /// The manifest's digest, or without a manifest, the component's.
    pub digest: String,
    manifest: Option<String>,
    signature: Option<Signature>,
    /// What its policy wants, if it has one.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub policy: Value,
    #[serde(flatten)]
    pub lineage: Lineage,
    #[serde(skip)]
    pub contents: Vec<u8>,
}

impl Artifact {
    /// One that comes with no manifest.
    fn bare(contents: Vec<u8>) -> Self {
        Self {
            version: VERSION,
            digest: digest(&contents),
            manifest: None,
            signature: None,
            policy: Value::Null,
            lineage: Lineage::default(),
            contents,
        }
    }
}

/// All that is needed to get one plugin's code, or its document.
pub(crate) struct Fetcher {
    pub location: Location,
    name: PluginName,
    /// The key that it must be signed with, or why that cannot be read.
    key: Option<Result<PublicKey, String>>,
    storage: Option<Storage>,
    /// Whether a version that the config does not pin yet can be pinned there.
    has_config_file: bool,
    plain_http: bool,
    network: Arc<Network>,
}

impl Fetcher {
    pub fn new(
        name: &PluginName,
        location: Location,
        settings: &Settings,
        storage: Option<&Storage>,
        config: &Config,
        network: &Arc<Network>,
    ) -> Self {
        let place = location.place();
        let read_key = |path: PathBuf| {
            let key = disk::read(&resolve(settings.home.as_ref(), &path))
                .map_err(|error| error.to_string())
                .and_then(|pem| PublicKey::parse(&pem));
            key.map_err(|problem| {
                format!(
                    "the `public_key` for {place} ({}) is not usable: {problem}",
                    path.display()
                )
            })
        };
        let is_local = || Url::parse(&format!("http://{place}")).is_ok_and(|url| is_loopback(&url));
        Self {
            key: config
                .source_setting(&place, |source| source.public_key.clone())
                .map(read_key),
            plain_http: config
                .source_setting(&place, |source| source.plain_http)
                .unwrap_or_else(is_local),
            has_config_file: settings.config.is_none(),
            name: name.clone(),
            network: network.clone(),
            location,
            storage: storage.cloned(),
        }
    }

    pub(crate) fn require_key(&mut self, pem: &[u8]) -> Result<(), Error> {
        if !matches!(self.location, Location::Registry(_)) {
            return Err(Error::invalid_value(
                "only a plugin from a registry has a signature to check",
            ));
        }
        let key = PublicKey::parse(pem)
            .map_err(|problem| Error::invalid_value(format!("the key is not usable: {problem}")))?;
        self.key = Some(Ok(key));
        Ok(())
    }

    pub(crate) fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub fn trusts_as(&self, other: &Self) -> bool {
        self.key == other.key
    }

    pub fn key(&self) -> Result<Option<&PublicKey>, Error> {
        self.key
            .as_ref()
            .map(|key| key.as_ref().map_err(|problem| Error::Untrusted(problem.clone())))
            .transpose()
    }

    pub(crate) async fn registry(&self, reference: &Reference, operation: Operation) -> Registry {
        let reference = reference.clone();
        let plain_http = self.plain_http;
        let network = self.network.clone();
        blocking(move || Registry::new(reference, operation, plain_http, network)).await
    }

    /// The digest that the source has now.
    pub(crate) async fn newest(&self) -> Result<String, Error> {
        match &self.location {
            Location::Registry(reference) => {
                let registry = self.registry(reference, Operation::Pull).await;
                Ok(digest(registry.manifest(None).await?.as_bytes()))
            }
            _ => Ok(self.fetch(None, &no_progress()).await?.digest),
        }
    }

    /// Gets the version with this digest from the source, or else the newest, and checks it.
    pub(crate) async fn fetch(&self, pin: Option<&str>, progress: &Progress) -> Result<Artifact, Error> {
        let artifact = match &self.location {
            Location::File(path) => {
                let path = path.clone();
                blocking(move || read_component(&path).map(Artifact::bare)).await?
            }
            Location::Document(_, address) => Artifact::bare(self.document(address).await?),
            Location::Registry(reference) => self.pull(reference, pin, progress).await?,
        };
        if pin.is_some_and(|pin| pin != artifact.digest) {
            return Err(Error::Untrusted(format!(
                "{} no longer has the `digest` in the config; `toolyard update {}` moves that along",
                self.location, self.name
            )));
        }
        Ok(artifact)
    }

    async fn pull(&self, reference: &Reference, pin: Option<&str>, progress: &Progress) -> Result<Artifact, Error> {
        let key = self.key()?;
        let registry = self.registry(reference, Operation::Pull).await;
        let text = registry.manifest(pin).await?;
        let digest = digest(text.as_bytes());
        let manifest = Manifest::parse(&text);
        let layer = manifest.component()?;
        let signature = match key {
            Some(key) => Some(registry.signature(&digest, key).await?),
            None => None,
        };
        let policy = match manifest.policy() {
            Some(layer) => policy::describe(&registry.blob(layer, policy::MAX_BYTES, &no_progress()).await?),
            None => Value::Null,
        };
        let created = match &manifest.config {
            Some(config) => manifest::created(&registry.optional_blob(config).await?),
            None => None,
        };
        Ok(Artifact {
            version: VERSION,
            digest,
            manifest: Some(text),
            signature,
            policy,
            lineage: Lineage::new(created),
            contents: registry.blob(layer, MAX_COMPONENT_BYTES, progress).await?,
        })
    }

    async fn document(&self, address: &Address) -> Result<Vec<u8>, Error> {
        let document = match address {
            Address::File(path) => {
                let path = path.clone();
                blocking(move || read_component(&path)).await?
            }
            Address::Url(url) => {
                let downloaded = self.network.download(url, MAX_DOCUMENT_BYTES).await;
                downloaded
                    .map_err(|error| Error::Download {
                        url: url.to_string(),
                        source: error,
                    })?
                    .into()
            }
        };
        if document.len() > MAX_DOCUMENT_BYTES {
            return Err(Error::invalid_value(format!(
                "the document is larger than the limit of {} MiB",
                MAX_DOCUMENT_BYTES >> 20
            )));
        }
        Ok(document)
    }

    fn extension(&self) -> &'static str {
        if matches!(self.location, Location::Document(..)) {
            "document"
        } else {
            "wasm"
        }
    }

    /// The path of the home's copy. Its name depends on the source too, so that it stops serving when the config names
    /// another source.
    fn copy_of(&self, pin: &str) -> Option<PathBuf> {
        let name = short_digest(format!("{}@{pin}", self.location.place()), 32);
        Some(self.storage.as_ref()?.home.installed(&self.name).join(name))
    }

    /// This blocks.
    pub(crate) fn keep(&self, artifact: &Artifact) -> Result<(), Error> {
        let Some(path) = self.copy_of(&artifact.digest) else {
            return Ok(());
        };
        disk::replace(&path.with_extension(self.extension()), &artifact.contents[..]).at(&path)?;
        disk::replace(&path.with_extension("json"), json!(artifact).to_string().as_bytes()).at(&path)?;
        Ok(())
    }

    /// Keeps a copy, and pins it in place of `from`, unless the operator has changed the source or the pin meanwhile.
    pub async fn move_pin(self: &Arc<Self>, from: Option<String>, artifact: Arc<Artifact>) -> Result<(), Error> {
        let editor = ConfigEditor::with_storage(self.storage.as_ref().ok_or(Error::NoHome)?);
        let fetcher = self.clone();
        let change = move |file: &ConfigFile| {
            let is_same_source = |source: &str| {
                let named = Location::parse(source, |path| file.home.resolve(path));
                named.is_ok_and(|named| named.to_string() == fetcher.location.to_string())
            };
            fetcher.keep(&artifact)?;
            file.move_pin(&fetcher.name, is_same_source, from.as_deref(), &artifact.digest)
        };
        editor.apply(change).await
    }

    /// This blocks.
    pub(crate) fn forget_all_but(&self, pin: &str) {
        let Some(kept) = self.copy_of(pin) else { return };
        let Some(folder) = kept.parent() else { return };
        for file in disk::entries(folder) {
            if file.path().with_extension("") != kept {
                _ = std::fs::remove_file(file.path());
            }
        }
    }

    /// The home's copy, if it is there and has the signature that is required. This blocks.
    fn kept(&self, pin: &str) -> Result<Option<Vec<u8>>, Error> {
        let Some(path) = self.copy_of(pin) else { return Ok(None) };
        let read = |extension| disk::unless_missing(std::fs::read(path.with_extension(extension))).at(&path);
        let Some((record, wasm)) = read("json")?.zip(read(self.extension())?) else {
            return Ok(None);
        };
        let is_whole = |artifact: &Artifact| match &artifact.manifest {
            Some(manifest) => {
                digest(manifest.as_bytes()) == pin
                    && Manifest::parse(manifest)
                        .component()
                        .is_ok_and(|layer| layer.digest == digest(&wasm))
            }
            None => digest(&wasm) == pin,
        };
        let artifact = serde_json::from_slice(&record).ok().filter(is_whole).ok_or_else(|| {
            let folder = path.parent().unwrap_or(&path).display();
            Error::Untrusted(format!(
                "the home's copy does not match the `digest` in the config, so it was altered \
                 or damaged; delete {folder} to have it fetched again"
            ))
        })?;
        let is_signed = self.key()?.is_none_or(|key| {
            artifact
                .signature
                .is_some_and(|signature| signature.vouches_for(pin, key))
        });
        Ok(is_signed.then_some(wasm))
    }

    /// What the home's copy came with, without its contents.
    pub async fn kept_record(&self, pin: &str) -> Option<Artifact> {
        let record = self.copy_of(pin)?.with_extension("json");
        blocking(move || serde_json::from_slice(&std::fs::read(record).ok()?).ok()).await
    }

    /// What the policy of the home's copy wants.
    pub async fn kept_policy(&self, pin: &str) -> Value {
        self.kept_record(pin).await.map_or(Value::Null, |kept| kept.policy)
    }

    /// The component with this digest, from the home if it can be. With no digest, the newest is pinned.
    pub async fn component(self: &Arc<Self>, pin: Option<String>) -> Result<Vec<u8>, Error> {
        let fetcher = self.clone();
        let wanted = pin.clone();
        if let Some(wasm) = blocking(move || wanted.map_or(Ok(None), |pin| fetcher.kept(&pin))).await? {
            return Ok(wasm);
        }
        let artifact = Arc::new(self.fetch(pin.as_deref(), &no_progress()).await?);
        let kept = if pin.is_none() && self.has_config_file && self.storage.is_some() {
            self.move_pin(None, artifact.clone()).await
        } else {
            let fetcher = self.clone();
            let artifact = artifact.clone();
            blocking(move || fetcher.keep(&artifact)).await
        };
        if let Err(error) = kept {
            tracing::warn!(
                server = &*self.name,
                "{} will be fetched again at the next start: {error}",
                self.name
            );
        }
        Ok(artifact.contents.clone())
    }
}

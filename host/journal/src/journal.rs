//! A journal's place in its store, and its signing key.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ed25519_dalek::SigningKey;
use toolyard_store::{Document, FolderStore, Lock, Reserve, SegmentStore, Store, blocking};

use crate::Error;
use crate::format::{INDEX, Segments, hash_of_line, parse_segment_name, unhex};

/// A journal, to read, check and prune. A [`Writer`](crate::Writer) adds to it.
#[derive(Clone, Debug)]
pub struct Journal {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) home: FolderStore,
    pub(crate) author: Option<Arc<serde_json::Value>>,
    pub(crate) shows_recorded: bool,
}

impl Journal {
    /// The journal in `store`, as used from this `home`. The two differ in a cluster.
    pub fn new(store: Arc<dyn Store>, home: FolderStore) -> Self {
        Self {
            store,
            home,
            author: None,
            shows_recorded: false,
        }
    }

    /// Names who prunes, erases and acknowledges through this value, as the member `by` of those entries.
    pub fn by(self, author: Arc<serde_json::Value>) -> Self {
        Self {
            author: Some(author),
            ..self
        }
    }

    /// Whether its proofs and exports include what was recorded of their calls. By default they do not.
    pub fn with_recorded(self, shows_recorded: bool) -> Self {
        Self { shows_recorded, ..self }
    }

    /// The journal in the files of the home at `path`.
    pub fn in_home(path: &Path) -> Self {
        let home = FolderStore::new(path);
        Self::new(Arc::new(home.clone()), home)
    }

    pub(crate) fn files(&self) -> &dyn SegmentStore {
        self.store.segments()
    }

    pub(crate) async fn segments(&self) -> Result<Segments, Error> {
        let mut segments = Segments::new();
        for (name, info) in self.files().list().await? {
            if let Some((stream, number)) = parse_segment_name(&name) {
                segments.entry(stream.to_owned()).or_default().insert(number, info);
            }
        }
        Ok(segments)
    }

    /// Keeps every process from pruning, until the result is dropped.
    pub async fn hold_off_pruning(&self) -> Result<Lock, Error> {
        Ok(self.store.lock("prune").await?)
    }

    pub(crate) async fn on_reserve<T: Send + 'static>(&self, work: fn(&Reserve) -> T) -> T {
        let reserve = self.home.reserve();
        blocking(move || work(&reserve)).await
    }

    /// Runs `work`, and if it finds the disk full, runs it again in the space that the home has set aside.
    pub(crate) async fn with_reserve<F>(&self, work: impl Fn() -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<(), Error>>,
    {
        match work().await {
            Err(error) if error.is_full_disk() && self.on_reserve(Reserve::release).await => work().await,
            result => result,
        }
    }

    /// The hash of the index's first line, which tells this journal from any other. An empty journal has none.
    pub async fn identity(&self) -> Result<Option<String>, Error> {
        let Some(mut index) = self.files().open(INDEX).await? else {
            return Ok(None);
        };
        let page = index.read_page().await?;
        if page.is_empty() {
            return Ok(None);
        }
        let first_line = page.split(|byte| *byte == b'\n').next();
        Ok(first_line.map(hash_of_line))
    }

    fn parse_key(&self, text: &str) -> Result<SigningKey, Error> {
        let seed = text.trim().strip_prefix("ed25519:").and_then(unhex);
        let seed = seed.ok_or_else(|| Error::DamagedSigningKey(self.store.place_of(Document::SigningKey)))?;
        Ok(SigningKey::from_bytes(&seed))
    }

    pub(crate) async fn existing_key(&self) -> Result<Option<SigningKey>, Error> {
        self.store
            .read(Document::SigningKey)
            .await?
            .map(|text| self.parse_key(&text))
            .transpose()
    }

    /// Fails if there is a journal, and no key to go on with it.
    pub async fn check_key(&self) -> Result<(), Error> {
        if self.identity().await?.is_some() && self.existing_key().await?.is_none() {
            let folder: PathBuf = self.files().place_of("").components().collect();
            return Err(Error::LostSigningKey {
                key: self.store.place_of(Document::SigningKey),
                folder,
            });
        }
        Ok(())
    }

    /// The host's key, made on first use.
    pub(crate) async fn signing_key(&self) -> Result<SigningKey, Error> {
        if let Some(key) = self.existing_key().await? {
            return Ok(key);
        }
        // Under a second key, the journal could never verify again.
        self.check_key().await?;
        // A new cluster takes the key that this home had, so that the home's journal can still be copied in.
        let own = self.home.read(Document::SigningKey).await?;
        let initial = own.unwrap_or_else(|| format!("ed25519:{}\n", hex::encode(rand::random::<[u8; 32]>())));
        self.parse_key(&self.store.read_or_create(Document::SigningKey, initial).await?)
    }
}

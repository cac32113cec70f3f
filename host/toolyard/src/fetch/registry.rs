//! One repository of an OCI registry, holding CNCF Wasm artifacts.

mod connection;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub(crate) use connection::Operation;
use connection::{Connection, Request};
use http::Method;
use http_body_util::BodyExt;
use oci_spec::distribution::Reference;
use toolyard_net::Network;
use toolyard_sandbox::digest;

use super::manifest::{self, Descriptor, Labels, Manifest};
use super::signature::{PublicKey, Signature};
use super::{Progress, no_progress};
use crate::component::too_large;
use crate::error::Error;

const MAX_SILENCE: Duration = Duration::from_secs(60);
const MAX_SIGNATURES: usize = 100;
const MAX_SMALL_BLOB_BYTES: u64 = 1 << 20;
const BYTES: &str = "application/octet-stream";

pub(crate) struct Registry(Connection);

impl Registry {
    /// This blocks, since it may run one of Docker's credential helpers.
    pub fn new(reference: Reference, operation: Operation, plain_http: bool, network: Arc<Network>) -> Self {
        Self(Connection::new(reference, operation, plain_http, network))
    }

    async fn document(&self, kind: &str, name: &str) -> Result<String, Error> {
        let response = self.0.send(Request::get(self.0.url(&[kind, name]))).await?;
        let bytes = self.0.read(self.0.require_success(response).await?).await?;
        String::from_utf8(bytes.into()).map_err(|error| self.0.failed(error))
    }

    /// The source's digest, or else its tag.
    fn version(&self) -> &str {
        let reference = &self.0.reference;
        reference.digest().or(reference.tag()).unwrap_or("latest")
    }

    /// The manifest with this digest, or else the one that the source names.
    pub async fn manifest(&self, pin: Option<&str>) -> Result<String, Error> {
        let wanted = pin.or(self.0.reference.digest());
        let manifest = self.document("manifests", wanted.unwrap_or(self.version())).await?;
        if wanted.is_some_and(|wanted| wanted != digest(manifest.as_bytes())) {
            return Err(tampered());
        }
        Ok(manifest)
    }

    pub(super) async fn blob(&self, layer: &Descriptor, limit: u64, progress: &Progress) -> Result<Vec<u8>, Error> {
        if layer.size > limit {
            return Err(too_large());
        }
        // The blob is pulled by its digest alone, since a descriptor's `urls` could lead to any other host.
        let response = self.0.send(Request::get(self.0.url(&["blobs", &layer.digest]))).await?;
        let mut body = self.0.require_success(response).await?.into_body();
        let mut bytes = Vec::new();
        while bytes.len() as u64 <= layer.size {
            let frame = tokio::time::timeout(MAX_SILENCE, body.frame()).await;
            let Some(frame) = frame.map_err(|_| self.0.unreachable("its download has stalled"))? else {
                break;
            };
            let frame = frame.map_err(|error| self.0.unreachable(error))?;
            bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
            progress(bytes.len() as u64, layer.size);
        }
        if digest(&bytes) != layer.digest || bytes.len() as u64 != layer.size {
            return Err(tampered());
        }
        Ok(bytes)
    }

    /// A blob that an artifact can do without. It is empty if it is missing or unsound, but an outage is an error.
    pub(super) async fn optional_blob(&self, layer: &Descriptor) -> Result<Vec<u8>, Error> {
        match self.blob(layer, MAX_SMALL_BLOB_BYTES, &no_progress()).await {
            Err(error @ Error::Unreachable { .. }) => Err(error),
            blob => Ok(blob.unwrap_or_default()),
        }
    }

    /// A manifest that lists nothing if the repository does not have it.
    async fn optional_manifest(&self, name: &str) -> Result<Manifest, Error> {
        match self.document("manifests", name).await {
            Err(Error::NotFound(_)) => Ok(Manifest::default()),
            text => Ok(Manifest::parse(&text?)),
        }
    }

    /// The manifests that name this one as their subject.
    async fn referrers(&self, subject: &str) -> Result<Vec<Descriptor>, Error> {
        let index = match self.document("referrers", subject).await {
            Ok(text) => Manifest::parse(&text),
            Err(error @ Error::Unreachable { .. }) => return Err(error),
            // Registries without this API refuse it in many ways, and have the list under a tag.
            Err(_) => self.optional_manifest(&subject.replace(':', "-")).await?,
        };
        Ok(index.manifests)
    }

    /// A signature of this manifest by `key`: among its referrers, or under cosign's older tag.
    pub(super) async fn signature(&self, manifest: &str, key: &PublicKey) -> Result<Signature, Error> {
        let newest_first = self.referrers(manifest).await?.into_iter().rev();
        let mut places: Vec<_> = newest_first.take(MAX_SIGNATURES).map(|entry| entry.digest).collect();
        places.push(manifest.replace(':', "-") + ".sig");
        let mut problem = "it is not signed";
        for place in places {
            let holder = self.optional_manifest(&place).await?;
            for layer in holder.layers.iter().take(MAX_SIGNATURES) {
                if !Signature::may_be_in(layer) {
                    continue;
                }
                for signature in Signature::all_in(layer, &self.optional_blob(layer).await?) {
                    if signature.vouches_for(manifest, key) {
                        return Ok(signature);
                    }
                    problem = "none of its signatures is of this artifact by that key";
                }
            }
        }
        Err(Error::Untrusted(format!(
            "oci://{} must be signed with the configured public key, and {problem}",
            self.0.reference.whole()
        )))
    }

    async fn upload(&self, blob: Bytes) -> Result<(), Error> {
        let uploads = self.0.url(&["blobs", "uploads", ""]);
        let begun = self
            .0
            .send(Request::with_body(Method::POST, uploads.clone(), BYTES, ""))
            .await?;
        let mut place = self.0.location(&uploads, &self.0.require_success(begun).await?)?;
        place.query_pairs_mut().append_pair("digest", &digest(&blob));
        let stored = self.0.send(Request::with_body(Method::PUT, place, BYTES, blob)).await?;
        self.0.require_success(stored).await.map(drop)
    }

    /// Returns the manifest's digest.
    pub async fn push(&self, wasm: Vec<u8>, labels: Labels<'_>) -> Result<String, Error> {
        let (config, manifest) = manifest::describe(&wasm, labels)?;
        self.upload(wasm.into()).await?;
        self.upload(config.into()).await?;
        let pushed = digest(manifest.as_bytes());
        let place = self.0.url(&["manifests", self.version()]);
        let request = Request::with_body(Method::PUT, place, manifest::MANIFEST, manifest);
        self.0.require_success(self.0.send(request).await?).await?;
        Ok(pushed)
    }
}

fn tampered() -> Error {
    Error::Untrusted("what the registry sent does not match its digest, so it was tampered with or damaged".into())
}

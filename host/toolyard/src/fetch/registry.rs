//! One repository of an OCI registry, holding CNCF Wasm artifacts.

use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures_util::TryStreamExt;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use oci_wasm::{WASM_LAYER_MEDIA_TYPE, WasmClient, WasmConfig};
use toolyard_net::{BoxError, Network};
use toolyard_protocol::json::excerpt;
use toolyard_sandbox::digest;
use url::Url;

use super::signature::{PublicKey, Signature};
use super::{Progress, no_progress, policy};
use crate::component::too_large;
use crate::error::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// The HTTP client counts an upload as silence.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(3600);
/// The client reads a manifest whole, however long it is.
const MANIFEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_MANIFEST_BYTES: usize = 4 << 20;
const MAX_SIGNATURES: usize = 100;
const MAX_SIGNATURE_BYTES: u64 = 1 << 20;

pub(crate) struct Registry {
    client: Client,
    auth: RegistryAuth,
    /// Why Docker's stored credentials could not be used.
    auth_problem: Option<String>,
    reference: Reference,
}

/// Wassette's artifacts have these types too.
const COMPONENT_TYPES: [&str; 3] = [
    WASM_LAYER_MEDIA_TYPE,
    "application/vnd.wasm.component.v1",
    "application/vnd.bytecodealliance.wasm.component.layer.v0+wasm",
];

fn layers_of(manifest: &str, types: &[&str]) -> Vec<OciDescriptor> {
    let mut layers = serde_json::from_str::<OciImageManifest>(manifest).map_or(Vec::new(), |manifest| manifest.layers);
    layers.retain(|layer| types.contains(&&*layer.media_type));
    layers
}

/// The layer of a Wasm artifact that is its component.
pub(super) fn component_layer(manifest: &str) -> Result<OciDescriptor, Error> {
    let [layer] = layers_of(manifest, &COMPONENT_TYPES).try_into().map_err(|_| {
        Error::NoComponent(format!(
            "it is not a Wasm OCI artifact, which has one layer of type {WASM_LAYER_MEDIA_TYPE}"
        ))
    })?;
    Ok(layer)
}

pub(super) fn policy_layer(manifest: &str) -> Option<OciDescriptor> {
    layers_of(manifest, &policy::MEDIA_TYPES).into_iter().next()
}

fn is_absent(error: &OciDistributionError) -> bool {
    let is_unknown = |code: &OciErrorCode| {
        matches!(
            code,
            OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown | OciErrorCode::NotFound
        )
    };
    match error {
        OciDistributionError::RegistryError { envelope, .. } => {
            envelope.errors.iter().any(|error| is_unknown(&error.code))
        }
        other => matches!(
            other,
            OciDistributionError::ImageManifestNotFoundError(_) | OciDistributionError::ServerError { code: 404, .. }
        ),
    }
}

async fn with_timeout<T>(
    request: impl Future<Output = Result<T, OciDistributionError>>,
) -> Result<T, OciDistributionError> {
    tokio::time::timeout(MANIFEST_TIMEOUT, request)
        .await
        .map_err(std::io::Error::from)?
}

impl Registry {
    /// This blocks, since it may run one of Docker's credential helpers.
    pub fn new(
        reference: Reference,
        operation: RegistryOperation,
        plain_http: bool,
        proxy: Option<&Url>,
        network: &Network,
    ) -> Result<Self, Error> {
        let roots = network.extra_roots().iter().map(|root| Certificate {
            encoding: CertificateEncoding::Der,
            data: root.to_vec(),
        });
        let config = ClientConfig {
            protocol: if plain_http {
                ClientProtocol::Http
            } else {
                ClientProtocol::Https
            },
            extra_root_certificates: roots.collect(),
            https_proxy: proxy.map(Url::to_string),
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(if operation == RegistryOperation::Push {
                UPLOAD_TIMEOUT
            } else {
                READ_TIMEOUT
            }),
            // A proxy that matches nothing displaces the environment's, which would see a password in the clear.
            http_proxy: plain_http.then(|| "http://unused.invalid".into()),
            no_proxy: plain_http.then(|| "*,0.0.0.0/0,::/0".into()),
            use_monolithic_push: true,
            user_agent: "toolyard",
            ..ClientConfig::default()
        };
        let server = if reference.registry() == "docker.io" {
            "https://index.docker.io/v1/"
        } else {
            reference.registry()
        };
        let (auth, auth_problem) = match docker_credential::get_credential(server) {
            Ok(DockerCredential::UsernamePassword(user, password)) => (RegistryAuth::Basic(user, password), None),
            Ok(DockerCredential::IdentityToken(_)) => (
                RegistryAuth::Anonymous,
                Some("it has an identity token, and only a user and a password can be used".into()),
            ),
            Err(
                CredentialRetrievalError::ConfigNotFound
                | CredentialRetrievalError::ConfigReadError
                | CredentialRetrievalError::NoCredentialConfigured,
            ) => (RegistryAuth::Anonymous, None),
            Err(error) => (RegistryAuth::Anonymous, Some(error.to_string())),
        };
        Ok(Self {
            client: config
                .try_into()
                .map_err(|error: OciDistributionError| failed(format!("no registry can be reached: {error}"), error))?,
            auth,
            auth_problem,
            reference,
        })
    }

    fn explain(&self, error: OciDistributionError) -> Error {
        use OciDistributionError::*;
        let registry = self.reference.registry();
        let whole = self.reference.whole();
        let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| (*error).source())
            .last()
            .map(ToString::to_string);
        let cause = excerpt(cause.as_deref().unwrap_or_default(), 300);
        match &error {
            _ if is_absent(&error) => Error::NotFound(format!(
                "the registry does not have oci://{whole}, or that version of it"
            )),
            UnauthorizedError { .. } | AuthenticationFailure(_) | ServerError { code: 401 | 403, .. } => {
                let stored = self
                    .auth_problem
                    .as_ref()
                    .map(|problem| format!(" (Docker's credentials for it: {problem})"))
                    .unwrap_or_default();
                let problem = format!(
                    "{registry} refused access to oci://{whole}{stored}; sign in with `docker login {registry}` or `oras login {registry}`"
                );
                failed(problem, error)
            }
            DigestError(_) => tampered(),
            RequestError(_) | IoError(_) | ServerError { code: 429 | 500.., .. } => Error::Unreachable {
                registry: registry.into(),
                cause: cause.into(),
                source: error.into(),
            },
            _ => failed(format!("the registry {registry} failed: {cause}"), error),
        }
    }

    async fn pull_manifest(&self, reference: &Reference) -> Result<String, OciDistributionError> {
        let accepted = [
            OCI_IMAGE_MEDIA_TYPE,
            OCI_IMAGE_INDEX_MEDIA_TYPE,
            oci_client::manifest::IMAGE_MANIFEST_MEDIA_TYPE,
        ];
        let (manifest, _) = with_timeout(self.client.pull_manifest_raw(reference, &self.auth, &accepted)).await?;
        if manifest.len() > MAX_MANIFEST_BYTES {
            let problem = format!("its manifest is larger than {} MiB", MAX_MANIFEST_BYTES >> 20);
            return Err(OciDistributionError::GenericError(Some(problem)));
        }
        Ok(str::from_utf8(&manifest)?.into())
    }

    /// The manifest with this digest, or else the one that the source names.
    pub async fn manifest(&self, pin: Option<&str>) -> Result<String, Error> {
        let reference = pin.map_or_else(
            || self.reference.clone(),
            |pin| self.reference.clone_with_digest(pin.into()),
        );
        // Left to itself, the client would take an outage of the token service for a refusal.
        let signed_in = with_timeout(self.client.auth(&reference, &self.auth, RegistryOperation::Pull)).await;
        signed_in.map_err(|error| self.explain(error))?;
        let manifest = self
            .pull_manifest(&reference)
            .await
            .map_err(|error| self.explain(error))?;
        if reference
            .digest()
            .is_some_and(|wanted| wanted != digest(manifest.as_bytes()))
        {
            return Err(tampered());
        }
        Ok(manifest)
    }

    pub async fn blob(&self, layer: &OciDescriptor, limit: u64, progress: &Progress) -> Result<Vec<u8>, Error> {
        let size = u64::try_from(layer.size)
            .ok()
            .filter(|size| *size <= limit)
            .ok_or_else(too_large)?;
        // The blob is pulled by its digest alone, since a descriptor's `urls` could lead to any other host.
        let mut stream = self
            .client
            .pull_blob_stream(&self.reference, &*layer.digest)
            .await
            .map_err(|error| self.explain(error))?
            .stream;
        let mut bytes = Vec::new();
        while bytes.len() as u64 <= size {
            match stream.try_next().await {
                Ok(Some(piece)) => bytes.extend_from_slice(&piece),
                Err(error)
                    if (bytes.len() as u64) < size
                        && !error
                            .get_ref()
                            .is_some_and(|cause| cause.is::<oci_client::errors::DigestError>()) =>
                {
                    return Err(self.explain(error.into()));
                }
                _ => break,
            }
            progress(bytes.len() as u64, size);
        }
        if bytes.len() as u64 != size || digest(&bytes) != layer.digest {
            return Err(tampered());
        }
        Ok(bytes)
    }

    /// A signature of this manifest by `key`: among its referrers, or under cosign's older tag.
    pub(super) async fn signature(&self, manifest: &str, key: &PublicKey) -> Result<Signature, Error> {
        let subject = self.reference.clone_with_digest(manifest.into());
        let referrers = match with_timeout(self.client.pull_referrers(&subject, None)).await {
            Ok(index) => index.manifests,
            Err(error @ (OciDistributionError::RequestError(_) | OciDistributionError::IoError(_))) => {
                return Err(self.explain(error));
            }
            Err(_) => Vec::new(),
        };
        let tag = Reference::with_tag(
            self.reference.registry().into(),
            self.reference.repository().into(),
            manifest.replace(':', "-") + ".sig",
        );
        let mut seen = 0;
        let places: Vec<_> = referrers
            .into_iter()
            .rev()
            .take(MAX_SIGNATURES)
            .map(|entry| self.reference.clone_with_digest(entry.digest))
            .chain([tag])
            .collect();
        for place in places {
            let holder = match self.pull_manifest(&place).await {
                Err(error) if !is_absent(&error) => return Err(self.explain(error)),
                holder => holder
                    .ok()
                    .and_then(|holder| serde_json::from_str::<OciImageManifest>(&holder).ok()),
            };
            for layer in holder
                .map(|holder| holder.layers)
                .unwrap_or_default()
                .iter()
                .take(MAX_SIGNATURES)
            {
                if !Signature::may_be_in(layer) {
                    continue;
                }
                let signatures = match self.blob(layer, MAX_SIGNATURE_BYTES, &no_progress()).await {
                    Err(error @ Error::Unreachable { .. }) => return Err(error),
                    blob => Signature::all_in(layer, &blob.unwrap_or_default()),
                };
                seen += signatures.len();
                if let Some(signature) = signatures
                    .into_iter()
                    .find(|signature| signature.vouches_for(manifest, key))
                {
                    return Ok(signature);
                }
            }
        }
        let problem = if seen == 0 {
            "it is not signed"
        } else {
            "none of its signatures is of this artifact by that key"
        };
        Err(Error::Untrusted(format!(
            "oci://{} must be signed with the configured public key, and {problem}",
            self.reference.whole()
        )))
    }

    /// Returns the manifest's digest.
    pub async fn push(
        &self,
        wasm: Vec<u8>,
        name: &str,
        version: Option<String>,
        description: Option<String>,
    ) -> Result<String, Error> {
        let (config, mut layer) =
            WasmConfig::from_raw_component(wasm, None).map_err(|error| Error::NoComponent(format!("{error:#}")))?;
        layer.annotations = Some([("org.opencontainers.image.title".into(), format!("{name}.wasm"))].into());
        let facts = [("version", version), ("description", description)].into_iter();
        let annotations = facts.filter_map(|(key, value)| {
            Some((
                format!("org.opencontainers.image.{key}"),
                value.filter(|text| !text.is_empty())?,
            ))
        });
        let pushed = WasmClient::new(self.client.clone())
            .push(&self.reference, &self.auth, layer, config, Some(annotations.collect()))
            .await;
        let pushed = pushed.map_err(|error| {
            error
                .downcast()
                .map_or_else(|other| failed(format!("{other:#}"), other), |error| self.explain(error))
        })?;
        // The digest comes from the answer to the push, since the tag may already have moved on.
        let found = pushed
            .manifest_url
            .rsplit('/')
            .next()
            .map(|last| last.replace("%3A", ":"))
            .filter(|last| last.starts_with("sha256:"));
        Ok(digest(self.manifest(found.as_deref()).await?.as_bytes()))
    }
}

fn failed(problem: String, source: impl Into<BoxError>) -> Error {
    Error::Registry {
        problem,
        source: source.into(),
    }
}

fn tampered() -> Error {
    Error::Untrusted("what the registry sent does not match its digest, so it was tampered with or damaged".into())
}

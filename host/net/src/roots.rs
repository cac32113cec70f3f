//! The certificates that TLS trusts.

use std::io;
use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::{self, PemObject};

pub(crate) type Roots = Vec<CertificateDer<'static>>;

/// Why a file of certificates is not usable.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CertificateError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error(transparent)]
    Malformed(#[from] pem::Error),
    #[error("it holds no PEM certificate")]
    Empty,
}

pub(crate) fn read_certificates(path: &Path) -> Result<Roots, CertificateError> {
    let pem = toolyard_disk::read(path)?;
    let certificates = CertificateDer::pem_slice_iter(&pem).collect::<Result<Roots, _>>()?;
    if certificates.is_empty() {
        return Err(CertificateError::Empty);
    }
    Ok(certificates)
}

/// Fails only on an error that may pass, since the roots would otherwise stay missing for good.
pub(crate) fn system_roots() -> Result<Roots, rustls_native_certs::Error> {
    let may_pass = |error: &rustls_native_certs::Error| {
        use io::ErrorKind::{InvalidData, NotFound, PermissionDenied};
        matches!(&error.kind, rustls_native_certs::ErrorKind::Io { inner, .. }
            if !matches!(inner.kind(), NotFound | PermissionDenied | InvalidData))
    };
    let system = rustls_native_certs::load_native_certs();
    match system.errors.into_iter().find(may_pass) {
        Some(error) if system.certs.is_empty() => Err(error),
        _ => Ok(system.certs),
    }
}

pub(crate) fn trusting(certificates: impl IntoIterator<Item = CertificateDer<'static>>) -> rustls::ClientConfig {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("aws-lc has the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
}

//! `sslmode` and `sslrootcert`, which mean what they do to libpq.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use super::InvalidAddress;
use crate::roots::{read_certificates, trusting};
use crate::{BoxError, Network};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Disable,
    Prefer,
    Require,
    Verify,
}

impl Mode {
    pub fn name(self) -> &'static str {
        ["disable", "prefer", "require", "verify-full"][self as usize]
    }
}

impl std::str::FromStr for Mode {
    type Err = InvalidAddress;

    fn from_str(name: &str) -> Result<Self, InvalidAddress> {
        match &*name.to_lowercase() {
            "disable" => Ok(Self::Disable),
            "allow" | "prefer" => Ok(Self::Prefer),
            "require" => Ok(Self::Require),
            "verify-ca" | "verify-full" => Ok(Self::Verify),
            _ => Err("`sslmode` is disable, prefer, require or verify-full".into()),
        }
    }
}

pub(super) fn config(mode: Mode, root_certificate: Option<&str>, network: &Network) -> Result<ClientConfig, BoxError> {
    match root_certificate {
        Some(path) if path != "system" && mode != Mode::Disable => {
            let roots =
                read_certificates(Path::new(path)).map_err(|problem| format!("`sslrootcert` ({path}): {problem}"))?;
            Ok(trusting(roots))
        }
        _ if mode == Mode::Verify || root_certificate.is_some() => Ok(network.tls()?.clone()),
        _ => {
            let mut config = trusting([]);
            let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
            config
                .dangerous()
                .set_certificate_verifier(Arc::new(AnyCertificate(algorithms)));
            Ok(config)
        }
    }
}

/// Accepts any certificate, so the connection is encrypted but the server is not authenticated.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

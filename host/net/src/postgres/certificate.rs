//! Checks a server's certificate as libpq does. PostgreSQL's manual has people make certificates that the web's rules
//! refuse: of version 1, with their name only in the subject, or signed by themselves.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use webpki::RawPublicKeyEntity;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::{Certificate, Version};

use crate::roots::Roots;

#[derive(Debug)]
pub(super) struct Verifier {
    /// Without these the connection is encrypted, but the server is not authenticated.
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parse(der: &CertificateDer) -> Result<Certificate, Error> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding.into())
}

fn public_key(certificate: &Certificate) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let der = certificate.tbs_certificate.subject_public_key_info.to_der();
    Ok(der.map_err(|_| CertificateError::BadEncoding)?.into())
}

fn has_signed(
    signer: &Certificate,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let Ok(key) = public_key(signer) else { return false };
    let Ok(key) = RawPublicKeyEntity::try_from(&key) else {
        return false;
    };
    algorithms
        .iter()
        .any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), Error> {
    let validity = certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired.into());
    }
    Ok(())
}

/// The subject's name counts only in a certificate that lists no names of the host's kind.
fn has_as_subject(certificate: &Certificate, host: &ServerName) -> bool {
    let is_of_its_kind = |name: &GeneralName| match host {
        ServerName::IpAddress(_) => matches!(name, GeneralName::IpAddress(_)),
        _ => matches!(name, GeneralName::DnsName(_)),
    };
    match certificate.tbs_certificate.get::<SubjectAltName>() {
        Ok(Some((_, names))) if names.0.iter().any(is_of_its_kind) => return false,
        Err(_) => return false,
        Ok(_) => {}
    }
    let mut attributes = certificate
        .tbs_certificate
        .subject
        .0
        .iter()
        .flat_map(|part| part.0.iter());
    let Some(common_name) = attributes.find(|attribute| attribute.oid == COMMON_NAME) else {
        return false;
    };
    let (pattern, host) = (common_name.value.value(), host.to_str());
    match (pattern.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest.as_bytes()),
        _ => pattern.eq_ignore_ascii_case(host.as_bytes()),
    }
}

impl Verifier {
    pub fn of_nothing() -> Self {
        Self {
            roots: None,
            checks_name: false,
            algorithms: aws_lc_rs::default_provider().signature_verification_algorithms,
        }
    }

    pub fn with_roots(roots: Roots, checks_name: bool) -> Self {
        Self {
            roots: Some(roots),
            checks_name,
            ..Self::of_nothing()
        }
    }

    fn has_issued(&self, root: &CertificateDer, certificate: &Certificate) -> bool {
        let (Ok(root), Ok(signed)) = (parse(root), certificate.tbs_certificate.to_der()) else {
            return false;
        };
        root.tbs_certificate.subject == certificate.tbs_certificate.issuer
            && has_signed(&root, self.algorithms.all, &signed, certificate.signature.raw_bytes())
    }

    fn check_issuer(
        &self,
        roots: &Roots,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), Error> {
        let certificate = parse(der)?;
        if roots.iter().any(|root| root == der) {
            return check_dates(&certificate, now);
        }
        if certificate.tbs_certificate.version == Version::V1 {
            if !roots.iter().any(|root| self.has_issued(root, &certificate)) {
                return Err(CertificateError::UnknownIssuer.into());
            }
            return check_dates(&certificate, now);
        }
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let parsed = ParsedCertificate::try_from(der)?;
        verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, self.algorithms.all)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            self.check_issuer(roots, der, intermediates, now)?;
        }
        if self.checks_name && !has_as_subject(&parse(der)?, host) {
            let parsed = ParsedCertificate::try_from(der).map_err(|_| CertificateError::NotValidForName)?;
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let signer = parse(der)?;
        let is_valid = self.algorithms.mapping.iter().any(|(scheme, algorithms)| {
            *scheme == signed.scheme && has_signed(&signer, algorithms, message, signed.signature())
        });
        if !is_valid {
            return Err(CertificateError::BadSignature.into());
        }
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &public_key(&parse(der)?)?, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

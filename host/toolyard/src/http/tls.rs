//! HTTPS from a certificate and a key.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::{TlsAcceptor, rustls};

use crate::config::TlsConfig;
use crate::home::resolve;
use crate::{Error, Home, disk};

pub(super) fn acceptor(config: &TlsConfig, home: Option<&Home>) -> Result<TlsAcceptor, Error> {
    let (cert, key) = (resolve(home, &config.cert), resolve(home, &config.key));
    let unusable = |setting: &str, path: &std::path::Path, problem: &dyn std::fmt::Display| {
        Error::Invalid(format!("`http.tls.{setting}` ({}): {problem}", path.display()))
    };
    let read = |setting, path| disk::read(path).map_err(|error| unusable(setting, path, &error));
    let chain = CertificateDer::pem_slice_iter(&read("cert", &cert)?)
        .collect::<Result<_, _>>()
        .map_err(|error| unusable("cert", &cert, &error))?;
    let private = PrivateKeyDer::from_pem_slice(&read("key", &key)?).map_err(|error| unusable("key", &key, &error))?;
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions();
    let server = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private));
    let mut server = server
        .map_err(|error| unusable("cert", &cert, &format_args!("it holds no certificate for that key ({error})")))?;
    server.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(server).into())
}

//! HTTPS from a certificate and a key.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::{TlsAcceptor, rustls};
use toolyard_disk as disk;
use toolyard_net::BoxError;

use crate::config::TlsConfig;
use crate::error::Error;
use crate::home::{Home, resolve};

pub(super) fn acceptor(config: &TlsConfig, home: Option<&Home>) -> Result<TlsAcceptor, Error> {
    let cert = resolve(home, &config.cert);
    let key = resolve(home, &config.key);
    let unusable = |setting: &str, path: &Path, source: BoxError| Error::UnusableSetting {
        setting: format!("`http.tls.{setting}` ({})", path.display()),
        source,
    };
    let read = |setting, path| disk::read(path).map_err(|error| unusable(setting, path, error.into()));
    let chain = CertificateDer::pem_slice_iter(&read("cert", &cert)?)
        .collect::<Result<_, _>>()
        .map_err(|error| unusable("cert", &cert, error.into()))?;
    let private =
        PrivateKeyDer::from_pem_slice(&read("key", &key)?).map_err(|error| unusable("key", &key, error.into()))?;
    let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions();
    let server = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private));
    let mut server = server.map_err(|error| {
        unusable(
            "cert",
            &cert,
            format!("it holds no certificate for that key ({error})").into(),
        )
    })?;
    server.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(server).into())
}

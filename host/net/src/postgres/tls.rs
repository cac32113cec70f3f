//! `sslmode` and `sslrootcert`, which mean what they do to libpq.

use std::path::Path;
use std::sync::Arc;

use rustls::ClientConfig;
use tokio_postgres::config::SslMode;

use super::InvalidAddress;
use super::certificate::Verifier;
use crate::roots::{read_certificates, trusting};
use crate::{BoxError, Network};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const NAMES: [(Mode, &str); 6] = [
    (Mode::Disable, "disable"),
    (Mode::Allow, "allow"),
    (Mode::Prefer, "prefer"),
    (Mode::Require, "require"),
    (Mode::VerifyCa, "verify-ca"),
    (Mode::VerifyFull, "verify-full"),
];

impl Mode {
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// How to try first, and how to try if the server will not have that.
    pub fn attempts(self) -> (SslMode, Option<SslMode>) {
        match self {
            Self::Disable => (SslMode::Disable, None),
            Self::Allow => (SslMode::Disable, Some(SslMode::Require)),
            Self::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Self::Require | Self::VerifyCa | Self::VerifyFull => (SslMode::Require, None),
        }
    }
}

impl std::str::FromStr for Mode {
    type Err = InvalidAddress;

    fn from_str(name: &str) -> Result<Self, InvalidAddress> {
        let found = NAMES.iter().find(|(_, known)| known.eq_ignore_ascii_case(name));
        found
            .map(|(mode, _)| *mode)
            .ok_or_else(|| "`sslmode` is disable, allow, prefer, require, verify-ca or verify-full".into())
    }
}

pub(super) fn config(mode: Mode, root_certificate: Option<&str>, network: &Network) -> Result<ClientConfig, BoxError> {
    let verifier = match (mode, root_certificate) {
        (Mode::Disable, _) | (Mode::Allow | Mode::Prefer | Mode::Require, None) => Verifier::of_nothing(),
        // Anyone can have a certificate from a public authority, so there only the name proves anything.
        (_, None | Some("system")) => return Ok(network.tls()?.clone()),
        (_, Some(path)) => {
            let roots =
                read_certificates(Path::new(path)).map_err(|problem| format!("`sslrootcert` ({path}): {problem}"))?;
            Verifier::with_roots(roots, mode == Mode::VerifyFull)
        }
    };
    let mut config = trusting([]);
    config.dangerous().set_certificate_verifier(Arc::new(verifier));
    Ok(config)
}

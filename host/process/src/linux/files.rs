//! The files under `/etc` that a process gets, and its variables.

use std::io;
use std::path::PathBuf;

use super::certificates::Authority;
use crate::program::USUAL_PATH;
use crate::{HOME, Launch};

/// What programs need of `/etc`, and what holds nothing of the user's. A `*` stands for the rest of a name.
const SHARED: [&str; 24] = [
    "alternatives",
    "ca-certificates",
    "chromium",
    "chromium.d",
    "crypto-policies",
    "debian_version",
    "fonts",
    "java*",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "localtime",
    "mime.types",
    "os-release",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "python3*",
    "services",
    "ssl/certs",
    "ssl/openssl.cnf",
    "timezone",
];
const ALL_ROOTS: &str = "/run/toolyard/roots.pem";
const EXTRA_ROOTS: &str = "/run/toolyard/extra-roots.pem";
/// These name a file that takes the place of a program's own roots.
const ROOT_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
];

/// The host's own files under `/etc` that a process may read.
pub(super) fn shared() -> Vec<PathBuf> {
    let etc = PathBuf::from("/etc");
    let names: Vec<_> = etc
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name())
        .collect();
    let mut paths = Vec::new();
    for pattern in SHARED {
        match pattern.strip_suffix('*') {
            Some(start) => {
                let matching = names
                    .iter()
                    .filter(|name| name.as_encoded_bytes().starts_with(start.as_bytes()));
                paths.extend(matching.map(|name| etc.join(name)));
            }
            None => paths.push(etc.join(pattern)),
        }
    }
    paths
}

/// What is written for one process.
pub(super) struct Generated {
    /// Each file's path and text.
    pub files: Vec<(&'static str, String)>,
    pub env: Vec<(String, String)>,
}

impl Generated {
    pub fn new(launch: &Launch, authority: Option<&Authority>) -> io::Result<Self> {
        let user = rustix::process::getuid().as_raw();
        let group = rustix::process::getgid().as_raw();
        let files = vec![
            ("/etc/passwd", format!("toolyard:x:{user}:{group}::{HOME}:/bin/sh\n")),
            ("/etc/group", format!("toolyard:x:{group}:\n")),
            ("/etc/hosts", "127.0.0.1 localhost toolyard\n::1 localhost\n".into()),
            (
                "/etc/nsswitch.conf",
                "passwd: files\ngroup: files\nhosts: files dns\n".into(),
            ),
            ("/etc/resolv.conf", "nameserver 127.0.0.1\n".into()),
        ];
        let own_path = launch.search_path.iter().map(|folder| format!("{}:", folder.display()));
        let path = own_path.collect::<String>() + USUAL_PATH;
        let mut generated = Self { files, env: Vec::new() };
        for (name, value) in [
            ("HOME", HOME),
            ("PATH", &path),
            ("LANG", "C.UTF-8"),
            ("TMPDIR", "/tmp"),
            ("USER", "toolyard"),
        ] {
            generated.env.push((name.into(), value.into()));
        }
        if launch.outbound.has_grants() {
            generated.add_roots(launch, authority)?;
        }
        generated.env.extend(launch.env.iter().cloned());
        Ok(generated)
    }

    /// Has the process trust whom the host trusts, and the authority that the gateway ends its TLS with.
    fn add_roots(&mut self, launch: &Launch, authority: Option<&Authority>) -> io::Result<()> {
        let network = launch.outbound.network();
        let encode = |roots: &[tokio_rustls::rustls::pki_types::CertificateDer]| {
            let roots = roots.iter().chain(authority.map(Authority::certificate));
            pem::encode_many(
                &roots
                    .map(|root| pem::Pem::new("CERTIFICATE", root.to_vec()))
                    .collect::<Vec<_>>(),
            )
        };
        self.files
            .push((ALL_ROOTS, encode(network.roots().map_err(io::Error::other)?)));
        self.env
            .extend(ROOT_VARIABLES.map(|name| (name.into(), ALL_ROOTS.into())));
        // Node has the usual roots built in, and reading them again would slow its start.
        let extra = encode(network.extra_roots());
        if !extra.is_empty() {
            self.files.push((EXTRA_ROOTS, extra));
            self.env.push(("NODE_EXTRA_CA_CERTS".into(), EXTRA_ROOTS.into()));
        }
        Ok(())
    }
}

//! A PostgreSQL URL.

use std::fmt;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::{InvalidAddress, describe, is_url, tls};

const DEFAULT_PORT: u16 = 5432;

/// A server, a database and a role. It prints without its password.
#[derive(Clone, PartialEq)]
pub struct Address {
    pub(super) config: Config,
    /// The `sslmode`. Without one it is `prefer` for a server on this machine, and `verify-full` for any other.
    pub(super) mode: Option<tls::Mode>,
    pub(super) root_certificate: Option<String>,
    /// The rest of the URL's query, without the user, password, database, host and port.
    options: Vec<String>,
}

impl std::str::FromStr for Address {
    type Err = InvalidAddress;

    fn from_str(text: &str) -> Result<Self, InvalidAddress> {
        let rest = text
            .trim()
            .split_once("://")
            .filter(|_| is_url(text))
            .ok_or("a database URL starts with postgres://")?
            .1;
        let login_end = rest.find('@').unwrap_or(0);
        // The driver would take all before the `@` for a login, and the rest of a password for a host's name.
        if rest[..login_end]
            .split_once('?')
            .is_some_and(|(_, query)| query.contains('='))
        {
            return Err("write an `@` in a database URL's query as %40, and a `?` in its password as %3F".into());
        }
        let (place, query) = rest[login_end..].split_once('?').unwrap_or((&rest[login_end..], ""));
        let mut mode = None;
        let mut root_certificate = None;
        let mut others = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", name)) => mode = Some(name.parse()?),
                Some(("sslrootcert", path)) => {
                    root_certificate = Some(percent_decode_str(path).decode_utf8_lossy().into())
                }
                _ => others.push(pair),
            }
        }
        let config: Config = format!("postgres://{}{place}?{}", &rest[..login_end], others.join("&"))
            .parse()
            .map_err(|error| InvalidAddress(format!("the database URL is not valid ({})", describe(&error))))?;
        let is_option = |pair: &&str| {
            let key = percent_decode_str(pair.split('=').next().unwrap_or_default()).decode_utf8_lossy();
            !["user", "password", "dbname", "host", "port"].contains(&&*key)
        };
        let options = others.into_iter().filter(is_option).map(Into::into).collect();
        if place.matches('@').count() > 1 {
            return Err("write an `@` in a database's password as %40".into());
        }
        if config.get_hosts().is_empty() {
            return Err("the database URL names no host".into());
        }
        Ok(Self {
            config,
            mode,
            root_certificate,
            options,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let hosts = self.hosts().map(|(host, port)| match host {
            Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
            Host::Tcp(name) => format!("{name}:{port}"),
            #[cfg(unix)]
            Host::Unix(folder) => format!("{}:{port}", escape(&folder.to_string_lossy())),
        });
        let login = self
            .config
            .get_user()
            .map(|user| escape(user) + "@")
            .unwrap_or_default();
        let database = escape(self.config.get_dbname().unwrap_or_default());
        write!(
            formatter,
            "postgres://{login}{}/{database}",
            hosts.collect::<Vec<_>>().join(",")
        )
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

fn escape(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
        .remove(b'_')
        .remove(b'-')
        .remove(b'.');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}

impl Address {
    /// Another database of the same server.
    pub fn in_database(&self, database: &str) -> Self {
        let mut other = self.clone();
        other.config.dbname(database);
        other
    }

    /// The same database, as another role.
    pub fn as_role(mut self, role: &str, password: &str) -> Self {
        self.config.user(role).password(password);
        self
    }

    /// What follows `role` in the user's name, by which a shared pooler tells whose server is meant. Supabase's takes
    /// `ROLE.PROJECT`. It is usually empty.
    pub fn tenant_after(&self, role: &str) -> &str {
        let rest = self.config.get_user().and_then(|user| user.strip_prefix(role));
        rest.filter(|rest| rest.starts_with(['.', '@'])).unwrap_or_default()
    }

    /// The URL with its password and its options.
    pub fn reveal(&self) -> String {
        let password = self
            .config
            .get_password()
            .map(|password| format!(":{}", escape(&String::from_utf8_lossy(password))));
        let mode = self.mode.map(|mode| format!("sslmode={}", mode.name()));
        let query: Vec<String> = mode
            .into_iter()
            .chain(
                self.root_certificate
                    .iter()
                    .map(|path| format!("sslrootcert={}", escape(path))),
            )
            .chain(self.options.clone())
            .collect();
        let url = self.to_string().replacen('@', &(password.unwrap_or_default() + "@"), 1);
        if query.is_empty() {
            url
        } else {
            format!("{url}?{}", query.join("&"))
        }
    }

    pub(super) fn hosts(&self) -> impl Iterator<Item = (&Host, u16)> {
        let ports = self.config.get_ports();
        let port = |index| ports.get(index).or(ports.first()).copied().unwrap_or(DEFAULT_PORT);
        self.config
            .get_hosts()
            .iter()
            .enumerate()
            .map(move |(index, host)| (host, port(index)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_never_prints_its_password_and_reveals_an_equal_one() {
        for (url, shown) in [
            (
                "postgres://ada:s3cret@db.example/app",
                "postgres://ada@db.example:5432/app",
            ),
            (
                " PostgreSQL://ada:s3cret%40?x@[::1]:6000/app?sslmode=require\n",
                "postgres://ada@[::1]:6000/app",
            ),
            (
                "postgres://db.example:1/app?user=ada&password=s3cret&sslrootcert=%2Fa%20b.pem&channel_binding=require",
                "postgres://ada@db.example:1/app",
            ),
        ] {
            let address: Address = url.parse().unwrap();
            assert_eq!(address.to_string(), shown);
            let again: Address = address.reveal().parse().unwrap();
            assert_eq!(again.config.get_password(), address.config.get_password());
            assert_eq!(again.config.get_channel_binding(), address.config.get_channel_binding());
            assert_eq!(
                (again.mode, again.root_certificate),
                (address.mode, address.root_certificate)
            );
        }
        for url in [
            "mysql://ada:s3cret@db/app",
            "postgres://ada:x@s3cret@db/app",
            "postgres://ada:s3cret@db:port/app",
            "postgres://db/app?password=s3cret&user=ada@db",
        ] {
            assert!(!url.parse::<Address>().unwrap_err().to_string().contains("s3cret"));
        }
    }
}

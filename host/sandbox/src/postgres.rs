//! Connecting to PostgreSQL, for plugins' databases and for the host's own.

mod socket;
mod tls;

use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use socket::{Allowance, Metered};
use tokio::sync::mpsc::UnboundedSender;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::Network;

/// A server that has not answered a connection or a trivial statement in this time counts as away.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// The comment on a role that was made for one plugin, with a schema of the same name.
pub const PLUGIN_ROLE_COMMENT: &str = "Toolyard plugin";
/// The comment on a cluster's database, which no plugin may use.
pub const CLUSTER_DATABASE_COMMENT: &str = "Toolyard cluster";
/// Settings with which the server ends the transaction, and frees the locks, of a host that has vanished.
pub const KEEPALIVES: [&str; 3] = ["tcp_keepalives_idle=10", "tcp_keepalives_interval=5", "tcp_keepalives_count=3"];
const DEFAULT_PORT: u16 = 5432;
const GOODBYE_TIME: Duration = Duration::from_millis(100);

/// A server, a database and a role. It prints without its password.
#[derive(Clone, PartialEq)]
pub struct Address {
    config: Config,
    /// None leaves it to each host: `prefer` on this machine, and `verify-full` elsewhere.
    mode: Option<tls::Mode>,
    root_certificate: Option<String>,
    /// The rest of the URL's query, but for what says who connects where.
    options: Vec<String>,
}

/// Whether `text` is meant as a PostgreSQL URL.
pub fn is_url(text: &str) -> bool {
    text.trim()
        .split_once("://")
        .is_some_and(|(scheme, _)| ["postgres", "postgresql"].contains(&&*scheme.to_lowercase()))
}

impl std::str::FromStr for Address {
    type Err = String;

    /// No error quotes the URL, since it holds a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let rest =
            text.trim().split_once("://").filter(|_| is_url(text)).ok_or("a database URL starts with postgres://")?.1;
        let login_end = rest.find('@').unwrap_or(0);
        // The driver would take all before the `@` for a login, and the rest of a password for a host's name.
        if rest[..login_end].split_once('?').is_some_and(|(_, query)| query.contains('=')) {
            return Err("write an `@` in a database URL's query as %40, and a `?` in its password as %3F".into());
        }
        let (place, query) = rest[login_end..].split_once('?').unwrap_or((&rest[login_end..], ""));
        let (mut mode, mut root_certificate, mut others) = (None, None, Vec::new());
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
            .map_err(|error| format!("the database URL is not valid ({})", describe(&error)))?;
        let is_option = |pair: &&str| {
            let key = percent_decode_str(pair.split('=').next().unwrap_or_default()).decode_utf8_lossy();
            !["user", "password", "dbname", "host", "port"].contains(&&*key)
        };
        let options = others.into_iter().filter(is_option).map(Into::into).collect();
        match () {
            () if place.matches('@').count() > 1 => Err("write an `@` in a database's password as %40".into()),
            () if config.get_hosts().is_empty() => Err("the database URL names no host".into()),
            () => Ok(Self { config, mode, root_certificate, options }),
        }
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
        let login = self.config.get_user().map(|user| escape(user) + "@").unwrap_or_default();
        let database = escape(self.config.get_dbname().unwrap_or_default());
        write!(formatter, "postgres://{login}{}/{database}", hosts.collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

fn escape(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}

/// What went wrong, without the server's `DETAIL`, which can quote a whole row.
pub fn describe(error: &tokio_postgres::Error) -> String {
    let cause = std::iter::successors(Some(error as &dyn std::error::Error), |error| (*error).source()).last();
    error.as_db_error().map_or_else(|| cause.unwrap_or(error).to_string(), |error| error.message().into())
}

/// Whether an error means that the server or the connection is gone, so that trying later may help.
pub(crate) fn is_away(error: &tokio_postgres::Error) -> bool {
    let is_io = || {
        std::error::Error::source(error)
            .and_then(|cause| cause.downcast_ref::<std::io::Error>())
            .is_some_and(|cause| cause.kind() != std::io::ErrorKind::InvalidInput)
    };
    error.code().map_or_else(
        || error.is_closed() || is_io(),
        |state| ["08", "57P"].iter().any(|class| state.code().starts_with(class)),
    )
}

/// One connection. Dropping it closes it, whatever it is doing.
pub struct Connection {
    /// Runs statements.
    pub client: Client,
    pub(crate) allowance: std::sync::Arc<Allowance>,
    _close_on_drop: DropGuard,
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

    /// The URL with its password and its options.
    pub fn reveal(&self) -> String {
        let password =
            self.config.get_password().map(|password| format!(":{}", escape(&String::from_utf8_lossy(password))));
        let mode = self.mode.map(|mode| format!("sslmode={}", mode.name()));
        let query: Vec<String> = mode
            .into_iter()
            .chain(self.root_certificate.iter().map(|path| format!("sslrootcert={}", escape(path))))
            .chain(self.options.clone())
            .collect();
        let url = self.to_string().replacen('@', &(password.unwrap_or_default() + "@"), 1);
        if query.is_empty() { url } else { format!("{url}?{}", query.join("&")) }
    }

    fn hosts(&self) -> impl Iterator<Item = (&Host, u16)> {
        let ports = self.config.get_ports();
        let port = |index| ports.get(index).or(ports.first()).copied().unwrap_or(DEFAULT_PORT);
        self.config.get_hosts().iter().enumerate().map(move |(index, host)| (host, port(index)))
    }

    /// Connects to the first host that answers. `settings` are the session's defaults, and
    /// `notifications` gets the payload of each `NOTIFY`.
    pub async fn connect(
        &self,
        network: &Network,
        settings: &[&str],
        notifications: Option<UnboundedSender<String>>,
    ) -> Result<Connection, ConnectError> {
        let mut config = self.config.clone();
        let options = settings.iter().map(|setting| format!(" -c {setting}")).collect::<String>();
        config.options(format!("{}{options}", self.config.get_options().unwrap_or_default()));
        config.application_name(self.config.get_application_name().unwrap_or("toolyard"));
        let mut problem = ConnectError::Failed("its URL names no host".into());
        for (host, port) in self.hosts() {
            let attempt = self.connect_to(config.clone(), host, port, network, notifications.clone());
            match tokio::time::timeout(PATIENCE, attempt).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => problem = ConnectError::Failed(error),
                Err(_) => problem = ConnectError::Silent,
            }
        }
        Err(problem)
    }

    async fn connect_to(
        &self,
        mut config: Config,
        host: &Host,
        port: u16,
        network: &Network,
        notifications: Option<UnboundedSender<String>>,
    ) -> Result<Connection, String> {
        let (socket, name, is_local) = socket::connect(host, port).await.map_err(|error| error.to_string())?;
        let mode = self.mode.unwrap_or(if is_local && self.root_certificate.is_none() {
            tls::Mode::Prefer
        } else {
            tls::Mode::Verify
        });
        config.ssl_mode(match mode {
            tls::Mode::Disable => SslMode::Disable,
            tls::Mode::Prefer => SslMode::Prefer,
            tls::Mode::Require | tls::Mode::Verify => SslMode::Require,
        });
        let mut tls = MakeRustlsConnect::new(tls::config(mode, self.root_certificate.as_deref(), network)?);
        let tls = MakeTlsConnect::<Metered>::make_tls_connect(&mut tls, name).map_err(|error| error.to_string())?;
        let allowance = socket.allowance.clone();
        let (client, mut connection) =
            config.connect_raw(socket, tls).await.map_err(|error| match describe(&error) {
                cause if error.to_string().contains("TLS") => {
                    format!("{cause}; `sslmode` and `sslrootcert` in the URL say what is required")
                }
                cause => cause,
            })?;
        let closing = CancellationToken::new();
        let _close_on_drop = closing.clone().drop_guard();
        let drive = async move {
            while let Some(Ok(message)) = std::future::poll_fn(|context| connection.poll_message(context)).await {
                if let (AsyncMessage::Notification(notification), Some(listener)) = (message, &notifications) {
                    _ = listener.send(notification.payload().into());
                }
            }
        };
        tokio::spawn(async move {
            tokio::select! {
                () = drive => {}
                () = async { closing.cancelled().await; tokio::time::sleep(GOODBYE_TIME).await } => {}
            }
        });
        // The driver checks this only on sockets that it opens itself.
        let wanted = config.get_target_session_attrs();
        if wanted != TargetSessionAttrs::Any {
            let answer = client.query_typed_one("SELECT pg_catalog.pg_is_in_recovery()", &[]).await;
            match (answer.map_err(|error| describe(&error))?.get(0), wanted) {
                (true, TargetSessionAttrs::ReadWrite) => return Err("it is a standby".into()),
                (false, TargetSessionAttrs::ReadOnly) => return Err("it is not a standby".into()),
                _ => {}
            }
        }
        Ok(Connection { client, allowance, _close_on_drop })
    }
}

/// Why the last of an address's hosts gave no connection.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// It ran out of [`PATIENCE`].
    #[error("{}", silence())]
    Silent,
    /// It could not be reached or it refused, for this reason.
    #[error("{0}")]
    Failed(String),
}

/// What is said of a server that ran out of [`PATIENCE`].
pub fn silence() -> String {
    format!("it did not answer within {} seconds", PATIENCE.as_secs())
}

/// A name, quoted so that it cannot be anything else.
pub fn quote(name: &str) -> String {
    postgres_protocol::escape::escape_identifier(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_never_prints_its_password_and_reveals_an_equal_one() {
        for (url, shown) in [
            ("postgres://ada:s3cret@db.example/app", "postgres://ada@db.example:5432/app"),
            (" PostgreSQL://ada:s3cret%40?x@[::1]:6000/app?sslmode=require\n", "postgres://ada@[::1]:6000/app"),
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
            assert_eq!((again.mode, again.root_certificate), (address.mode, address.root_certificate));
        }
        for url in [
            "mysql://ada:s3cret@db/app",
            "postgres://ada:x@s3cret@db/app",
            "postgres://ada:s3cret@db:port/app",
            "postgres://db/app?password=s3cret&user=ada@db",
        ] {
            assert!(!url.parse::<Address>().unwrap_err().contains("s3cret"));
        }
    }
}

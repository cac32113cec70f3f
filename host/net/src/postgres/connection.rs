//! Opening one connection.

use std::sync::Arc;
use std::time::Duration;

use postgres_protocol::escape::escape_literal;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc::UnboundedSender;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Client};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::socket::{self, Allowance, Distance, Metered};
use super::{Address, tls};
use crate::{BoxError, Network};

/// A server that has not answered a connection or a trivial statement in this time counts as away.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// Settings with which the server ends the transaction, and frees the locks, of a host that has vanished.
pub const KEEPALIVES: [&str; 3] = [
    "tcp_keepalives_idle=10",
    "tcp_keepalives_interval=5",
    "tcp_keepalives_count=3",
];
const SESSION_MODE: &str = "a connection pooler must be in session mode";
/// How long a connection that is dropped may take to tell the server so.
const CLOSING_TIME: Duration = Duration::from_millis(100);

/// One connection. Dropping it closes it, whatever it is doing.
pub struct Connection {
    /// Runs statements.
    pub client: Client,
    /// Bounds what the server may send.
    pub allowance: Arc<Allowance>,
    /// The statement that gave the connection its settings. `RESET ALL` undoes them, so it must follow that.
    pub apply_settings: String,
    _close_on_drop: DropGuard,
}

/// The server ran out of [`PATIENCE`], or of the URL's `connect_timeout`.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("it did not answer in time")]
pub struct Silence;

/// Why the last of an address's hosts gave no connection.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// It did not answer.
    #[error("{0}; `connect_timeout` in the URL gives it longer")]
    Silent(Silence),
    /// It could not be reached, or TLS could not be prepared.
    #[error("{0}")]
    Unreachable(#[source] BoxError),
    /// It could not agree with us on TLS.
    #[error("{}; `sslmode` and `sslrootcert` in the URL say what is required", describe(.0))]
    Tls(#[source] tokio_postgres::Error),
    /// It refused the role, the database or a setting.
    #[error("{}", describe(.0))]
    Refused(#[source] tokio_postgres::Error),
    /// `target_session_attrs` asks for a primary.
    #[error("it is a standby")]
    Standby,
    /// `target_session_attrs` asks for a standby.
    #[error("it is not a standby")]
    Primary,
    /// A pooler gives each transaction whichever session is free.
    #[error("{SESSION_MODE}, and this one passes sessions between its clients")]
    SharedSession,
}

impl ConnectError {
    /// Whether the server does not know one of the connection's settings, or cannot give it that value.
    pub fn is_about_a_setting(&self) -> bool {
        let Self::Refused(error) = self else { return false };
        matches!(
            error.code(),
            Some(&SqlState::UNDEFINED_OBJECT | &SqlState::INVALID_PARAMETER_VALUE)
        )
    }

    /// Whether the server might take the same login with TLS if it had none, or the other way round.
    fn may_depend_on_tls(&self) -> bool {
        match self {
            Self::Tls(_) => true,
            Self::Refused(error) => error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION),
            _ => false,
        }
    }

    fn of_handshake(error: tokio_postgres::Error) -> Self {
        // The driver shows the kind of an error only in its text.
        if error.to_string().contains("TLS") {
            Self::Tls(error)
        } else {
            Self::Refused(error)
        }
    }
}

/// One statement that gives a session these `name=value` settings. They cannot go in the startup message's `options`,
/// which PgBouncer refuses or drops.
fn statement_for(settings: &[&str]) -> String {
    let call = |setting: &&str| {
        let (name, value) = setting.split_once('=').expect("the host's settings have values");
        format!("pg_catalog.set_config('{name}', {}, false)", escape_literal(value))
    };
    format!("SELECT {}", settings.iter().map(call).collect::<Vec<_>>().join(", "))
}

/// One of an address's hosts, and all else that is needed to connect to it.
struct Target<'a> {
    address: &'a Address,
    host: &'a Host,
    port: u16,
    network: &'a Network,
    settings: &'a [&'a str],
    notifications: &'a Option<UnboundedSender<String>>,
}

impl Address {
    /// Connects to the first host that answers, and applies `settings`. `notifications` gets the payload of each `NOTIFY`.
    pub async fn connect(
        &self,
        network: &Network,
        settings: &[&str],
        notifications: Option<UnboundedSender<String>>,
    ) -> Result<Connection, ConnectError> {
        let patience = self.config.get_connect_timeout().copied().unwrap_or(PATIENCE);
        let mut problem = ConnectError::Unreachable("its URL names no host".into());
        for (host, port) in self.hosts() {
            let target = Target {
                address: self,
                host,
                port,
                network,
                settings,
                notifications: &notifications,
            };
            match tokio::time::timeout(patience, Box::pin(target.connect())).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => problem = error,
                Err(_) => problem = ConnectError::Silent(Silence),
            }
        }
        Err(problem)
    }

    /// Fails if `connection` is seen to have no session of its own. It would then lose its settings and locks, and run
    /// other clients' prepared statements. A busy pooler may go unnoticed.
    pub async fn check_session_is_own(&self, connection: &Connection, network: &Network) -> Result<(), ConnectError> {
        // The server may allow no second connection, which says nothing about the first.
        let Ok(other) = self.connect(network, &[], None).await else {
            return Ok(());
        };
        let before = session_of(connection).await?;
        if session_of(&other).await? == before || session_of(connection).await? != before {
            return Err(ConnectError::SharedSession);
        }
        Ok(())
    }

    fn mode_over(&self, distance: Distance) -> tls::Mode {
        match (distance, self.mode) {
            #[cfg(unix)]
            (Distance::UnixSocket, _) => tls::Mode::Disable,
            (_, Some(mode)) => mode,
            (Distance::Loopback, None) if self.root_certificate.is_none() => tls::Mode::Prefer,
            _ => tls::Mode::VerifyFull,
        }
    }
}

impl Target<'_> {
    async fn open_socket(&self) -> Result<(Metered, &str, Distance), ConnectError> {
        let opened = socket::connect(self.host, self.port).await;
        opened.map_err(|error| ConnectError::Unreachable(error.into()))
    }

    async fn connect(&self) -> Result<Connection, ConnectError> {
        let (socket, name, distance) = self.open_socket().await?;
        let mode = self.address.mode_over(distance);
        let (first, second) = mode.attempts();
        let connection = match (self.log_in(socket, name, mode, first).await, second) {
            (Err(error), Some(second)) if error.may_depend_on_tls() => {
                let (socket, name, new_distance) = self.open_socket().await?;
                // The name may lead elsewhere now, to where the default would have asked for more.
                if new_distance != distance {
                    return Err(error);
                }
                self.log_in(socket, name, mode, second).await.map_err(|_| error)?
            }
            (logged_in, _) => logged_in?,
        };
        let client = &connection.client;
        check_role_in_replication(client, self.address.config.get_target_session_attrs()).await?;
        let applied = client.batch_execute(&connection.apply_settings).await;
        applied.map_err(ConnectError::Refused)?;
        Ok(connection)
    }

    async fn log_in(
        &self,
        socket: Metered,
        name: &str,
        mode: tls::Mode,
        attempt: SslMode,
    ) -> Result<Connection, ConnectError> {
        let mut config = self.address.config.clone();
        config.ssl_mode(attempt);
        config.application_name(self.address.config.get_application_name().unwrap_or("toolyard"));
        let root_certificate = self.address.root_certificate.as_deref();
        let mut tls = tls::config(mode, root_certificate, self.network).map_err(ConnectError::Unreachable)?;
        // libpq offers this too, and `sslnegotiation=direct` is refused without it.
        tls.alpn_protocols = vec![b"postgresql".into()];
        let tls = MakeTlsConnect::<Metered>::make_tls_connect(&mut MakeRustlsConnect::new(tls), name)
            .map_err(|error| ConnectError::Unreachable(error.into()))?;
        let allowance = socket.allowance.clone();
        let (client, connection) = config
            .connect_raw(socket, tls)
            .await
            .map_err(ConnectError::of_handshake)?;
        Ok(Connection {
            client,
            allowance,
            apply_settings: statement_for(self.settings),
            _close_on_drop: drive(connection, self.notifications.clone()),
        })
    }
}

/// Moves the connection's messages in a task of its own, until the result is dropped.
fn drive<T: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
    mut connection: tokio_postgres::Connection<Metered, T>,
    notifications: Option<UnboundedSender<String>>,
) -> DropGuard {
    let closing = CancellationToken::new();
    let close_on_drop = closing.clone().drop_guard();
    let exchange = async move {
        while let Some(Ok(message)) = std::future::poll_fn(|context| connection.poll_message(context)).await {
            if let (AsyncMessage::Notification(notification), Some(listener)) = (message, &notifications) {
                _ = listener.send(notification.payload().into());
            }
        }
    };
    let closed = async move {
        closing.cancelled().await;
        tokio::time::sleep(CLOSING_TIME).await;
    };
    tokio::spawn(async move {
        tokio::select! {
            () = exchange => {}
            () = closed => {}
        }
    });
    close_on_drop
}

/// The id of the server's process that runs a connection's next statement.
async fn session_of(connection: &Connection) -> Result<i32, ConnectError> {
    let ask = connection
        .client
        .query_typed_one("SELECT pg_catalog.pg_backend_pid()", &[]);
    let answer = tokio::time::timeout(PATIENCE, ask).await;
    let row = answer.map_err(|_| ConnectError::Silent(Silence))?;
    Ok(row.map_err(ConnectError::Refused)?.get(0))
}

/// The driver checks `target_session_attrs` only on sockets that it opens itself.
async fn check_role_in_replication(client: &Client, wanted: TargetSessionAttrs) -> Result<(), ConnectError> {
    if wanted == TargetSessionAttrs::Any {
        return Ok(());
    }
    let answer = client
        .query_typed_one("SELECT pg_catalog.pg_is_in_recovery()", &[])
        .await;
    let is_standby: bool = answer.map_err(ConnectError::Refused)?.get(0);
    match wanted {
        TargetSessionAttrs::ReadWrite if is_standby => Err(ConnectError::Standby),
        TargetSessionAttrs::ReadOnly if !is_standby => Err(ConnectError::Primary),
        _ => Ok(()),
    }
}

/// What went wrong, without the server's `DETAIL`, which can quote a whole row.
pub fn describe(error: &tokio_postgres::Error) -> String {
    let Some(refusal) = error.as_db_error() else {
        let cause = std::iter::successors(Some(error as &dyn std::error::Error), |error| (*error).source()).last();
        return cause.unwrap_or(error).to_string();
    };
    match refusal.code() {
        &SqlState::INVALID_SQL_STATEMENT_NAME | &SqlState::DUPLICATE_PSTATEMENT => {
            format!("{}; {SESSION_MODE}", refusal.message())
        }
        _ => refusal.message().into(),
    }
}

/// Whether an error means that the server or the connection is gone, so that trying later may help.
pub fn is_away(error: &tokio_postgres::Error) -> bool {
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

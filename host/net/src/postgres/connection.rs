//! Opening one connection.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc::UnboundedSender;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::socket::{self, Allowance, Metered};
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
/// How long a connection that is dropped may take to tell the server so.
const CLOSING_TIME: Duration = Duration::from_millis(100);

/// One connection. Dropping it closes it, whatever it is doing.
pub struct Connection {
    /// Runs statements.
    pub client: Client,
    /// Bounds what the server may send.
    pub allowance: Arc<Allowance>,
    _close_on_drop: DropGuard,
}

/// The server ran out of [`PATIENCE`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("it did not answer within {} seconds", PATIENCE.as_secs())]
pub struct Silence;

/// Why the last of an address's hosts gave no connection.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// It did not answer.
    #[error(transparent)]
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

    fn of_handshake(error: tokio_postgres::Error) -> Self {
        // The driver shows the kind of an error only in its text.
        if error.to_string().contains("TLS") {
            Self::Tls(error)
        } else {
            Self::Refused(error)
        }
    }
}

impl Address {
    /// Connects to the first host that answers. `settings` are the connection's defaults, and
    /// `notifications` gets the payload of each `NOTIFY`.
    pub async fn connect(
        &self,
        network: &Network,
        settings: &[&str],
        notifications: Option<UnboundedSender<String>>,
    ) -> Result<Connection, ConnectError> {
        let mut config = self.config.clone();
        let options = settings
            .iter()
            .map(|setting| format!(" -c {setting}"))
            .collect::<String>();
        config.options(format!("{}{options}", self.config.get_options().unwrap_or_default()));
        config.application_name(self.config.get_application_name().unwrap_or("toolyard"));
        let mut problem = ConnectError::Unreachable("its URL names no host".into());
        for (host, port) in self.hosts() {
            let attempt = self.connect_to(config.clone(), host, port, network, notifications.clone());
            match tokio::time::timeout(PATIENCE, attempt).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => problem = error,
                Err(_) => problem = ConnectError::Silent(Silence),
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
    ) -> Result<Connection, ConnectError> {
        let (socket, name, is_local) = socket::connect(host, port)
            .await
            .map_err(|error| ConnectError::Unreachable(error.into()))?;
        let usual_mode = if is_local && self.root_certificate.is_none() {
            tls::Mode::Prefer
        } else {
            tls::Mode::Verify
        };
        let mode = self.mode.unwrap_or(usual_mode);
        config.ssl_mode(match mode {
            tls::Mode::Disable => SslMode::Disable,
            tls::Mode::Prefer => SslMode::Prefer,
            tls::Mode::Require | tls::Mode::Verify => SslMode::Require,
        });
        let tls = tls::config(mode, self.root_certificate.as_deref(), network).map_err(ConnectError::Unreachable)?;
        let tls = MakeTlsConnect::<Metered>::make_tls_connect(&mut MakeRustlsConnect::new(tls), name)
            .map_err(|error| ConnectError::Unreachable(error.into()))?;
        let allowance = socket.allowance.clone();
        let (client, connection) = config
            .connect_raw(socket, tls)
            .await
            .map_err(ConnectError::of_handshake)?;
        let _close_on_drop = drive(connection, notifications);
        check_role_in_replication(&client, config.get_target_session_attrs()).await?;
        Ok(Connection {
            client,
            allowance,
            _close_on_drop,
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
    let cause = std::iter::successors(Some(error as &dyn std::error::Error), |error| (*error).source()).last();
    error
        .as_db_error()
        .map_or_else(|| cause.unwrap_or(error).to_string(), |error| error.message().into())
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

//! A socket that reads no more than it is allowed. The driver buffers a whole row before it shows
//! any of it, and a row can be a gigabyte.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_postgres::config::Host;

/// How much more may be read.
pub struct Allowance {
    bytes: AtomicU64,
    round_trips: AtomicU64,
}

fn spend(left: &AtomicU64, amount: u64) {
    _ = left.fetch_update(Relaxed, Relaxed, |left| Some(left.saturating_sub(amount)));
}

impl Allowance {
    /// Allows this many bytes from now on.
    pub fn renew(&self, bytes: u64) {
        self.bytes.store(bytes, Relaxed);
    }

    /// Whether the bytes have run out.
    pub fn is_spent(&self) -> bool {
        self.bytes.load(Relaxed) == 0
    }

    /// Runs `work`, which loses the connection if it waits for the server more than `round_trips` times.
    pub async fn within<T>(&self, round_trips: u64, work: impl Future<Output = T>) -> T {
        self.round_trips.store(round_trips, Relaxed);
        let done = work.await;
        _ = self
            .round_trips
            .fetch_update(Relaxed, Relaxed, |left| (left > 0).then_some(u64::MAX));
        done
    }

    /// Whether the round trips have run out.
    pub fn has_asked_too_often(&self) -> bool {
        self.round_trips.load(Relaxed) == 0
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub(super) struct Metered {
    stream: Box<dyn Stream>,
    pub allowance: Arc<Allowance>,
    has_written: bool,
}

/// How far a socket goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Distance {
    #[cfg(unix)]
    UnixSocket,
    Loopback,
    Network,
}

/// Gives the socket, with the name for its certificate.
pub(super) async fn connect(host: &Host, port: u16) -> io::Result<(Metered, &str, Distance)> {
    let (stream, name, distance): (Box<dyn Stream>, _, _) = match host {
        Host::Tcp(name) => {
            let stream = TcpStream::connect((&**name, port)).await?;
            stream.set_nodelay(true)?;
            // Keepalives reveal a server that has vanished, and keep firewalls from forgetting an idle connection.
            socket2::SockRef::from(&stream)
                .set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(Duration::from_secs(30)))?;
            let is_local = stream.peer_addr()?.ip().to_canonical().is_loopback();
            let distance = if is_local {
                Distance::Loopback
            } else {
                Distance::Network
            };
            (Box::new(stream), &**name, distance)
        }
        #[cfg(unix)]
        Host::Unix(folder) => (
            Box::new(tokio::net::UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?),
            "localhost",
            Distance::UnixSocket,
        ),
    };
    let allowance = Arc::new(Allowance {
        bytes: u64::MAX.into(),
        round_trips: u64::MAX.into(),
    });
    Ok((
        Metered {
            stream,
            allowance,
            has_written: false,
        },
        name,
        distance,
    ))
}

impl AsyncRead for Metered {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.allowance.is_spent() || self.allowance.has_asked_too_often() {
            return Poll::Ready(Err(io::Error::other("the answer is too large")));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let is_an_answer = std::mem::take(&mut self.has_written);
        spend(&self.allowance.round_trips, is_an_answer.into());
        spend(&self.allowance.bytes, (buffer.filled().len() - before) as u64);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.has_written = true;
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

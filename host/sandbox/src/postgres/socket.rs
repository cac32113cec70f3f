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

/// How many more bytes may be read.
#[derive(Clone)]
pub(crate) struct Allowance(Arc<AtomicU64>);

impl Allowance {
    pub fn renew(&self, bytes: u64) {
        self.0.store(bytes, Relaxed);
    }

    pub fn is_spent(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub(super) struct Metered {
    stream: Box<dyn Stream>,
    pub allowance: Allowance,
}

/// Gives the socket, the name for its certificate, and whether it stays on this machine.
pub(super) async fn connect(host: &Host, port: u16) -> io::Result<(Metered, &str, bool)> {
    let (stream, name, is_local): (Box<dyn Stream>, _, _) = match host {
        Host::Tcp(name) => {
            let stream = TcpStream::connect((&**name, port)).await?;
            stream.set_nodelay(true)?;
            // So that a server which vanishes is noticed, and no firewall forgets an idle connection.
            socket2::SockRef::from(&stream)
                .set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(Duration::from_secs(30)))?;
            let is_local = stream.peer_addr()?.ip().to_canonical().is_loopback();
            (Box::new(stream), &**name, is_local)
        }
        #[cfg(unix)]
        Host::Unix(folder) => (
            Box::new(tokio::net::UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?),
            "localhost",
            true,
        ),
    };
    Ok((Metered { stream, allowance: Allowance(Arc::new(u64::MAX.into())) }, name, is_local))
}

impl AsyncRead for Metered {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.allowance.is_spent() {
            return Poll::Ready(Err(io::Error::other("the answer is too large")));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let read = (buffer.filled().len() - before) as u64;
        _ = self.allowance.0.fetch_update(Relaxed, Relaxed, |left| Some(left.saturating_sub(read)));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

//! MCP over any pair of async streams, one message a line.

mod backlog;
mod peer;

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use backlog::Backlog;
pub(crate) use peer::{Line, MAX_LINE_BYTES, Peer};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, watch};
use toolyard_protocol::decode;

use crate::caller::Caller;
use crate::state::HostState;

/// Serves until the input ends or `stop` resolves, and then answers the calls in flight.
pub(crate) async fn serve(
    host: &Arc<HostState>,
    caller: Caller,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let is_behind = watch::Sender::new(false);
    let (mut peer, outgoing) = Peer::new(host, caller, is_behind.subscribe());
    let ended = peer.session.ended.clone();
    // If this future is dropped, the session's streams and questions end too.
    let _end_on_drop = ended.clone().drop_guard();
    let reading = async {
        let read = tokio::select! {
            read = read_messages(&mut peer, BufReader::new(input)) => read,
            () = stop => Ok(()),
            () = ended.cancelled() => Ok(()),
        };
        ended.cancel();
        // The outbox closes once the requests in flight have let go of it too.
        drop(peer);
        read
    };
    let writing = async {
        let written = write_messages(outgoing, output, &is_behind).await;
        is_behind.send_replace(false);
        ended.cancel();
        written
    };
    let (read, written) = tokio::join!(reading, writing);
    read.and(written)
}

async fn read_messages(peer: &mut Peer, mut input: impl AsyncBufRead + Unpin) -> io::Result<()> {
    let mut line = Vec::new();
    while read_line(&mut input, &mut line).await? {
        let immediate = match Line::of(&line) {
            Line::Blank => None,
            Line::Message(text) => start(peer, text),
            Line::TooLarge => {
                while !line.ends_with(b"\n") && read_line(&mut input, &mut line).await? {}
                Some(Peer::too_large())
            }
        };
        if let Some(answer) = immediate {
            _ = peer.outbox.send(answer).await;
        }
    }
    Ok(())
}

/// Reads a line, or as much of it as a message may have. Returns false at the end of the input.
async fn read_line(input: &mut (impl AsyncBufRead + Unpin), line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    line.shrink_to(1 << 20);
    Ok(input.take(MAX_LINE_BYTES).read_until(b'\n', line).await? > 0)
}

/// Starts on a message before the next is read, so that a handshake or a request comes before its cancellation.
fn start(peer: &mut Peer, text: &[u8]) -> Option<Vec<u8>> {
    let incoming = decode(text);
    if !peer.has_room_for(&incoming, text.len()) {
        return Some(peer.refuse(&incoming));
    }
    let mut work = Box::pin(peer.handle(incoming).0);
    match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(reply) => peer.answer_later(async { reply }, text.len()),
        Poll::Pending => peer.answer_later(work, text.len()),
    }
    None
}

async fn write_messages(
    mut outgoing: mpsc::Receiver<Vec<u8>>,
    mut output: impl AsyncWrite + Unpin,
    is_behind: &watch::Sender<bool>,
) -> io::Result<()> {
    while let Some(mut message) = outgoing.recv().await {
        message.push(b'\n');
        let mut write = std::pin::pin!(async {
            output.write_all(&message).await?;
            output.flush().await
        });
        if let Poll::Ready(written) = futures_util::poll!(&mut write) {
            written?;
            continue;
        }
        // No guest starts until the client reads, so that unread answers do not pile up.
        is_behind.send_replace(true);
        write.await?;
        is_behind.send_replace(false);
    }
    output.shutdown().await
}

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use toolyard_disk::FileError;

/// Why the journal could not be written, read or vouched for.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store that holds it failed.
    #[error(transparent)]
    Store(#[from] toolyard_store::Error),
    /// The entries that were queued could not be written. They stay queued.
    #[error("the journal cannot be written: {0}")]
    Unwritten(#[source] Arc<Error>),
    /// The queue is full.
    #[error("the journal cannot be written: too many entries are waiting")]
    QueueFull,
    /// The writer has been closed.
    #[error("the journal cannot be written: the host is shutting down")]
    Closed,
    /// The writer's thread could not be started.
    #[error("the journal could not start: {0}")]
    Start(#[source] io::Error),
    /// Someone changed this file while it was being written.
    #[error("{}: it changed while it was being written", .0.display())]
    Changed(PathBuf),
    /// It has a format that this release does not know.
    #[error("the journal has format {0}, which is newer than this release")]
    NewerFormat(u32),
    /// The journal of this home is empty.
    #[error("the journal in {} has no signing key; it gets one with its first entry", .0.display())]
    NoSigningKey(PathBuf),
    /// The signing key cannot be understood.
    #[error("the journal has a damaged signing key, {}; restore it from a backup", .0.display())]
    DamagedSigningKey(PathBuf),
    /// There are entries, and the key that signed them is gone.
    #[error("the journal has lost its signing key, {}; restore it, or move {} away to start anew", key.display(), folder.display())]
    LostSigningKey {
        /// Where the key should be.
        key: PathBuf,
        /// Where the entries are.
        folder: PathBuf,
    },
    /// It has damage that has not been acknowledged, of which this is the first.
    #[error(
        "the journal is damaged ({0}); `toolyard receipts verify` lists all the damage, and `toolyard receipts acknowledge` lets you go on with it"
    )]
    Damaged(String),
    /// The call that was to be proved is in a damaged batch.
    #[error("the journal is damaged at that call, so it cannot be proved; `toolyard receipts verify` says how")]
    Unprovable,
    /// No call has this request id.
    #[error("the journal has no call with the request id `{0}`")]
    NoSuchCall(String),
    /// More than one request id starts with this.
    #[error("several calls have a request id that starts with `{0}`; give more of it")]
    SeveralCalls(String),
    /// What was recorded of this call does not match its entry.
    #[error("what was recorded of the call {0} has been altered, so it cannot be shown")]
    AlteredRecording(String),
    /// There is nothing to acknowledge.
    #[error("the journal has no damage to acknowledge")]
    NoDamage,
    /// An acknowledgement's reason is empty or too long.
    #[error("give a reason of 1 to {0} characters")]
    InvalidReason(usize),
    /// A public key is misspelled.
    #[error("a public key is 64 hex digits, as `toolyard receipts checkpoint` prints it")]
    InvalidPublicKey,
    /// A proof or a checkpoint cannot be read.
    #[error("that is not {what}: {source}")]
    InvalidEvidence {
        /// `a proof` or `a checkpoint`.
        what: &'static str,
        /// What is wrong with it.
        source: serde_json::Error,
    },
    /// An export could not be written out.
    #[error("the journal could not be exported: {0}")]
    Export(#[source] io::Error),
    /// The journal that was to be added to has another signing key.
    #[error(
        "the journal of the cluster is signed by another key, so this home's cannot join it; copy one home, before any host starts"
    )]
    OtherSigningKey,
    /// The copy of this stream is not as long as the original.
    #[error("the journal has a stream, {0}, that did not arrive whole")]
    StreamNotCopied(String),
    /// The copy has fewer entries than the original.
    #[error("the journal has {expected} entries, and {arrived} arrived")]
    EntriesNotCopied {
        /// How many the original has.
        expected: u64,
        /// How many the copy has.
        arrived: u64,
    },
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self::Store(error.into())
    }
}

impl Error {
    pub(crate) fn is_full_disk(&self) -> bool {
        match self {
            Self::Store(error) => error.is_full_disk(),
            Self::Unwritten(cause) => cause.is_full_disk(),
            _ => false,
        }
    }
}

//! Why the host, or a change to its home, failed.

use std::path::PathBuf;

use toolyard_disk::FileError;
use toolyard_net::{BoxError, NetworkError};

/// Why the host, or a change to its home, failed. Each message is complete without its source.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error(transparent)]
    File(#[from] FileError),
    /// The cluster's database is away, or refused.
    #[error(transparent)]
    Cluster(toolyard_store::Error),
    /// The store failed in some other way.
    #[error(transparent)]
    Store(toolyard_store::Error),
    /// The journal cannot be written or read.
    #[error(transparent)]
    Journal(toolyard_journal::Error),
    /// The system does not report changes to files.
    #[error("the home cannot be watched: {0}")]
    Watch(#[source] BoxError),
    /// The keys cannot be understood.
    #[error("{} is damaged ({source}), so no key works and it will not be overwritten; repair it, or move it away to start again", path.display())]
    DamagedKeys {
        /// Where they are.
        path: PathBuf,
        /// What is wrong with them.
        source: serde_json::Error,
    },
    /// Some other stored file cannot be understood.
    #[error("{} {problem}", path.display())]
    Damaged {
        /// Where it is.
        path: PathBuf,
        /// What is wrong with it, and what to do.
        problem: &'static str,
        /// What its parser said.
        source: Option<serde_json::Error>,
    },

    /// The config is not valid.
    #[error("{file}:{line}: {problem}")]
    Config {
        /// The file.
        file: String,
        /// The line, from 1.
        line: usize,
        /// What is wrong there.
        problem: String,
    },
    /// The config of a running host has become blank.
    #[error(
        "{} is empty or missing, which a running host takes for an accident; write it again, or if you mean the defaults, put the line `[plugins]` in it",
        .0.display()
    )]
    BlankConfig(PathBuf),
    /// A setting names a file or a variable that is not usable.
    #[error("{setting}: {source}")]
    UnusableSetting {
        /// The setting.
        setting: String,
        /// What is wrong with what it names.
        source: BoxError,
    },
    /// `[network]` cannot be used.
    #[error(transparent)]
    Network(#[from] NetworkError),
    /// The settings under `[http]` that say who may call do not fit together.
    #[error("{0}")]
    InconsistentAuth(String),
    /// Callers without a credential would be let in from the network.
    #[error("serving with no credentials is allowed on loopback only; listen on 127.0.0.1, or make a key")]
    NoAuthOffLoopback,
    /// This build lacks the Cargo feature with this name.
    #[error("this build of Toolyard lacks the `{0}` feature")]
    MissingFeature(&'static str),
    /// The host was built with no home.
    #[error("this needs a home")]
    NoHome,
    /// The host was built outside a Tokio runtime.
    #[error("build the host inside a Tokio runtime, since it starts none")]
    NoRuntime,

    /// A name, a pattern, a rate, a URL or some other value is misspelled.
    #[error("{0}")]
    InvalidValue(#[source] BoxError),
    /// What was named does not exist.
    #[error("{0}")]
    NotFound(String),
    /// Something else stands in the way, and has to change first.
    #[error("{0}")]
    Conflict(String),
    /// A folder or a database may not be granted, such as because that would expose the home.
    #[error("{0}")]
    NotGrantable(String),
    /// The plugin with this name lacks the grant that was to be taken away.
    #[error("{0} has no such grant")]
    NoSuchGrant(String),
    /// What was to be changed is no longer as it was shown, or the change would replace something, as this says.
    #[error("{0}")]
    Unconfirmed(String),
    /// A secret has no origins to be sent to.
    #[error("say which origins get this secret")]
    SecretWithoutOrigins,

    /// A key with this name exists.
    #[error("there is already a key named `{0}`; choose another name, or revoke that one")]
    KeyExists(String),
    /// A key's name would become its user id, and that id means something else.
    #[error("a key named `{0}` would act as that user; give it that user id if you mean that, or choose another name")]
    KeyNeedsUser(String),
    /// A key's lifetime is zero.
    #[error("that key would expire at once; give no lifetime for one that never does")]
    KeyExpiresAtOnce,
    /// A key's servers or routes hold something other than a plugin's name.
    #[error("`{0}` is neither a plugin's name nor `*`; globs on tools go in the scope's filter")]
    NotAServer(String),

    /// The source gives no usable name for the plugin, and none was given.
    #[error("{0}")]
    UnnamedPlugin(#[source] Box<Error>),
    /// A bundled plugin has the name that was to be installed under.
    #[error("`{0}` is a bundled plugin's name; choose another")]
    BundledName(String),
    /// The name has a plugin from another source, or grants, as this says.
    #[error("{0}; choose another name, or ask to replace it, which gives this one its grants and data")]
    NameTaken(String),
    /// This source now has an older version than the one that was installed from it.
    #[error("{0} has gone back to an older version than the one that is installed")]
    TagWentBack(String),
    /// There is no code to load, for this reason.
    #[error("{0}")]
    NoComponent(String),
    /// A component could be no plugin, whatever it was granted.
    #[error("{name} cannot be a plugin: {problem}")]
    NotAPlugin {
        /// The name that it was given.
        name: String,
        /// Why it does not load.
        problem: String,
    },
    /// A plugin does not load with its grants and config, for this reason.
    #[error("{0}")]
    NotLoaded(String),
    /// Signing in to a remote server has failed.
    #[error("{0}")]
    SignIn(String),
    /// A component does not have the digest or the signature that is required.
    #[error("{0}")]
    Untrusted(String),
    /// A package could not be installed, for this reason.
    #[error("{0}")]
    Package(String),
    /// A package has several programs, as this says, and none was chosen.
    #[error("{0}, with `bin`")]
    ProgramUnknown(String),
    /// This system cannot confine a process, for this reason.
    #[error("{0}")]
    Unconfinable(String),
    /// The server with this name is of no use without a folder, and none is known.
    #[error("the folders that {0} needs are not known")]
    FoldersUnknown(String),
    /// The hosts that the server with this name reaches are not known.
    #[error("the hosts that {0} needs are not known")]
    HostsUnknown(String),
    /// A server has credentials that the host cannot send for it.
    #[error("{server} could use its {secrets} only by holding that itself")]
    NeedsHandingOver {
        /// Its name.
        server: String,
        /// The variables or flags that hold them.
        secrets: String,
    },
    /// A registry could not be reached, or is overloaded. Trying later may help.
    #[error("the registry {registry} is not available: {cause}")]
    Unreachable {
        /// Its name.
        registry: String,
        /// The innermost of the errors, cut to a length.
        cause: String,
        /// What its client said.
        source: BoxError,
    },
    /// A document could not be fetched. Trying later may help.
    #[error("{url} could not be fetched: {}", innermost(&**source))]
    Download {
        /// Where it should be.
        url: String,
        /// What the client said.
        source: BoxError,
    },
    /// A registry refused, or answered with something else than was asked for.
    #[error("{problem}")]
    Registry {
        /// What happened, and what to do.
        problem: String,
        /// What its client said.
        source: BoxError,
    },

    /// The home is in no cluster.
    #[error("this home has no `[cluster]`; give the URL that `toolyard db init` printed")]
    NoCluster,
    /// A cluster could not be set up.
    #[cfg(feature = "postgres")]
    #[error(transparent)]
    ClusterSetup(#[from] toolyard_store::postgres::SetupError),
    /// A plugin's rows could not be copied into a cluster.
    #[cfg(all(feature = "postgres", feature = "sqlite"))]
    #[error(transparent)]
    Import(#[from] toolyard_store::postgres::ImportError),
    /// The data of these plugins was not copied into the cluster, each for its own reason.
    #[error("{}", describe_uncopied(.0))]
    NotCopied(Vec<(String, Error)>),
}

fn describe_uncopied(plugins: &[(String, Error)]) -> String {
    let each: Vec<_> = plugins
        .iter()
        .map(|(plugin, error)| format!("{plugin} was not copied: {error}"))
        .collect();
    each.join("; ")
}

impl From<toolyard_store::Error> for Error {
    fn from(error: toolyard_store::Error) -> Self {
        match error {
            toolyard_store::Error::File(error) => Self::File(error),
            toolyard_store::Error::Unavailable(_) => Self::Cluster(error),
            _ => Self::Store(error),
        }
    }
}

impl From<toolyard_journal::Error> for Error {
    fn from(error: toolyard_journal::Error) -> Self {
        match error {
            toolyard_journal::Error::Store(error) => error.into(),
            _ => Self::Journal(error),
        }
    }
}

impl Error {
    pub(crate) fn invalid_value(problem: impl Into<BoxError>) -> Self {
        Self::InvalidValue(problem.into())
    }

    /// Whether a file could not be read or written, which says nothing about what it holds and may pass.
    pub(crate) fn is_io_failure(&self) -> bool {
        matches!(self, Self::File(error) if error.may_pass())
    }
}

pub(crate) fn innermost<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a dyn std::error::Error {
    std::iter::successors(Some(error), |cause| cause.source())
        .last()
        .unwrap_or(error)
}

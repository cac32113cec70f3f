//! Errors as a person at the command line should read them.

use toolyard::cluster::SetupError;
use toolyard::{Error, journal};

/// The error with its causes, on one line.
pub fn explain(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        // The library's messages hold their causes already.
        if let Some(error) = cause.downcast_ref::<Error>() {
            parts.push(with_flags(error));
            break;
        }
        parts.push(cause.to_string());
        if cause.is::<journal::Error>() {
            break;
        }
    }
    parts.join(": ")
}

/// The library knows no flags, so the remedies that take one are worded here.
pub fn with_flags(error: &Error) -> String {
    match error {
        Error::NoAuthOffLoopback => {
            "--no-auth is allowed on loopback only; listen on 127.0.0.1, or make a key with `toolyard key create`"
                .into()
        }
        Error::SecretWithoutOrigins => format!("{error}, with --to"),
        Error::UnnamedPlugin(_) => format!("{error}, with --name"),
        Error::BundledName(_) => format!("{error} with --name"),
        Error::ClusterSetup(SetupError::Taken { .. }) => format!("{error}; choose another with --name"),
        Error::KeyNeedsUser(name) => {
            format!(
                "a key named `{name}` would act as that user; pass `--user {name}` if you mean that, or choose another name"
            )
        }
        Error::KeyExists(name) => format!("{error}, with `toolyard key revoke {}`", shell_word(name)),
        Error::NoSuchGrant(plugin) => format!("{error}; `toolyard inspect {plugin}` shows what it has"),
        Error::KeyExpiresAtOnce => {
            "that key would expire at once; leave out `--expires` for one that never does".into()
        }
        Error::NotAServer(text) => format!("`{text}` is neither a plugin's name nor `*`; globs on tools go in --allow"),
        Error::NameTaken(holder) => {
            format!("{holder}; choose another name with --name, or pass --replace to give this one its grants and data")
        }
        Error::TagWentBack(_) => format!("{error}; pass --replace to go back with it"),
        Error::ProgramUnknown(programs) => format!("{programs}, with --bin"),
        Error::HostsUnknown(server) => format!(
            "{error}; name them with --net {}, or give nothing after the = if it needs none",
            shell_word(&format!("{server}=HOST,…"))
        ),
        Error::FoldersUnknown(server) => format!(
            "{error}; name each with --dir {}",
            shell_word(&format!("{server}=FOLDER"))
        ),
        Error::NeedsHandingOver { server, .. } => {
            format!("{error}; allow that with --hand-over {}", shell_word(server))
        }
        other => other.to_string(),
    }
}

fn shell_word(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

//! The credentials that `docker login` and `oras login` store.

use std::path::PathBuf;

use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential_from_reader};
use serde_json::{Value, json};

fn config_file() -> Option<PathBuf> {
    let chosen = std::env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
    let folder = chosen
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".docker")))?;
    Some(folder.join("config.json"))
}

fn look_up(config: &Value, server: &str) -> Result<Option<DockerCredential>, String> {
    match get_credential_from_reader(config.to_string().as_bytes(), server) {
        Ok(credential) => Ok(Some(credential)),
        Err(CredentialRetrievalError::NoCredentialConfigured) => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}

/// The login for a registry, or why the stored one cannot be used. This blocks, since it may run a credential helper.
pub(super) fn stored_for(registry: &str) -> Result<Option<DockerCredential>, String> {
    let Some(text) = config_file().and_then(|file| toolyard_disk::read_text(&file).ok()?) else {
        return Ok(None);
    };
    // The parser's own error could quote a password.
    let config: Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|_| "its config.json is not valid JSON")?;
    let server = if registry == "docker.io" {
        "https://index.docker.io/v1/"
    } else {
        registry
    };
    // Docker asks its helper first, so what is written in the file may be left over from before there was one.
    let store = config["credsStore"].as_str().filter(|store| !store.is_empty());
    let helped = look_up(
        &json!({ "credHelpers": config["credHelpers"], "credsStore": store }),
        server,
    );
    if let Ok(Some(_)) = helped {
        return helped;
    }
    match look_up(&json!({ "auths": config["auths"] }), server) {
        Ok(None) => helped,
        written => written,
    }
}

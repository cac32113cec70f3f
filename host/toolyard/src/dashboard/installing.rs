//! Adding, updating and removing plugins in the dashboard.

use axum::extract::{Extension, Path};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Operator, Query, parse};
use crate::audit;
use crate::config::{RuntimeKind, reader_in};
use crate::drop_in::save_plugin;
use crate::error::Error;
use crate::http::Answer;
use crate::install::{InstallRequest, UpdateMode};
use crate::lifecycle::uninterrupted;
use crate::name::PluginName;

pub(super) async fn upload(
    Extension(operator): Extension<Operator>,
    Path(name): Path<String>,
    query: Query,
    wasm: Bytes,
) -> Answer {
    let name: PluginName = name.parse()?;
    let Operator { storage, settings, .. } = &operator;
    operator.installer().check_file_name(&name)?;
    if storage.home.plugins().join(format!("{name}.wasm")).exists() && query.get("replace").is_none() {
        let message = format!("there is already a plugin named {name}, whose grants this one would get");
        return Err(Error::Unconfirmed(message).into());
    }
    save_plugin(
        &storage.home,
        Some(storage),
        &name,
        wasm.into(),
        settings.compiler.clone(),
    )
    .await?;
    operator.applied(json!({})).await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct InstallForm {
    source: String,
    name: Option<PluginName>,
    replace: bool,
    runtime: Option<RuntimeKind>,
    bin: Option<String>,
    args: Vec<String>,
    env: Vec<(String, String)>,
    accept_read_only: bool,
    config: serde_json::Map<String, Value>,
    unlisted: bool,
}

pub(super) async fn install(Extension(operator): Extension<Operator>, body: Bytes) -> Answer {
    let form: InstallForm = parse(&body)?;
    let source = form.source.trim();
    // A browser has no current folder, so a relative path starts at the home, as in the config.
    let in_home = |path: &str| {
        operator
            .storage
            .home
            .resolve(path.as_ref())
            .to_string_lossy()
            .into_owned()
    };
    let source = match reader_in(source) {
        Some((reader, address)) if !address.contains(':') => format!("{reader}:{}", in_home(address)),
        _ if source.contains(':') => source.to_owned(),
        _ => in_home(source),
    };
    let request = InstallRequest {
        source,
        name: form.name,
        public_key: None,
        replace: form.replace,
        runtime: form.runtime,
        bin: form.bin,
        args: form.args,
        env: form.env,
        accept_read_only: form.accept_read_only,
        config: form.config,
        is_unlisted: form.unlisted,
    };
    let installer = operator.installer();
    // The browser may leave meanwhile, and half an installation must not stay.
    let installed = uninterrupted(async move { installer.install(request).await }).await?;
    let info = installed.info;
    let answer = json!({
        "name": info.name,
        "runtime": info.runtime,
        "problem": info.problem,
        "warnings": info.warnings,
        "not_a_component": installed.not_a_component,
        "wants": installed.wants.into_iter().map(|want| want.what).collect::<Value>(),
    });
    operator.applied(answer).await
}

pub(super) async fn remove(Extension(operator): Extension<Operator>, Path(name): Path<String>, body: Bytes) -> Answer {
    #[derive(Deserialize)]
    struct Removal {
        purge: bool,
    }
    let name: PluginName = name.parse()?;
    let Removal { purge } = parse(&body)?;
    let installer = operator.installer();
    let kept = uninterrupted(async move { installer.remove(&name, purge).await }).await?;
    operator
        .applied(json!({ "kept": kept.iter().map(|file| file.to_string_lossy()).collect::<Value>() }))
        .await
}

pub(super) async fn update(Extension(operator): Extension<Operator>, Path(name): Path<String>, body: Bytes) -> Answer {
    #[derive(Deserialize)]
    struct UpdateForm {
        mode: UpdateMode,
        /// The digest that the operator was shown.
        to: Option<String>,
    }
    let UpdateForm { mode, to } = parse(&body)?;
    let installer = operator.installer().expecting(to);
    let update = uninterrupted(async move { installer.update(&name, mode).await }).await?;
    operator.applied(json!(update)).await
}

pub(super) async fn accept(Extension(operator): Extension<Operator>, Path(name): Path<String>, body: Bytes) -> Answer {
    #[derive(Deserialize)]
    struct Shown {
        revision: String,
    }
    let catalog = operator.host.catalog.listable().await;
    let runtime = catalog.servers.get(&*name).and_then(|server| server.runtime.as_ref());
    let definitions = runtime.and_then(|runtime| runtime.proxy()?.definitions());
    let definitions = definitions.ok_or_else(|| Error::NotFound("it has no tools that are held".into()))?;
    let mut replaced = operator.host.catalog.subscribe();
    definitions.accept(parse::<Shown>(&body)?.revision).await?;
    // The plugin's own task takes the new definitions up.
    _ = tokio::time::timeout(std::time::Duration::from_secs(2), replaced.changed()).await;
    audit::record_event(&operator.storage, "tools_accepted", &name, |_| {}).await;
    operator.applied(json!({})).await
}

//! From a plan to the proxy of a server that is a component, a process, or at a URL.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use toolyard_client::Endpoint;
use toolyard_net::NetGrant;
use toolyard_process::Mount;
use toolyard_sandbox::{Budgets, Change, Code, Outbound, Secret, SecretPlace, SecretValue};
use toolyard_store::{Store, blocking};
use url::Url;

use super::load::Loader;
use super::server::Problem;
use super::{Executable, Plan, Source, grants};
use crate::config::{DirConfig, RuntimeKind, Text, guest_path};
use crate::error::Error;
use crate::home::{Home, expand_tilde, resolve};
use crate::servers::{
    Arguments, Built, Carrier, ComponentLauncher, Confinement, Definitions, Hearing, Launcher, Package, PackageSpec,
    Packages, Proxy, Roots, SignInSettings, SignIns, Target,
};

type OnChange = Box<dyn Fn(Change) + Send + Sync>;

const USUAL_REFRESH: Duration = Duration::from_secs(30);

/// The `config` of `builtin:upstream`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RemoteConfig {
    url: String,
    refresh: Option<String>,
}

/// The server's URL, and how often its lists are read.
pub(super) fn remote_config(plan: &Plan) -> Result<(Url, Duration), String> {
    let config = RemoteConfig::deserialize(&*plan.terms.config.own).map_err(|error| format!("`config`: {error}"))?;
    let url = Url::parse(config.url.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
        .ok_or("`config.url` is an address such as https://mcp.example.com/mcp; a credential goes in `secrets`")?;
    let refresh = config.refresh.map_or(Ok(USUAL_REFRESH), |time| {
        humantime::parse_duration(&time.to_lowercase())
    });
    Ok((
        url,
        refresh.map_err(|_| r#"`config.refresh` is a length of time such as "30s""#)?,
    ))
}

fn outbound(plan: &Plan, budgets: &Budgets, secrets: Vec<Secret>) -> Outbound {
    let net = plan.terms.config.net.clone();
    Outbound::new((*plan.name).into(), net, secrets, plan.network.clone(), budgets)
}

/// The path at which a server sees a folder that the config names.
fn guest_path_of(dir: &DirConfig, named: &Path) -> PathBuf {
    guest_path(dir.guest.as_deref().unwrap_or(&named.to_string_lossy())).into()
}

fn proxy(plan: &Plan, carrier: Carrier, on_change: Option<OnChange>) -> Arc<Proxy> {
    let config = &plan.terms.config;
    let paths_of = |dir: &DirConfig| {
        let named = resolve(plan.home.as_ref(), &dir.host);
        let real = toolyard_disk::real_path(&named);
        let guest = guest_path_of(dir, &named);
        [named, real, guest]
    };
    let hearing = Hearing {
        plugin: (*plan.name).into(),
        prefix: plan.terms.prefix.clone(),
        roots: Roots(config.dirs.iter().map(paths_of).collect()),
        on_change,
    };
    Proxy::new(
        plan.name.clone(),
        config.limits.clone(),
        config.isolation,
        carrier,
        hearing,
    )
}

/// A signed-in token goes to the server's own origin, and to no other that it redirects to.
fn token_for(url: &Url) -> Result<Secret, Error> {
    Ok(Secret {
        name: "oauth".into(),
        value: SecretValue::SignedIn,
        place: SecretPlace::Header(http::header::AUTHORIZATION),
        format: "{}".into(),
        to: vec![NetGrant::narrowest_for(url).parse().map_err(Error::invalid_value)?],
        except: Default::default(),
    })
}

pub(super) fn of_remote(
    plan: &Plan,
    budgets: &Budgets,
    store: Option<&Arc<dyn Store>>,
    on_change: Option<OnChange>,
) -> Result<Arc<Proxy>, Problem> {
    if !cfg!(feature = "remote") {
        return Err(Error::MissingFeature("remote").into());
    }
    let (url, refresh) = remote_config(plan)?;
    let mut secrets = grants::secrets(plan)?;
    let mut sign_ins = None;
    if let Some(config) = &plan.terms.config.oauth {
        let client_secret = plan.terms.client_secret.clone().transpose();
        secrets.push(token_for(&url)?);
        sign_ins = Some(SignIns::new(SignInSettings {
            plugin: plan.name.clone(),
            url: url.clone(),
            config: config.clone(),
            client_secret: client_secret
                .map_err(|remedy| format!("its `oauth.client_secret` has no value; {remedy}"))?,
            store: store.ok_or(Error::NoHome)?.clone(),
            outbound: outbound(plan, budgets, Vec::new()),
        })?);
    }
    let limit = plan.terms.config.limits.result.as_u64();
    let carrier = Carrier::Remote {
        endpoint: Arc::new(Endpoint::new(url, outbound(plan, budgets, secrets), limit)),
        refresh,
        sign_ins,
    };
    Ok(proxy(plan, carrier, on_change))
}

fn home_of(plan: &Plan) -> Result<&Home, Error> {
    plan.home.as_ref().ok_or(Error::NoHome)
}

fn confinement(plan: &Plan, budgets: &Budgets) -> Confinement {
    Confinement {
        plugin: (*plan.name).into(),
        budgets: budgets.clone(),
        hidden: plan.terms.protected[0].clone(),
        network: plan.network.clone(),
        net: plan.terms.config.net.clone(),
    }
}

/// The plan's packages, once it is known that they could be run.
pub(super) async fn packages(plan: &Plan, budgets: &Budgets) -> Result<Packages, Error> {
    let home = home_of(plan)?;
    let confinement = confinement(plan, budgets);
    let can_confine = match confinement.check_once(home.cache()).await {
        Err(error) if plan.source.kind() == RuntimeKind::Process => return Err(error.into()),
        checked => checked.is_ok(),
    };
    Ok(Packages::new(&home.server(&plan.name), confinement, can_confine))
}

/// The plan's package, and which of its programs is the server. One that the home lacks is installed first.
async fn package_of(
    plan: &Plan,
    budgets: &Budgets,
    spec: &PackageSpec,
    pin: Option<&str>,
) -> Result<(Package, String), Error> {
    let packages = packages(plan, budgets).await?;
    let mut package = packages.find_or_fetch(spec, pin).await?;
    if package.manifest.contents.lacks_scripts && plan.source.kind() == RuntimeKind::Process {
        package = Box::pin(packages.fetch(spec, pin)).await?;
    }
    let program = package.program(spec, plan.terms.config.bin.as_deref())?;
    Ok((package, program))
}

/// The proxy of a local server. This starts no server.
pub(super) async fn of_local(plan: &Arc<Plan>, loader: &Arc<Loader>) -> Result<Arc<Proxy>, Problem> {
    let budgets = loader.budgets.clone();
    let target = match &plan.source {
        Source::Local(Executable::Command(command), _) => {
            packages(plan, &budgets).await?;
            if command.contains('/') {
                Target::Command(resolve(plan.home.as_ref(), Path::new(command)))
            } else {
                Target::Command(command.into())
            }
        }
        Source::Local(Executable::Package(spec, pin), kind) => {
            let (package, program) = package_of(plan, &budgets, spec, pin.as_deref()).await?;
            if *kind == RuntimeKind::Component {
                return of_package_as_component(plan, loader, package, program).await;
            }
            Target::Package(Box::new(package), program)
        }
        _ => return Err("it is not a local server".to_owned().into()),
    };
    let plan = plan.clone();
    blocking(move || {
        let folder = home_of(&plan)?.server(&plan.name);
        let definitions = Definitions::new(&folder, fingerprint(&plan, target.digest()));
        let launcher = Box::new(launcher(&plan, &budgets, target, folder)?);
        Ok(proxy(&plan, Carrier::Process { launcher, definitions }, None))
    })
    .await
}

fn component_launcher(plan: &Arc<Plan>, loader: &Loader) -> Result<ComponentLauncher, Problem> {
    let for_grants = plan.clone();
    let budgets = loader.budgets.clone();
    Ok(ComponentLauncher {
        plugin: (*plan.name).into(),
        code: Default::default(),
        load_code: None,
        open_grants: Box::new(move || grants::open(&for_grants, &budgets).map_err(|problem| problem.text)),
        arguments: arguments(plan)?,
        package: None,
        store: loader.store.clone(),
        writing: Arc::default(),
    })
}

/// The proxy of a component that is a command.
pub(super) fn of_command(plan: &Arc<Plan>, loader: &Loader, code: Arc<Code>) -> Result<Arc<Proxy>, Problem> {
    let launcher = Arc::new(ComponentLauncher {
        code: code.into(),
        ..component_launcher(plan, loader)?
    });
    let definitions = Definitions::in_memory();
    Ok(proxy(plan, Carrier::Component { launcher, definitions }, None))
}

/// A component that the home lacks is built first.
async fn of_package_as_component(
    plan: &Arc<Plan>,
    loader: &Arc<Loader>,
    package: Package,
    program: String,
) -> Result<Arc<Proxy>, Problem> {
    let plan = plan.clone();
    let loader = loader.clone();
    blocking(move || {
        let built = match Built::find(&package, &program) {
            Some(built) => built,
            None => loader.builder(home_of(&plan)?).build(&package, &program, true)??,
        };
        // A folder that cannot be granted is reported now, as for any plugin.
        grants::open(&plan, &loader.budgets)?;
        let folder = home_of(&plan)?.server(&plan.name);
        let definitions = Definitions::new(&folder, fingerprint(&plan, Some(&package.manifest.digest)));
        let launcher = component_launcher(&plan, &loader)?;
        let name = plan.name.clone();
        let launcher = Arc::new(ComponentLauncher {
            load_code: Some(Box::new(move || {
                Box::pin(loader.clone().load_built(name.clone(), built.clone()))
            })),
            package: Some((package, folder)),
            ..launcher
        });
        Ok(proxy(&plan, Carrier::Component { launcher, definitions }, None))
    })
    .await
}

/// Names what is run. When this changes, the stored lists are read again.
fn fingerprint(plan: &Plan, package: Option<&str>) -> String {
    let settings = ["source", "command", "bin", "args", "env", "cwd"].map(|key| plan.written.get(key));
    let mut launch = json!([settings, package]);
    // A component may set its folders up only when it is listed or called for a write, so new ones have it listed again.
    if plan.source.kind() == RuntimeKind::Component {
        launch = json!([launch, plan.written.get("dirs")]);
    }
    launch.sort_all_objects();
    toolyard_sandbox::digest(launch.to_string().as_bytes())
}

/// This blocks.
fn launcher(plan: &Plan, budgets: &Budgets, target: Target, folder: PathBuf) -> Result<Launcher, Problem> {
    let config = &plan.terms.config;
    let mut folders = Vec::new();
    for dir in &config.dirs {
        let named = resolve(plan.home.as_ref(), &dir.host);
        folders.push(Mount::Bind {
            host: grants::real_folder(plan, &named, dir.write)?,
            guest: guest_path_of(dir, &named),
            write: dir.write,
        });
    }
    Ok(Launcher {
        confinement: confinement(plan, budgets),
        outbound: Arc::new(outbound(plan, budgets, grants::secrets(plan)?)),
        limits: config.limits.clone(),
        arguments: arguments(plan)?,
        program: Default::default(),
        target,
        folders,
        folder,
    })
}

fn arguments(plan: &Plan) -> Result<Arguments, String> {
    let config = &plan.terms.config;
    // A server has a home of its own, so `~` would otherwise mean that one.
    let expanded = |text: &Text| match text {
        Text::Plain(path) if path == "~" || path.starts_with("~/") => {
            Ok(expand_tilde(Path::new(path)).to_string_lossy().into_owned())
        }
        _ => plan.text_of(text),
    };
    let variables = config
        .env
        .iter()
        .map(|(name, text)| Ok((name.clone(), expanded(text)?)));
    let is_handed_over = |name: &String| config.secrets[name].hand_over;
    let handed_over = plan.terms.secrets.iter().filter(|(name, _)| is_handed_over(name));
    Ok(Arguments {
        args: config.args.iter().map(expanded).collect::<Result<_, String>>()?,
        env: variables.collect::<Result<_, String>>()?,
        cwd: config.cwd.as_ref().map(|cwd| resolve(plan.home.as_ref(), cwd)),
        handed_over: handed_over.filter_map(|(_, value)| value.clone().ok()).collect(),
    })
}

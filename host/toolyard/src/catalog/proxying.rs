//! From a plan to the proxy of a server that is a process, or at a URL.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use toolyard_client::{Endpoint, Listener};
use toolyard_process::Mount;
use toolyard_sandbox::{Budgets, Change, Outbound};
use toolyard_store::blocking;
use url::Url;

use super::server::Problem;
use super::{Executable, Plan, Source, grants};
use crate::config::Text;
use crate::error::Error;
use crate::home::{Home, expand_tilde, resolve};
use crate::servers::{Carrier, Confinement, Definitions, Launcher, Packages, Proxy, Target};

const USUAL_REFRESH: Duration = Duration::from_secs(30);

/// The `config` of `builtin:upstream`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RemoteConfig {
    url: String,
    refresh: Option<String>,
}

struct OnChange(Box<dyn Fn(Change) + Send + Sync>);

impl Listener for OnChange {
    fn list_changed(&self) {
        self.0(Change::List("tools".into()));
    }

    fn stray_line(&self, _: &str) {}
}

/// The server's URL, and how often its lists are read.
pub(super) fn remote_config(plan: &Plan) -> Result<(Url, Duration), String> {
    let config = RemoteConfig::deserialize(&plan.terms.config.own).map_err(|error| format!("`config`: {error}"))?;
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

fn outbound(plan: &Plan, budgets: &Budgets) -> Result<Outbound, Problem> {
    let net = plan.terms.config.net.clone();
    Ok(Outbound::new(
        (*plan.name).into(),
        net,
        grants::secrets(plan)?,
        plan.network.clone(),
        budgets,
    ))
}

fn proxy(plan: &Plan, carrier: Carrier) -> Arc<Proxy> {
    let config = &plan.terms.config;
    Proxy::new(plan.name.clone(), config.limits.clone(), config.isolation, carrier)
}

pub(super) fn of_remote(
    plan: &Plan,
    budgets: &Budgets,
    on_change: Box<dyn Fn(Change) + Send + Sync>,
) -> Result<Arc<Proxy>, Problem> {
    if !cfg!(feature = "remote") {
        return Err(Error::MissingFeature("remote").into());
    }
    let (url, refresh) = remote_config(plan)?;
    let limit = plan.terms.config.limits.result.as_u64();
    let endpoint = Endpoint::new(url, outbound(plan, budgets)?, limit, Arc::new(OnChange(on_change)));
    Ok(proxy(
        plan,
        Carrier::Remote {
            endpoint: Arc::new(endpoint),
            refresh,
        },
    ))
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
    confinement.check_once(home.cache()).await?;
    Ok(Packages::new(&home.server(&plan.name), confinement))
}

/// Starts no server. A package that the home lacks is installed first.
pub(super) async fn of_process(plan: &Arc<Plan>, budgets: &Budgets) -> Result<Arc<Proxy>, Problem> {
    let Source::Process(executable) = &plan.source else {
        return Err("it is not a process".to_owned().into());
    };
    let packages = packages(plan, budgets).await?;
    let target = match executable {
        Executable::Command(command) if command.contains('/') => {
            Target::Command(resolve(plan.home.as_ref(), Path::new(command)))
        }
        Executable::Command(name) => Target::Command(name.into()),
        Executable::Package(spec, pin) => {
            let package = packages.find_or_fetch(spec, pin.as_deref()).await?;
            let program = package.program(spec, plan.terms.config.bin.as_deref())?;
            Target::Package(Box::new(package), program)
        }
    };
    let plan = plan.clone();
    let budgets = budgets.clone();
    blocking(move || {
        let folder = home_of(&plan)?.server(&plan.name);
        let definitions = Definitions::new(&folder, fingerprint(&plan, &target));
        let launcher = Box::new(launcher(&plan, &budgets, target, folder)?);
        Ok(proxy(&plan, Carrier::Process { launcher, definitions }))
    })
    .await
}

/// Names what is run. When this changes, the stored lists are read again.
fn fingerprint(plan: &Plan, target: &Target) -> String {
    let settings = ["source", "command", "bin", "args", "env", "cwd"].map(|key| plan.written.get(key));
    let mut launch = json!([settings, target.digest()]);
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
            guest: grants::guest_path(dir.guest.as_deref().unwrap_or(&named.to_string_lossy())).into(),
            write: dir.write,
        });
    }
    // The process has a home of its own, so `~` would otherwise mean that one.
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
    Ok(Launcher {
        confinement: confinement(plan, budgets),
        outbound: Arc::new(outbound(plan, budgets)?),
        limits: config.limits.clone(),
        args: config.args.iter().map(expanded).collect::<Result<_, String>>()?,
        env: variables.collect::<Result<_, String>>()?,
        cwd: config.cwd.as_ref().map(|cwd| resolve(plan.home.as_ref(), cwd)),
        handed_over: handed_over.filter_map(|(_, value)| value.clone().ok()).collect(),
        program: Default::default(),
        target,
        folders,
        folder,
    })
}

//! Installing a server that is at a URL.

use serde_json::{Map, Value, json};
use toolyard_net::NetGrant;
use url::{Host, Url};

use super::{InstallRequest, Installed, Installer};
use crate::catalog::{Inspector, Plan, Want, Wanted, shell_word};
use crate::config::RuntimeKind;
use crate::error::Error;
use crate::name::PluginName;
use crate::servers::Sensitivity;

/// What a plugin is called unless the operator says: `linear` for `https://mcp.linear.app/mcp`.
fn name_for(url: &Url) -> Result<PluginName, Error> {
    let Some(Host::Domain(domain)) = url.host() else {
        return "remote".parse();
    };
    let labels = domain.rsplit_once('.').map_or("", |(labels, _)| labels);
    let telling = labels
        .split('.')
        .find(|label| !["", "mcp", "api", "www", "server"].contains(label));
    telling.unwrap_or("remote").parse()
}

/// How a server wants its callers to prove themselves.
pub(crate) enum Need {
    Nothing,
    /// A sign-in, which takes these public origins, and these others that only the operator can grant.
    SignIn {
        public: Vec<String>,
        others: Vec<String>,
    },
    /// A token that it does not say how to get.
    Secret,
}

impl Installer {
    pub(super) async fn install_remote(&self, url: Url, request: InstallRequest) -> Result<Installed, Error> {
        if request.public_key.is_some() {
            return Err(Error::invalid_value(
                "a public key can check only what comes from an OCI registry",
            ));
        }
        if Sensitivity::of("", url.as_str()) != Sensitivity::Plain {
            return Err(Error::invalid_value(
                "that URL holds a credential; install it without, and then bind the credential as a secret",
            ));
        }
        let name = match request.name.clone() {
            Some(name) => name,
            None => name_for(&url).map_err(|error| Error::UnnamedPlugin(error.into()))?,
        };
        let _lock = self.lock_installs().await?;
        let inspector = self.inspector()?;
        let is_same = |plan: &Plan| {
            plan.source.kind() == RuntimeKind::Remote && plan.terms.config.own.get("url") == Some(&json!(url))
        };
        self.check_name(&inspector, &name, &request, is_same)?;
        let before = inspector.config.written_for(&name);
        let mut settings = before.clone();
        // What was set or accepted for one server means nothing for another.
        if !inspector.plan(&name).is_some_and(|plan| is_same(&plan)) {
            for key in [
                "command",
                "digest",
                "runtime",
                "bin",
                "args",
                "env",
                "cwd",
                "read_only",
                "oauth",
            ] {
                settings.insert(key.into(), Value::Null);
            }
            settings.insert("source".into(), json!("builtin:upstream"));
            settings.insert("config".into(), json!({ "url": url }));
        }
        let origin = NetGrant::narrowest_for(&url);
        grant(&mut settings, &origin);
        let need = find_need(&inspector, &name, &settings)
            .await
            .map_err(|error| match error {
                Error::NotLoaded(why) => Error::NotLoaded(format!(
                    "no MCP server was found at that URL: {why}; a plugin in a registry is named with oci://"
                )),
                error => error,
            });
        let wants = match need? {
            Need::Nothing => Vec::new(),
            Need::SignIn { public, others } => {
                allow_sign_in(&mut settings, &public);
                let ungranted = others.into_iter().map(|origin| Want::new(&Wanted::Net(origin), &name));
                let sign_in = Want {
                    what: "a sign-in".into(),
                    command: Some(format!("toolyard login {name}")),
                };
                ungranted.chain([sign_in]).collect()
            }
            Need::Secret => vec![Want {
                what: "secret token".into(),
                command: Some(format!("toolyard secret set {name} token --to {}", shell_word(&origin))),
            }],
        };
        settings.retain(|key, value| before.get(key) != Some(value));
        self.set_keys(&name, settings).await?;
        let mut info = self.describe_accepting(&name, request.accept_read_only).await?;
        info.source = url.to_string();
        Ok(Installed {
            not_a_component: None,
            wants: if info.problem.is_some() { wants } else { Vec::new() },
            info,
            pin: String::new(),
            is_signed: false,
        })
    }
}

fn grant(settings: &mut Map<String, Value>, origin: &str) {
    if let Value::Array(granted) = settings.entry("net").or_insert(json!([]))
        && !granted
            .iter()
            .any(|other| other.as_str().and_then(|other| other.parse::<NetGrant>().ok()) == origin.parse().ok())
    {
        granted.push(origin.into());
    }
}

pub(crate) fn allow_sign_in(settings: &mut Map<String, Value>, origins: &[String]) {
    if settings.get("oauth").is_none_or(Value::is_null) {
        settings.insert("oauth".into(), json!({}));
    }
    for origin in origins {
        grant(settings, origin);
    }
}

/// Asks the server that these settings name. It fails if that is no MCP server.
pub(crate) async fn find_need(
    inspector: &Inspector,
    name: &PluginName,
    settings: &Map<String, Value>,
) -> Result<Need, Error> {
    let plan = inspector.plan_with(name, settings.clone())?;
    let has_a_secret = !plan.terms.config.secrets.is_empty();
    let probed = inspector.proxy(plan).await?.probe().await;
    match probed.map_err(|failure| Error::NotLoaded(failure.message))? {
        None => Ok(Need::Nothing),
        Some(_) if has_a_secret => Ok(Need::Secret),
        Some(challenge) => discover(inspector, name, settings.clone(), &challenge).await,
    }
}

#[cfg(feature = "oauth")]
async fn discover(
    inspector: &Inspector,
    name: &PluginName,
    mut settings: Map<String, Value>,
    challenge: &str,
) -> Result<Need, Error> {
    use toolyard_client::oauth::{self, Challenge};
    // The operator has asked for this server, so its documents may be on any public host.
    allow_sign_in(&mut settings, &["*".into()]);
    let proxy = inspector.proxy(inspector.plan_with(name, settings)?).await?;
    let sign_ins = proxy.sign_ins().ok_or(Error::MissingFeature("oauth"))?;
    let mut public = Vec::new();
    let mut others = Vec::new();
    match sign_ins.discover(&Challenge::parse(challenge)).await {
        Ok(discovery) => {
            for (origin, is_reached) in sign_ins.origins_in(&discovery).await {
                if is_reached {
                    public.push(origin);
                } else {
                    others.push(origin);
                }
            }
        }
        Err(oauth::Error::Denied(url, _)) => others.push(NetGrant::narrowest_for(&url)),
        Err(oauth::Error::NotOffered) => return Ok(Need::Secret),
        Err(error) => return Err(error.into()),
    }
    Ok(Need::SignIn { public, others })
}

#[cfg(not(feature = "oauth"))]
async fn discover(_: &Inspector, _: &PluginName, _: Map<String, Value>, _: &str) -> Result<Need, Error> {
    Ok(Need::Secret)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_after_its_host() {
        for (url, name) in [
            ("https://mcp.example.com/mcp", "example"),
            ("https://api.tracker.example.co.uk/v1", "tracker"),
            ("http://127.0.0.1:9000/mcp", "remote"),
            ("http://localhost:9000/mcp", "remote"),
        ] {
            assert_eq!(&*name_for(&url.parse().unwrap()).unwrap(), name);
        }
    }
}

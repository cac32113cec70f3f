//! The security check of one plugin.

use toolyard_disk::real_path;
use toolyard_net::NetGrant;

use super::Severity::{Note, Warning};
use super::{Check, Severity};
use crate::catalog::Server;

impl Check<'_> {
    pub(super) fn plugin(&mut self, server: &Server) {
        let name = server.name();
        let config = &server.plan.terms.config;
        if let Some(problem) = &server.problem {
            self.found(
                Severity::Error,
                "failed_to_load",
                format!("{name} failed to load: {problem}"),
                format!("mend or remove it; `toolyard inspect {name}` shows more"),
            );
        }
        for dir in &config.dirs {
            let folder = real_path(&self.home.resolve(&dir.host));
            let holds_a_users_files = std::env::home_dir().is_some_and(|user| {
                user.starts_with(&folder)
                    || [".ssh", ".aws", ".config", ".gnupg"]
                        .iter()
                        .any(|name| folder.starts_with(user.join(name)))
            });
            if holds_a_users_files || folder.components().count() <= 2 {
                let fix = shlex::try_join(["toolyard", "grant", name, "dir", &folder.to_string_lossy(), "--revoke"])
                    .unwrap_or_default();
                let message = format!(
                    "{name} may {} all of {}, which is a wide grant",
                    if dir.write { "change" } else { "read" },
                    folder.display()
                );
                self.found(
                    Warning,
                    "wide_grant",
                    message,
                    format!("{fix}, and grant a folder inside it"),
                );
            }
        }
        for wildcard in config
            .net
            .iter()
            .map(ToString::to_string)
            .filter(|grant| grant.starts_with("*."))
        {
            let fix = format!("toolyard grant {name} net '{wildcard}' --revoke, and grant the hosts that it needs");
            self.found(
                Warning,
                "wide_grant",
                format!("{name} may reach every host under {wildcard}, which is a wide grant"),
                fix,
            );
        }
        if config.net.iter().any(NetGrant::is_any_host) {
            let fix = format!("if it needs only some: toolyard grant {name} net '*' --revoke, and grant those");
            self.found(
                Warning,
                "wide_grant",
                format!("{name} may reach every public HTTPS host, which is a wide grant"),
                fix,
            );
        }
        for (secret, _) in config.secrets.iter().filter(|(_, secret)| secret.hand_over) {
            let message = format!("{name} holds its secret `{secret}` itself, and can pass it on");
            self.found(
                Note,
                "secret",
                message,
                "if it goes in a header or a query, bind it with `to` in place of `hand_over`",
            );
        }
        for secret in config.unbound_secrets() {
            let message = format!("{name} is given a placeholder for the secret `{secret}`, which is sent nowhere");
            self.found(
                Warning,
                "secret",
                message,
                format!("toolyard secret set {name} {secret} --to ORIGIN"),
            );
        }
        if !config.net.is_empty() && !config.dirs.is_empty() {
            self.found(
                Note,
                "wide_grant",
                format!("{name} has both files and the network, so it can send the one over the other"),
                "if it does not need both, revoke one",
            );
        }
        for (secret, remedy) in server.plan.missing_secrets() {
            self.found(
                Warning,
                "secret",
                format!("the secret `{secret}` of {name} has no value here"),
                remedy,
            );
        }
        // The host knows nothing of what a plugin stores, so the plugin itself says what is risky.
        for caution in server.items.iter().filter_map(|item| item.caution.as_ref()) {
            let text = |key: &str| {
                let text = caution[key].as_str().unwrap_or_default();
                toolyard_protocol::json::excerpt(text, 500).to_owned()
            };
            self.found(
                Warning,
                "plugin_says",
                format!("{name} says: {}", text("message")),
                text("fix"),
            );
        }
    }
}

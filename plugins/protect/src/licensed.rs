//! Encrypted modules, the stubs that stand in for them, and the script that unseals them.

use std::collections::BTreeMap;

use base64::prelude::*;
use toolyard_sdk::http::Url;
use toolyard_sdk::{Error, Result, Value, data, json};

use crate::script::links::annotation;
use crate::script::{Format, Minified};

pub const SCRIPT: &str = "activate.cjs";
pub const VAULT: &str = "sealed.json";
pub const SCRIPT_SOURCE: &str = include_str!("licensed/activate.cjs");

pub struct Licensing {
    pub public_key: String,
    /// The commerce API, without `/public`.
    pub api_url: String,
}

impl Licensing {
    pub fn new(public_key: &str, activation_url: &str) -> Result<Self> {
        sealing::seal(&[0; 32], public_key)
            .ok_or_else(|| Error::invalid("`public_key` is not a commerce product's public_key"))?;
        let is_local = |url: &Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let url = Url::parse(activation_url).ok().filter(|url| {
            (url.scheme() == "https" || url.scheme() == "http" && is_local(url)) && url.username().is_empty()
        });
        let url = url.ok_or_else(|| Error::invalid("`activation_url` must be an https:// URL, or http:// on this machine, since licence keys are sent to it"))?;
        let path = ["/", "/activate", "/licenses", "/public"]
            .iter()
            .fold(url.path(), |path, end| path.strip_suffix(end).unwrap_or(path));
        let api_url = format!(
            "{}{}",
            url.origin().ascii_serialization(),
            if path.is_empty() { "/plugins/commerce" } else { path }
        );
        Ok(Self { public_key: public_key.trim().into(), api_url })
    }
}

/// What a buyer needs to know.
#[data]
pub struct Activation {
    command: String,
    /// Can hold the licence key in place of the argument.
    license_variable: String,
}

impl Activation {
    pub fn of(package: &str) -> Self {
        let words: Vec<&str> = package
            .split(|character: char| !character.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        Self {
            command: format!("node node_modules/{package}/{SCRIPT} YOUR-LICENCE-KEY"),
            license_variable: format!("{}_LICENSE_KEY", words.join("_").to_uppercase()),
        }
    }
}

/// The modules of one build, under a fresh key.
pub struct Vault<'a> {
    package: &'a str,
    licensing: &'a Licensing,
    key: sealing::Key,
    modules: BTreeMap<String, String>,
}

impl<'a> Vault<'a> {
    pub fn new(package: &'a str, licensing: &'a Licensing) -> Self {
        Self { package, licensing, key: sealing::random(), modules: BTreeMap::new() }
    }

    /// Encrypts a module, and returns its stub.
    pub fn put(&mut self, path: &str, module: &Minified) -> String {
        self.modules
            .insert(path.into(), BASE64_STANDARD.encode(sealing::encrypt(&self.key, path, module.code.as_bytes())));
        let Activation { command, license_variable } = Activation::of(self.package);
        let message = json!(format!(
            "{} is not activated. Run `{command}`, or set {license_variable} and run that without the key.",
            self.package
        ));
        let hashbang = module
            .code
            .lines()
            .next()
            .filter(|line| line.starts_with("#!"))
            .map_or_else(String::new, |line| format!("{line}\n"));
        // With the same exports, or an import would fail on a missing name before the message is reached.
        let exports = match module.format {
            Format::CommonJs => annotation(module.links.exports.iter(), &module.links.reexports),
            Format::Esm => {
                let names: Vec<String> =
                    module.links.exports.iter().map(|name| format!("_ as {}", json!(name))).collect();
                let stars: String =
                    module.links.reexports.iter().map(|source| format!(";export*from{}", json!(source))).collect();
                format!(";let _;export{{{}}}{stars}", names.join(","))
            }
        };
        format!("{hashbang}throw new Error({message}){exports}\n")
    }

    /// The vault's file. The key is in it only as the product's private key can open it.
    pub fn close(self) -> String {
        json!({
            "format": 1,
            "package": self.package,
            "license_variable": Activation::of(self.package).license_variable,
            "api_url": self.licensing.api_url,
            "public_key": self.licensing.public_key,
            "sealed_key": sealing::seal(&self.key, &self.licensing.public_key),
            "modules": self.modules,
        })
        .to_string()
    }
}

/// Has a reinstall or an upgrade unseal by itself, where there is a licence to do it with.
pub fn activate_on_install(package: &mut Value) {
    let own = package["scripts"]["postinstall"].as_str().map_or_else(String::new, |script| format!(" && {script}"));
    package["scripts"]["postinstall"] = format!("node {SCRIPT} --if-licensed{own}").into();
}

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
        Ok(Self {
            public_key: public_key.trim().into(),
            api_url,
        })
    }
}

/// What a buyer needs to know.
#[data]
pub struct Activation {
    /// For a project that has it in node_modules. Wherever else it is, loading it prints the right command.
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

/// Code that says how to activate. Only at run time is it known where the package manager has put the package.
fn refusal(package: &str, path: &str, format: Format) -> String {
    let script = json!(format!("{}{SCRIPT}", "../".repeat(path.matches('/').count())));
    let find_script = match format {
        Format::CommonJs => format!(r#"var script=require("node:path").join(__dirname,{script})"#),
        Format::Esm => format!(
            r#"import{{fileURLToPath}}from"node:url";var script=fileURLToPath(new URL({script},import.meta.url))"#
        ),
    };
    let quoted = r#"(process.platform==="win32"?`"${script}"`:/^[\w@+.\/-]+$/.test(script)?script:`'${script.replaceAll("'","'\\''")}'`)"#;
    let before = json!(format!("{package} is not activated. Run `node "));
    let variable = Activation::of(package).license_variable;
    let after = json!(format!(
        " YOUR-LICENCE-KEY`, or set {variable} and run that without the key."
    ));
    // Node prints the line that throws, so that line is short.
    format!("{find_script},message={before}+{quoted}+{after};\nthrow new Error(message)\n")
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
        Self {
            package,
            licensing,
            key: sealing::random(),
            modules: BTreeMap::new(),
        }
    }

    /// Encrypts a module, and returns its stub.
    pub fn put(&mut self, path: &str, module: &Minified) -> String {
        self.modules.insert(
            path.into(),
            BASE64_STANDARD.encode(sealing::encrypt(&self.key, path, module.code.as_bytes())),
        );
        let refusal = refusal(self.package, path, module.format);
        let hashbang = module
            .code
            .lines()
            .next()
            .filter(|line| line.starts_with("#!"))
            .map_or_else(String::new, |line| format!("{line}\n"));
        // The stub has the module's exports, or an import would fail on a missing name before the message is shown.
        let exports = match module.format {
            Format::CommonJs => annotation(module.links.exports.iter(), &module.links.reexports),
            Format::Esm => {
                let names: Vec<String> = module
                    .links
                    .exports
                    .iter()
                    .map(|name| format!("_ as {}", json!(name)))
                    .collect();
                let stars: String = module
                    .links
                    .reexports
                    .iter()
                    .map(|source| format!(";export*from{}", json!(source)))
                    .collect();
                format!(";let _;export{{{}}}{stars}", names.join(","))
            }
        };
        format!("{hashbang}{refusal}{exports}\n")
    }

    /// Returns the vault's file. The key in it is sealed, so only the product's private key can open it.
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

/// Makes a reinstall or an upgrade unseal the modules by itself, if a licence is there.
pub fn activate_on_install(package: &mut Value) {
    let own = package["scripts"]["postinstall"]
        .as_str()
        .map_or_else(String::new, |script| format!(" && {script}"));
    // Yarn would otherwise keep the package in a zip file, where nothing can be unsealed.
    package["preferUnplugged"] = true.into();
    package["scripts"]["postinstall"] = format!("node {SCRIPT} --if-licensed{own}").into();
}

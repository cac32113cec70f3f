//! Building an npm server into a component, which is kept beside its package.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_protocol::json::excerpt;
use toolyard_sandbox::digest;

use super::Package;
use super::package::find_tool;
use crate::component::read_component;
use crate::error::Error;
use crate::settings::SdkFiles;
use crate::storage::parse_versioned;
use crate::token::short_digest;

const VERSION: u32 = 1;
/// The status with which the builder says that the package needs what a component lacks.
const UNSUPPORTED: i32 = 3;

/// A component that has been built.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Built {
    version: u32,
    /// Names the SDK that built it.
    sdk: String,
    pub digest: String,
    #[serde(skip)]
    pub file: PathBuf,
}

impl Built {
    /// Where the component of a package's program is kept, without its ending.
    fn place(package: &Package, program: &str) -> PathBuf {
        let name = short_digest(program, 16);
        package.files.with_file_name(format!("component-{name}"))
    }

    /// This blocks.
    pub fn find(package: &Package, program: &str) -> Option<Self> {
        let place = Self::place(package, program);
        let built = parse_versioned(&disk::read_text(&place.with_extension("json")).ok()??, VERSION).ok()?;
        let file = place.with_extension("wasm");
        file.exists().then_some(Self { file, ..built })
    }
}

pub(crate) struct Builder {
    pub sdk: Option<SdkFiles>,
    /// Where the SDK and its tools are put.
    pub cache: PathBuf,
}

impl Builder {
    /// Builds a package's program, unless this very SDK has. The inner error says what it needs that a component lacks.
    ///
    /// With `anyway`, what is unsupported fails when it is used. This blocks.
    pub fn build(&self, package: &Package, program: &str, anyway: bool) -> Result<Result<Built, String>, Error> {
        let Some(files) = self.sdk.map(|files| files()) else {
            return Ok(Err(
                "this application cannot build components, and the `toolyard` command can".into(),
            ));
        };
        let sdk = digest(
            &files
                .iter()
                .flat_map(|(path, bytes)| [path.as_bytes(), bytes])
                .collect::<Vec<_>>()
                .concat(),
        );
        let lock = self.cache.join("js.lock");
        let _lock = disk::lock(&lock).at(&lock)?;
        // What was built by force says nothing of whether the package is supported.
        let stamp = format!("{sdk}{}", if anyway { " anyway" } else { "" });
        if let Some(built) = Built::find(package, program).filter(|built| built.sdk == sdk || built.sdk == stamp) {
            return Ok(Ok(built));
        }
        let driver = self.write_sdk(&files, &sdk)?.join("build-server.js");
        let place = Built::place(package, program);
        let folder = place.parent().unwrap_or(&place);
        let staged = tempfile::Builder::new()
            .prefix("building-")
            .tempdir_in(folder)
            .at(folder)?;
        let made = staged.path().join("server.wasm");
        let mut command = Command::new(find_tool("node")?);
        command.arg(driver).current_dir(staged.path()).stdin(Stdio::null());
        command.arg("--tools").arg(self.cache.join("js/tools"));
        command.arg("--root").arg(&package.files);
        command.arg("--entry").arg(entry_of(package, program)?);
        command.arg("--out").arg(&made).args(anyway.then_some("--anyway"));
        let output = command.output().at(Path::new("node"))?;
        let said = |bytes: &[u8]| excerpt(String::from_utf8_lossy(bytes).trim(), 2000).to_owned();
        match output.status.code() {
            Some(0) => {}
            Some(UNSUPPORTED) => return Ok(Err(said(&output.stdout))),
            _ => return Ok(Err(format!("building it failed: {}", said(&output.stderr)))),
        }
        let built = Built {
            version: VERSION,
            sdk: stamp,
            digest: digest(&read_component(&made)?),
            file: place.with_extension("wasm"),
        };
        let record = place.with_extension("json");
        disk::unless_missing(std::fs::remove_file(&record)).at(&record)?;
        disk::replace(&built.file, std::fs::File::open(&made).at(&made)?).at(&built.file)?;
        disk::replace(&record, &*serde_json::to_vec(&built).map_err(Error::invalid_value)?).at(&record)?;
        Ok(Ok(built))
    }

    /// Gives the folder that holds these files.
    fn write_sdk(&self, files: &[(String, Vec<u8>)], digest: &str) -> Result<PathBuf, Error> {
        let folder = self.cache.join("js/sdk");
        let stamp = folder.join(".version");
        if disk::read_text(&stamp).ok().flatten().as_deref() != Some(digest) {
            disk::remove_tree(&folder).at(&folder)?;
            for (path, bytes) in files {
                let file = folder.join(path);
                disk::create_folder(file.parent().unwrap_or(&folder)).at(&file)?;
                std::fs::write(&file, bytes).at(&file)?;
            }
            disk::replace(&stamp, digest.as_bytes()).at(&stamp)?;
        }
        Ok(folder)
    }
}

/// The file of a package's program, from the folder of its files. npm's lock file has it, with no way out of the package.
fn entry_of(package: &Package, program: &str) -> Result<PathBuf, Error> {
    let code = &package.manifest.contents.code;
    let lock: Value = serde_json::from_str(&package.read("package-lock.json")?).map_err(Error::invalid_value)?;
    let own = &lock["packages"][format!("node_modules/{}", package.spec.name)];
    let file = own["bin"][program].as_str();
    Ok(code.join(file.ok_or_else(|| Error::Package(format!("{} has no program `{program}`", package.spec)))?))
}

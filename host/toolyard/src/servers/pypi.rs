//! Installing from PyPI, with uv.
//!
//! Wheels run no code when they are installed, so the user's own uv fetches those, with all of its settings.
//! Where something must be built, uv runs confined instead, and the gateway adds the indexes' credentials.

use std::path::{Path, PathBuf};

use base64::prelude::*;
use percent_encoding::percent_decode_str;
use toolyard_disk as disk;
use toolyard_disk::AtPath;
use toolyard_net::NetGrant;
use toolyard_process::Program;
use toolyard_sandbox::{Secret, SecretPlace, SecretValue};
use url::Url;

use super::package::{Contents, PACKAGE, Staging, find_program};
use crate::error::Error;

const COMPILE: [&str; 10] = [
    "pip",
    "compile",
    "requirements.in",
    "--python=venv/bin/python",
    "--generate-hashes",
    "--no-header",
    "--no-annotate",
    "--refresh",
    "--quiet",
    "--output-file=requirements.txt",
];
/// A link into the user's cache would let a build change that cache.
const SYNC: [&str; 6] = [
    "pip",
    "sync",
    "requirements.txt",
    "--python=venv/bin/python",
    "--link-mode=copy",
    "--quiet",
];
/// Compiling ahead lets a server start quickly from a package that it cannot write to.
const COMPILE_BYTECODE: [&str; 7] = [
    "-m",
    "compileall",
    "-qq",
    "-j0",
    "--invalidation-mode=unchecked-hash",
    "-f",
    "venv/lib",
];

/// The Python that a package is being installed for.
pub(super) struct Python {
    program: Program,
    /// The indexes, once something has had to be built. From then on the user's own uv must not touch the files.
    indexes: Option<Vec<(String, Url)>>,
}

async fn uv(staging: &Staging<'_>, arguments: &[&str]) -> Result<String, Error> {
    staging
        .run_tool("uv", arguments)
        .await?
        .map_err(|complaint| staging.failed(complaint))
}

/// Returns the lock file.
pub(super) async fn lock(staging: &Staging<'_>) -> Result<(String, Python), Error> {
    let spec = staging.spec;
    let version = spec.version.as_deref().unwrap_or_default();
    let operator = if version.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        "=="
    } else {
        ""
    };
    staging.write(
        "requirements.in",
        &format!("{}{}{operator}{version}\n", spec.name, spec.extras),
    )?;
    uv(staging, &["venv", "--relocatable", "--no-project", "--quiet", "venv"]).await?;
    let link = staging.files.join("venv/bin/python");
    let mut python = Python {
        program: find_program(link.read_link().at(&link)?).await?,
        indexes: None,
    };

    match staging
        .run_tool("uv", &[&COMPILE[..], &["--no-build"]].concat())
        .await?
    {
        Ok(_) if !has_a_newer_source(staging).await? => {}
        Ok(_) => {
            // uv would keep to the versions in a lock file that is there.
            staging.write("requirements.txt", "")?;
            python.indexes = Some(indexes(staging).await?);
            build(staging, &python, &COMPILE).await?;
        }
        // uv has one exit status for all that it cannot resolve, so only its words tell that a wheel is lacking.
        Err(complaint) if complaint.contains("wheel") || complaint.contains("--no-build") => {
            python.indexes = Some(indexes(staging).await?);
            build(staging, &python, &COMPILE).await?;
        }
        Err(complaint) => return Err(staging.failed(complaint)),
    }
    Ok((staging.read("requirements.txt")?, python))
}

/// Whether a newer version was passed over for lack of a wheel, which uv does in silence when it may not build.
async fn has_a_newer_source(staging: &Staging<'_>) -> Result<bool, Error> {
    let name = &staging.spec.name;
    let lock = staging.read("requirements.txt")?;
    let mut versions = lock
        .lines()
        .filter_map(|line| line.strip_prefix(name)?.strip_prefix("=="));
    let Some(locked) = versions.find_map(|rest| rest.split_whitespace().next()) else {
        return Ok(false);
    };
    let newer = format!("{}{name}>{locked}\n", staging.read("requirements.in")?);
    staging.write("newer.in", &newer)?;
    let arguments = [
        "pip",
        "compile",
        "newer.in",
        "--python=venv/bin/python",
        "--no-build",
        "--no-deps",
        "--quiet",
    ];
    Ok(staging
        .run_tool("uv", &arguments)
        .await?
        .is_err_and(|complaint| complaint.contains("no usable wheels")))
}

/// Each index that the user's settings name, with the flag that names it.
async fn indexes(staging: &Staging<'_>) -> Result<Vec<(String, Url)>, Error> {
    let listed = uv(staging, &["pip", "compile", "-", "--emit-index-url", "--no-header"]).await?;
    let parse = |line: &str| {
        let (flag, url) = line.split_once(' ')?;
        Some((flag.to_owned(), Url::parse(url).ok()?))
    };
    Ok(listed.lines().filter_map(parse).collect())
}

/// `user:password`, from the index's URL, from the variables of its name, or from `.netrc`.
fn login_for(index: &Url) -> Option<Vec<u8>> {
    let in_url = format!("{}:{}", index.username(), index.password().unwrap_or_default());
    if in_url != ":" {
        return Some(percent_decode_str(&in_url).collect());
    }
    let variable = |name: &str| std::env::var(name).unwrap_or_default();
    let listed = format!("{} {}", variable("UV_DEFAULT_INDEX"), variable("UV_INDEX"));
    let mut named = listed.split_whitespace().filter_map(|entry| entry.split_once('='));
    if let Some((name, _)) = named.find(|(_, url)| Url::parse(url).is_ok_and(|url| url == *index)) {
        let name = name
            .to_uppercase()
            .replace(|character: char| !character.is_ascii_alphanumeric(), "_");
        let login = ["USERNAME", "PASSWORD"]
            .map(|part| variable(&format!("UV_INDEX_{name}_{part}")))
            .join(":");
        if login != ":" {
            return Some(login.into());
        }
    }
    let file = std::env::var_os("NETRC")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".netrc")))?;
    let netrc = disk::read_text(&file).ok()??;
    let words: Vec<&str> = netrc.split_whitespace().collect();
    let mut machines = words.split(|word| ["machine", "default"].contains(word));
    let machine = machines.find(|machine| machine.first().copied() == index.host_str())?;
    let after = |key: &str| {
        machine
            .windows(2)
            .find(|pair| pair[0] == key)
            .map_or("", |pair| pair[1])
    };
    Some(format!("{}:{}", after("login"), after("password")).into())
}

fn credential_in(index: &Url, origin: &NetGrant) -> Option<Secret> {
    let login = login_for(index)?;
    Some(Secret {
        name: "index".into(),
        value: SecretValue::Known(BASE64_STANDARD.encode(login)),
        place: SecretPlace::Header(http::header::AUTHORIZATION),
        format: "Basic {}".into(),
        to: vec![origin.clone()],
        except: Default::default(),
    })
}

/// Runs uv confined, where it may build.
async fn build(staging: &Staging<'_>, python: &Python, arguments: &[&str]) -> Result<(), Error> {
    let uv = find_program("uv").await?;
    let mut command = vec![uv.path.to_string_lossy().into_owned()];
    command.extend(arguments.iter().map(|argument| argument.to_string()));
    let mut grants = Vec::new();
    let mut secrets = Vec::new();
    for (flag, index) in python.indexes.iter().flatten() {
        let Ok(origin) = index.origin().ascii_serialization().parse::<NetGrant>() else {
            continue;
        };
        command.push(format!(
            "{flag}={}{}",
            index.origin().ascii_serialization(),
            index.path()
        ));
        secrets.extend(credential_in(index, &origin));
        grants.push(origin);
        if index.domain() == Some("pypi.org") {
            grants.extend("files.pythonhosted.org".parse());
        }
    }
    let mut launch = staging.launch(command, &[&uv, &python.program])?;
    launch.outbound = staging.confinement.outbound(grants, secrets);
    staging.run_confined("building it", launch).await
}

pub(super) async fn install(staging: &Staging<'_>, python: Python) -> Result<Contents, Error> {
    if python.indexes.is_some() {
        build(staging, &python, &SYNC).await?;
    } else {
        // Compiling bytecode would run the packages' `.pth` files.
        uv(staging, &[&SYNC[..], &["--no-build", "--no-compile-bytecode"]].concat()).await?;
    }
    let contents = describe(staging, python.program.path.clone())?;
    let mut command = vec![format!("{PACKAGE}/venv/bin/python")];
    command.extend(COMPILE_BYTECODE.map(String::from));
    // Many packages hold files that are not meant to compile, so a failure here means nothing.
    _ = staging
        .run_confined("compiling it", staging.launch(command, &[&python.program])?)
        .await;
    Ok(contents)
}

/// Reads the package's record of the files that it installed.
fn describe(staging: &Staging, interpreter: PathBuf) -> Result<Contents, Error> {
    let module = staging.spec.name.replace('-', "_");
    let libraries = disk::entries(staging.files.join("venv/lib"));
    let sites = libraries.map(|library| Path::new("venv/lib").join(library.file_name()).join("site-packages"));
    for site in sites {
        for entry in disk::entries(staging.files.join(&site)) {
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some((project, version)) = name.strip_suffix(".dist-info").and_then(|stem| stem.split_once('-')) else {
                continue;
            };
            if project.to_lowercase().replace('.', "_") != module {
                continue;
            }
            let record = staging.read(site.join(&name).join("RECORD"))?;
            let files = || record.lines().filter_map(|line| line.split(',').next());
            let programs = files().filter_map(|file| file.strip_prefix("../../../bin/"));
            let first_source =
                files().find(|file| file.ends_with(".py") && !file.contains("..") && !file.starts_with('/'));
            return Ok(Contents {
                lacks_scripts: false,
                version: version.into(),
                interpreter,
                bin: "venv/bin".into(),
                programs: programs.map(Into::into).collect(),
                code: site.join(first_source.and_then(|file| file.split('/').next()).unwrap_or(&module)),
            });
        }
    }
    Err(staging.failed("uv did not install it"))
}

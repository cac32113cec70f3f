//! What a client's command line really runs.

use std::path::Path;

use crate::servers::PackageSpec;

/// A server's program, and which of its command's arguments are its own.
pub(super) enum Launched<'a> {
    Package {
        spec: PackageSpec,
        bin: Option<String>,
        args: &'a [String],
    },
    Program,
}

/// The error says why such a command stays as it is.
pub(super) fn understand<'a>(command: &str, args: &'a [String]) -> Result<Launched<'a>, String> {
    let program = Path::new(command).file_stem().unwrap_or_default().to_string_lossy();
    let starts_with =
        |words: &[&str]| args.len() >= words.len() && args.iter().zip(words).all(|(given, word)| given == word);
    match &*program {
        "npx" => package("npm", args, &["-p", "--package"]),
        "uvx" => package("pypi", args, &["--from"]),
        "uv" if starts_with(&["tool", "run"]) => package("pypi", &args[2..], &["--from"]),
        "docker" | "podman" | "nerdctl" | "container" => {
            Err(format!("it is run by {program}, which a confined process cannot use"))
        }
        "uv" | "pipx" | "poetry" | "npm" | "pnpm" | "pnpx" | "yarn" | "bunx" => Err(format!(
            "it is started through {program}, which needs its own caches and settings; name the server's own program in its place"
        )),
        _ => Ok(Launched::Program),
    }
}

/// Reads the arguments of npx or uvx. With one of `naming_flags`, the first word is a program and not the package.
fn package<'a>(registry: &str, mut args: &'a [String], naming_flags: &[&str]) -> Result<Launched<'a>, String> {
    let mut named = None;
    let first = loop {
        let argument = args.split_off_first().ok_or("its command names no package")?;
        let (flag, attached) = argument
            .split_once('=')
            .map_or((&**argument, None), |(flag, value)| (flag, Some(value)));
        match flag {
            "-y" | "--yes" | "-q" | "--quiet" | "--silent" | "--" | "--refresh" | "--isolated" | "--prefer-offline" => {
            }
            _ if naming_flags.contains(&flag) && named.is_none() => {
                named = attached.or_else(|| args.split_off_first().map(|value| &**value))
            }
            _ if flag.starts_with('-') => {
                return Err(format!("its command has the option {flag}, which is not understood"));
            }
            _ => break argument,
        }
    };
    let spec = PackageSpec::parse(&format!("{registry}:{}", named.unwrap_or(first))).and_then(Result::ok);
    let spec = spec.ok_or("its package does not come from a registry")?;
    if spec.name == "mcp-remote" {
        return Err("it is a bridge to a remote server; add that server itself, with `toolyard install URL`".into());
    }
    Ok(Launched::Package {
        spec,
        bin: named.map(|_| first.clone()),
        args,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_package_is_found_among_the_runners_options() {
        for (line, expected) in [
            (
                "/usr/bin/npx -y @a/b@1.2 --port=1 /x",
                Some("npm:@a/b@1.2 None --port=1 /x"),
            ),
            ("npx --package=a -- b c", Some("npm:a Some(\"b\") c")),
            ("uvx --from a==1 b", Some("pypi:a@1 Some(\"b\") ")),
            ("uv tool run a==1 -v", Some("pypi:a@1 None -v")),
            ("uvx --with c a", None),
            ("uvx --from git+https://example.com/a b", None),
            ("npx -y", None),
            ("docker run a", None),
        ] {
            let words: Vec<String> = line.split(' ').map(Into::into).collect();
            let found = match understand(&words[0], &words[1..]) {
                Ok(Launched::Package { spec, bin, args }) => Some(format!("{spec} {bin:?} {}", args.join(" "))),
                Ok(Launched::Program) => panic!("{line}"),
                Err(_) => None,
            };
            assert_eq!(found.as_deref(), expected, "{line}");
        }
    }
}

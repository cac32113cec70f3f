//! Suggesting a grant, when a process's error names a path that it may not use.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use toolyard_process::{Mount, is_always_visible};
use toolyard_protocol::json::excerpt;
use toolyard_sandbox::Failure;

/// An absolute path, in quotes or bare, that is not a part of a URL.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"'(/[^'\n]+)'|"(/[^"\n]+)"|`(/[^`\n]+)`|(?:^|[\s(\[=]|file://)(/[^\s/][^\s'"`,;:)\]]*)"#)
        .expect("it is valid")
});
const SEARCHED_CHARACTERS: usize = 8000;

/// `programs` are the paths of its interpreter.
///
/// Nothing is looked up on the host but a top folder's name, so the hint tells the caller nothing of its files.
pub(super) fn for_path_in(plugin: &str, error: &str, folders: &[Mount], programs: &[PathBuf]) -> Option<Failure> {
    let error = excerpt(error, SEARCHED_CHARACTERS);
    let was_writing = error.contains("EROFS") || error.to_lowercase().contains("read-only file system");
    let mut paths = PATH
        .captures_iter(error)
        .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str()));
    paths.find_map(|path| {
        let path = Path::new(path.trim_end_matches('.'));
        let around = folders.iter().filter(|folder| path.starts_with(folder.guest()));
        match around.max_by_key(|folder| folder.guest().components().count()) {
            Some(Mount::Bind {
                host,
                guest,
                write: false,
            }) if was_writing => {
                let [host_text, guest_text] = [host, guest].map(|path| path.to_string_lossy());
                let words = if *host == toolyard_disk::real_path(guest) {
                    vec!["dir", &guest_text, "--write"]
                } else {
                    vec!["dir", &host_text, "--guest", &guest_text, "--write"]
                };
                Some(Failure::not_granted(
                    plugin,
                    format_args!("write to {}", path.display()),
                    &words,
                ))
            }
            Some(_) => None,
            None => {
                let top: PathBuf = path.components().take(2).collect();
                let folder = path.parent().filter(|_| path.extension().is_some()).unwrap_or(path);
                let is_a_program = programs.iter().any(|program| path.starts_with(program));
                if is_always_visible(path) || is_a_program || !top.is_dir() || folder.parent().is_none() {
                    return None;
                }
                let folder = folder.to_string_lossy();
                let words = if was_writing {
                    &["dir", &folder, "--write"][..]
                } else {
                    &["dir", &folder]
                };
                Some(Failure::not_granted(
                    plugin,
                    format_args!("use {}", path.display()),
                    words,
                ))
            }
        }
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_outside_the_grants_gets_a_hint() {
        let folders = [Mount::Bind {
            host: "/etc/notes".into(),
            guest: "/etc/notes".into(),
            write: false,
        }];
        for (error, words) in [
            (
                "ENOENT: no such file or directory, open '/etc/my files/a.txt'",
                Some("dir '/etc/my files'"),
            ),
            (
                "path outside allowed directories: /etc/other not in /etc/notes",
                Some("dir /etc/other"),
            ),
            (
                "[Errno 30] Read-only file system: '/etc/notes/a'",
                Some("dir /etc/notes --write"),
            ),
            (
                "/etc/venv/bin/python: can't open file '/etc/mine/a.py'",
                Some("dir /etc/mine"),
            ),
            ("ENOENT: no such file or directory, open '/etc/notes/a'", None),
            ("File \"/usr/lib/python3/os.py\", in /run/toolyard/package/a.py", None),
            (
                "https://example.com/etc/a and /no-such-top/b are wrong, and/or 1/2",
                None,
            ),
        ] {
            let hint = for_path_in("p", error, &folders, &["/etc/venv".into()]).map(|hint| hint.message);
            let suggested = hint
                .as_ref()
                .and_then(|hint| hint.split_once("`toolyard grant p "))
                .map(|(_, rest)| rest.trim_end_matches('`'));
            assert_eq!(suggested, words, "{error}");
        }
    }
}

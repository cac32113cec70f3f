//! Which files ship: what npm would pack, less what must never leave.

use std::fmt;

use fast_glob::glob_match;

use crate::packing::Packing;
use crate::workspace::text;

/// Why a file or a folder does not ship.
#[derive(Clone, Copy)]
pub enum Reason {
    Excluded,
    NotListed,
    Ignored,
    NotPacked,
    Hidden,
    Dependencies,
    History,
    ProtectedOutput,
    Credentials,
    PrivateKey,
    SourceMap,
    SourceCopy,
    UnsupportedSource,
    SpecialFile,
    OpenDatabase,
    Shadowed,
}

impl Reason {
    /// Whether a file that is left out for this reason would be missing after `npm pack` too.
    pub fn is_from_npm(self) -> bool {
        matches!(self, Self::NotListed | Self::Ignored | Self::NotPacked)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Excluded => "`exclude` names it",
            Self::NotListed => "`files` in package.json does not name it",
            Self::Ignored => "an ignore file names it",
            Self::NotPacked => "npm does not pack it",
            Self::Hidden => "it is hidden, and package.json has no `files` to name it",
            Self::Dependencies => "dependencies are installed by the buyer",
            Self::History => "it holds the source's history",
            Self::ProtectedOutput => "it holds protected output",
            Self::Credentials => "it may hold credentials",
            Self::PrivateKey => "it is a private key",
            Self::SourceMap => "a source map would reveal the source",
            Self::SourceCopy => "it may be a copy of the source",
            Self::UnsupportedSource => "it is source that protect cannot transform; build it to JavaScript first",
            Self::SpecialFile => "it is a symlink or a special file",
            Self::OpenDatabase => "it is part of a database that the host has open",
            Self::Shadowed => "a file of the same name beside it ships in its place",
        })
    }
}

/// Names that never ship, wherever they are and whatever package.json says.
const NEVER: [(&str, Reason); 9] = [
    ("node_modules", Reason::Dependencies),
    ("{.git,.hg,.svn}", Reason::History),
    (".protected", Reason::ProtectedOutput),
    (
        "{.env,.env.*,.env-*,.envrc,*.env,.npmrc,.yarnrc*,.netrc,.ssh,.aws}",
        Reason::Credentials,
    ),
    (
        "{id_rsa,id_dsa,id_ecdsa,id_ed25519,*.key,*.p8,*.p12,*.pfx,*.jks,*.keystore,*.ppk}",
        Reason::PrivateKey,
    ),
    (
        "{*.js.map,*.?js.map,*.jsx.map,*.ts.map,*.?ts.map,*.tsx.map,*.css.map,*.tsbuildinfo}",
        Reason::SourceMap,
    ),
    (
        "{*~,*.bak,*.old,*.orig,*.rej,*.swp,*.swo,*.tgz,*.patch,*.diff,*.js.flow,*.js.html,*.?js.html,*.ts.html,*.?ts.html,*.?sx.html}",
        Reason::SourceCopy,
    ),
    ("{*.vue,*.svelte,*.astro,*.coffee}", Reason::UnsupportedSource),
    (
        "{.npmignore,.gitignore,.ds_store,._*,package-lock.json,yarn.lock,pnpm-lock.yaml,bun.lock*}",
        Reason::NotPacked,
    ),
];

pub fn never_ships(path: &str) -> Option<Reason> {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    NEVER
        .iter()
        .find(|(pattern, _)| glob_match(pattern, &name))
        .map(|(_, why)| *why)
}

/// Recognises a private key or a source map by its contents, whatever its name.
pub fn never_ships_content(bytes: &[u8]) -> Option<Reason> {
    let text = text(bytes);
    let is_map = text
        .trim_start_matches([')', ']', '}', '\''])
        .trim_start()
        .starts_with('{')
        && text.contains("\"mappings\"")
        && text.contains("\"sources\"");
    crate::secrets::private_key(&text)
        .map(|_| Reason::PrivateKey)
        .or(is_map.then_some(Reason::SourceMap))
}

/// Whether a file, a folder or a glob names this path, or a folder above it.
pub fn covers(pattern: &str, path: &str) -> bool {
    let mut above = path.match_indices('/').map(|(end, _)| &path[..end]);
    pattern.is_empty()
        || pattern == path
        || glob_match(pattern, path)
        || above.any(|folder| folder == pattern || glob_match(pattern, folder))
}

/// Why a file, or all of a folder, is left out.
pub fn leaves_out(packing: &Packing, path: &str, is_folder: bool) -> Option<Reason> {
    let is_hidden = path.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
    let is_unasked = is_hidden && !packing.has_files() && !packing.leads_to_an_entry_point(path);
    never_ships(path)
        .or_else(|| packing.leaves_out(path, is_folder))
        .or(is_unasked.then_some(Reason::Hidden))
}

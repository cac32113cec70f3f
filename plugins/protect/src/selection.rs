//! Which files ship: what npm would pack, less what must never leave.

use fast_glob::glob_match;

use crate::packing::{NOT_PACKED, Packing};
use crate::workspace::text;

const SOURCE_MAP: &str = "a source map would reveal the source";
pub const EXCLUDED: &str = "`exclude` names it";
const PRIVATE_KEY: &str = "it is a private key";

/// Names that never ship, wherever they are and whatever package.json says.
const NEVER: [(&str, &str); 9] = [
    ("node_modules", "dependencies are installed by the buyer"),
    ("{.git,.hg,.svn}", "it holds the source's history"),
    (".protected", "it holds protected output"),
    ("{.env,.env.*,.env-*,.envrc,*.env,.npmrc,.yarnrc*,.netrc,.ssh,.aws}", "it may hold credentials"),
    ("{id_rsa,id_dsa,id_ecdsa,id_ed25519,*.key,*.p8,*.p12,*.pfx,*.jks,*.keystore,*.ppk}", PRIVATE_KEY),
    ("{*.js.map,*.?js.map,*.jsx.map,*.ts.map,*.?ts.map,*.tsx.map,*.css.map,*.tsbuildinfo}", SOURCE_MAP),
    (
        "{*~,*.bak,*.old,*.orig,*.rej,*.swp,*.swo,*.tgz,*.patch,*.diff,*.js.flow,*.js.html,*.?js.html,*.ts.html,*.?ts.html,*.?sx.html}",
        "it may be a copy of the source",
    ),
    ("{*.vue,*.svelte,*.astro,*.coffee}", "it is source that protect cannot transform; build it to JavaScript first"),
    ("{.npmignore,.gitignore,.ds_store,._*,package-lock.json,yarn.lock,pnpm-lock.yaml,bun.lock*}", NOT_PACKED),
];

pub fn never_ships(path: &str) -> Option<&'static str> {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    NEVER.iter().find(|(pattern, _)| glob_match(pattern, &name)).map(|(_, why)| *why)
}

/// For files that only their contents give away.
pub fn never_ships_content(bytes: &[u8]) -> Option<&'static str> {
    let text = text(bytes);
    let is_map = text.trim_start_matches([')', ']', '}', '\'']).trim_start().starts_with('{')
        && text.contains("\"mappings\"")
        && text.contains("\"sources\"");
    crate::secrets::private_key(&text).map(|_| PRIVATE_KEY).or(is_map.then_some(SOURCE_MAP))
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
pub fn leaves_out(packing: &Packing, path: &str, is_folder: bool) -> Option<&'static str> {
    let is_hidden = path.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
    let is_unasked = is_hidden && !packing.has_files() && !packing.leads_to_an_entry_point(path);
    never_ships(path)
        .or_else(|| packing.leaves_out(path, is_folder))
        .or(is_unasked.then_some("it is hidden, and package.json has no `files` to name it"))
}

//! Names that every client takes.

/// Claude Code takes 64 characters, with `mcp__toolyard__` in front.
const MAX_EXPOSED_NAME: usize = 49;
/// Under a very long prefix, a name is still worth more than that client.
const SHORTEST_LIMIT: usize = 24;
const MAX_ARGUMENT: usize = 64;

/// Puts one `_` for each run of characters that are neither letters, digits nor among `kept`.
fn plain(text: &str, kept: &str) -> String {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && !kept.contains(character));
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}

pub fn of_operation(id: &str, method: &str, path: &str) -> String {
    let name = plain(id, "_-");
    if name.is_empty() {
        plain(&format!("{method} {path}"), "_-")
    } else {
        name
    }
}

/// A name that is too long keeps its start, and ends with a hash of the whole, which no other operation changes.
pub fn shortened(name: &str, prefix: &str) -> String {
    let limit = MAX_EXPOSED_NAME.saturating_sub(prefix.len()).max(SHORTEST_LIMIT);
    if name.len() <= limit {
        return name.into();
    }
    // This is FNV-1a. The standard library's hash may change between releases, and operators write these names down.
    let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    format!("{}_{:04x}", name[..limit - 5].trim_end_matches(['_', '-']), hash >> 16)
}

pub fn of_argument(name: &str) -> String {
    let mut name = plain(name, "_.-");
    name.truncate(MAX_ARGUMENT);
    if name.is_empty() { "argument".into() } else { name }
}

/// `name` if it is free, or else with `suffix`, or else with a number too.
pub fn unused(name: String, suffix: &str, is_taken: impl Fn(&str) -> bool) -> String {
    if !is_taken(&name) {
        return name;
    }
    let start = &name[..name.len().min(MAX_ARGUMENT - 16)];
    let numbered = (2..).map(|number| format!("{start}_{suffix}{number}"));
    let mut candidates = [format!("{start}_{suffix}")].into_iter().chain(numbered);
    candidates.find(|name| !is_taken(name)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_hold_only_what_clients_take() {
        assert_eq!(of_operation("issues/list-for-repo", "get", "/"), "issues_list-for-repo");
        assert_eq!(of_operation("列表", "get", "/pets/{id}.json"), "get_pets_id_json");
        assert_eq!(
            ["$filter", "ids[]", "page[size]", "X-Key"].map(of_argument),
            ["filter", "ids", "page_size", "X-Key"]
        );
        let [one, other] = ["a", "b"].map(|end| shortened(&("long-".repeat(20) + end), "github-"));
        assert!(one != other && one.len() <= 42, "{one}");
    }
}
